"""`onnx-light plugin`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from onnx_light.cli.console import print_blocks, print_text
from onnx_light.errors import UsageError

__all__ = ["plugin"]

plugin = typer.Typer(no_args_is_help=True, help="Start a kernel of your own, for --plugin.")


@plugin.command()
def new(
    operator: Annotated[
        str, typer.Argument(metavar="OP", help="Such as Softmax, or my.domain.MyOp for a new one.")
    ],
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write it.")] = Path(),
) -> None:
    """Write a plain, commented kernel whose implementation is named `mine`."""
    from onnx_light.reports.blocks import Command
    from onnx_light.runtime.plugins.scaffold import scaffold

    op_type, source, takes_nodes = scaffold(operator)
    path = folder.expanduser() / f"{op_type.lower()}.cpp"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(source)
    except OSError as error:
        fix = "Move it away" if path.is_file() else "Give another folder"
        raise UsageError(f"Cannot write {path}: {error.strerror}. {fix}.") from None
    todo = "" if takes_nodes else " It declines every node until you write `run` and `accepts`."
    command = ["onnx-light", "backend", "--mode", "benchmark", "--plugin", str(path)]
    command += ["--kernel", op_type, "--impl", "portable,mine"]
    print_blocks(f"Wrote {path}.{todo} Measure it:", Command(shlex.join(command)))


@plugin.command()
def include() -> None:
    """Print the folder of the headers, for an editor or a build of your own."""
    from onnx_light.runtime.plugins.building import INCLUDE_FOLDER

    print_text(str(INCLUDE_FOLDER))
