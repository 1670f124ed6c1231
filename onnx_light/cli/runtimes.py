"""`onnx-light runtimes`."""

from typing import Annotated, Any

import typer

from onnx_light.cli.console import print_blocks, print_json, print_rich
from onnx_light.cli.options import Json

__all__ = ["runtimes"]


def runtimes(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[RUNTIME]...", help="Describe these, not those installed here."),
    ] = None,
    as_json: Json = False,
) -> None:
    """List the installed runtimes, with their versions and options.

    \b
    Examples:
      onnx-light runtimes
      onnx-light runtimes onnxruntime@old/bin/python engine.py
    """
    from onnx_light.adapters import BUILT_IN
    from onnx_light.measure.inventory import installed_runtimes
    from onnx_light.sweep.runtime_options import inspect_runtime, install_advice
    from onnx_light.sweep.runtime_syntax import parse_runtimes

    installed = names or list(installed_runtimes({}))
    listed = [
        {
            "name": found.runtime.label,
            "version": found.version,
            "options": {name: _option(value) for name, value in (found.known or {}).items()},
        }
        for found in (inspect_runtime(each, on_farm=False) for each in parse_runtimes(installed))
    ]
    if as_json:
        print_json(listed)
        return
    for runtime in listed:
        _print_runtime(runtime)
    for name in () if names else (name for name in BUILT_IN if name not in installed):
        print_blocks(f"{name} is not installed. {install_advice(name)}.")


def _option(declared: Any) -> dict[str, Any]:
    if isinstance(declared, list | tuple):
        return {"default": declared[0], "choices": list(declared)}
    return {"default": declared, "choices": None}


def _print_runtime(runtime: dict[str, Any]) -> None:
    from rich.padding import Padding
    from rich.table import Column, Table
    from rich.text import Text

    from onnx_light.records.wording import printable

    table = Table.grid(Column(overflow="fold"), Column(overflow="fold"), padding=(0, 2))
    for name, option in runtime["options"].items():
        first = "unset" if option["default"] is None else option["default"]
        others = option["choices"][1:] if option["choices"] else ["any value"]
        values = ", ".join(map(str, [f"{first} (default)", *others]))
        table.add_row(printable(name), printable(values))
    title = printable(f"{runtime['name']} {runtime['version'] or ''}")
    print_rich(Text(title, style="bold"), Padding.indent(table, 2))
