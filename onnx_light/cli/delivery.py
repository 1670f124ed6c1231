"""Handing a result to the user."""

import os
from collections.abc import Callable, Sequence
from typing import NoReturn

import typer
from msgspec.structs import replace

from onnx_light.cli.console import (
    print_aside,
    print_blocks,
    print_bytes,
    print_error,
    print_text,
    terminal_look,
)
from onnx_light.cli.process import outlive_hangup
from onnx_light.errors import FarmError
from onnx_light.records.comparison import Comparison
from onnx_light.records.report import Report
from onnx_light.reports.json_file import json_chunks
from onnx_light.reports.outputs import Output
from onnx_light.sweep.export import Outcome, export, fail_outcome

__all__ = ["deliver", "hand_over", "print_report", "print_written"]


def deliver(
    record: Report | Comparison, outputs: Sequence[Output], as_json: bool, told: Sequence[str] = ()
) -> NoReturn:
    """`told` are the warnings that standard error has had, which one screen need not get twice."""

    def show() -> None:
        shown = record
        if not as_json and os.path.sameopenfile(1, 2):
            shown = replace(record, warnings=[text for text in record.warnings if text not in told])
        print_report(shown, as_json)

    hand_over(record, outputs, as_json, show)


def hand_over(
    record: Outcome, outputs: Sequence[Output], as_json: bool, show: Callable[[], None]
) -> NoReturn:
    """Write the files, print the result with `show`, and exit as it says."""
    outlive_hangup()
    written = export(record, outputs)
    try:
        show()
        print_written(written, as_json)
    except FarmError as error:
        fail_outcome(record, str(error), written)
    for problem in record.problems:
        print_error(problem)
    raise typer.Exit(record.exit_code)


def print_report(record: Report | Comparison, as_json: bool) -> None:
    if as_json:
        print_bytes(json_chunks(record))
        return
    from onnx_light.reports.text import render_text

    print_text(render_text(record, **terminal_look()))


def print_written(outputs: Sequence[Output], as_json: bool) -> None:
    """On standard error when standard output is one JSON document."""
    for output in outputs:
        path = output.path
        shown = path.relative_to(os.getcwd()) if path.is_relative_to(os.getcwd()) else path
        (print_aside if as_json else print_blocks)(f"Wrote {shown}")
