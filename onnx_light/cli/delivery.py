"""Handing a report to the user."""

import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

import typer

from onnx_light.cli.console import print_bytes, print_error, print_text
from onnx_light.records.comparison import Comparison
from onnx_light.records.report import Report
from onnx_light.reports.blocks import Section
from onnx_light.reports.json_file import json_chunks
from onnx_light.sweep.export import export

__all__ = ["deliver", "print_report", "print_sections"]


def deliver(report: Report, outputs: Sequence[Path], as_json: bool) -> NoReturn:
    """Write the files, print the report, and exit as the run did."""
    export(report, outputs)
    print_report(report, as_json)
    for problem in report.problems:
        print_error(problem)
    raise typer.Exit(report.exit_code)


def print_report(report: Report | Comparison, as_json: bool) -> None:
    if as_json:
        print_bytes(json_chunks(report))
        return
    from onnx_light.reports.text import render_text

    print_text(render_text(report, **_look()))


def print_sections(*sections: Section) -> None:
    from onnx_light.reports.text import render_sections

    print_text(render_sections(*sections, **_look()))


def _look() -> dict[str, Any]:
    terminal = sys.stdout.isatty()
    width = shutil.get_terminal_size().columns if terminal else None
    return {"width": width, "color": terminal and not os.environ.get("NO_COLOR")}
