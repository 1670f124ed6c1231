"""`onnx-light history`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from onnx_light.cli.console import print_json, print_sections, print_warnings
from onnx_light.cli.options import Json
from onnx_light.cli.percentages import percentage

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from onnx_light.history.reading import Digest
    from onnx_light.records.history import History, Skipped
    from onnx_light.reports.outputs import Output

__all__ = ["history"]

_GATE = "Pass or fail"


def history(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[PATH]...",
            help="JSON reports, or folders of them. Without any, the stored runs.",
        ),
    ] = None,
    regex: Annotated[
        str | None, typer.Option(metavar="R", help="Only the cases whose names match.")
    ] = None,
    label: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="Only the runs with this label. Repeatable."),
    ] = None,
    fail_on_regression: Annotated[
        float | None,
        typer.Option(
            metavar="PCT",
            callback=percentage,
            help="Exit 1 if a recent slowdown of more than PCT% still stands, or a case stopped "
            "completing; 5 if the machine may be to blame, or there are too few runs.",
            rich_help_panel=_GATE,
        ),
    ] = None,
    recent: Annotated[
        int,
        typer.Option(
            metavar="RUNS", min=3, help="For how long a slowdown is recent.", rich_help_panel=_GATE
        ),
    ] = 30,
    accept: Annotated[
        list[str] | None,
        typer.Option(
            metavar="RUN[:REGEX]",
            help="Accept the changes up to this run or commit, of all cases or of those that "
            "match. Repeatable.",
            rich_help_panel=_GATE,
        ),
    ] = None,
    as_json: Json = False,
    output: Annotated[
        list[Path] | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="Write .html, .md, .xlsx, .csv or .json. Repeatable.",
            rich_help_panel="Output",
        ),
    ] = None,
) -> None:
    """Follow each case over many runs, and find when it changed.

    \b
    Examples:
      onnx-light history -o history.html
      onnx-light history reports/ --label branch=main --fail-on-regression 5
    """
    from onnx_light.history.building import build_history
    from onnx_light.history.formats import WRITERS
    from onnx_light.reports.outputs import outputs_of
    from onnx_light.sweep.labels import parse_labels

    outputs, labels = outputs_of(output, writers=WRITERS), parse_labels(label or [])
    result = build_history(
        _sources(paths or [], outputs),
        regex=regex,
        labels=labels,
        threshold_percent=fail_on_regression,
        recent=recent,
        accept=accept or [],
    )
    _deliver(result, outputs, as_json)


def _sources(paths: list[Path], outputs: "Sequence[Output]") -> "Iterator[Digest | Skipped]":
    from onnx_light.history.reading import is_history, read_files, read_stored, report_files
    from onnx_light.reports.outputs import check_outputs
    from onnx_light.store.catalogue import list_runs
    from onnx_light.sweep.stored import source_files

    if not paths:
        check_outputs(outputs, source_files())
        return read_stored(list_runs())
    # Last night's history.json may lie among the reports, to be replaced.
    ours = {output.target for output in outputs if is_history(output.target)}
    files = [file for file in report_files(paths) if file.resolve() not in ours]
    check_outputs(outputs, files)
    return read_files(files)


def _deliver(result: "History", outputs: "Sequence[Output]", as_json: bool) -> None:
    from onnx_light.cli.delivery import hand_over
    from onnx_light.history.outline import facts, history_sections, opening
    from onnx_light.reports.blocks import Faint, Section

    def show() -> None:
        if as_json:
            print_json(result)
            print_warnings(f"Skipped. {skipped.reason}" for skipped in result.skipped)
        else:
            head = Section("", [*opening(result), *map(Faint, facts(result))])
            print_sections(head, *history_sections(result))

    hand_over(result, outputs, as_json, show)
