"""`onnx-light extract`."""

import shlex
from pathlib import Path
from typing import Annotated, Any

import typer

from onnx_light.cli.console import print_blocks, print_json, print_warnings
from onnx_light.cli.options import Json, option

__all__ = ["extract"]


def extract(
    case: Annotated[
        str,
        typer.Argument(metavar="CASE", help="A model, a case folder, hf://…, or a case's name."),
    ],
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    top: Annotated[
        int, typer.Option(metavar="N", min=1, max=1000, help="How many kinds of step.")
    ] = 5,
    threads: Annotated[
        int, typer.Option(metavar="N", min=1, max=1024, help="Threads while it profiles.")
    ] = 1,
    dim: Annotated[
        list[str] | None, option("Options", "--dim", "NAME=N", "A dimension's size. Repeatable.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Write a model's costliest steps as one-node cases, with their real shapes and values."""
    from onnx_light.cases.axes import parse_dims
    from onnx_light.cases.loading import load_case
    from onnx_light.records.wording import counted
    from onnx_light.reports.blocks import Column, Command, tabulate
    from onnx_light.sweep.extracting import extract_steps
    from onnx_light.sweep.single_case import single_case

    loaded = load_case(single_case(case, parse_dims(dim or [])))
    extracted = extract_steps(loaded, folder.expanduser(), top, threads)
    if not all(each.has_expected for each in extracted):
        print_warnings(["Some cases have no expected outputs, which onnxruntime would give."])
    if as_json:
        return print_json({"cases": extracted})
    share = sum(each.share for each in extracted)
    columns: list[Column[Any]] = [
        Column("case", lambda each: Path(each.path).name, numeric=False),
        Column("steps", lambda each: str(each.steps)),
        Column("share", lambda each: f"{each.share:.0%}"),
    ]
    print_blocks(
        f"Wrote {counted(len(extracted), 'case')}, for {share:.0%} of the model's time.",
        tabulate(extracted, columns),
        "Measure them:",
        Command(f"onnx-light backend --cases {shlex.quote(str(folder))}"),
    )
