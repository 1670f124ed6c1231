"""`onnx-light compare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from onnx_light.cli.options import Json, Outputs
from onnx_light.cli.percentages import percentage
from onnx_light.errors import UsageError

if TYPE_CHECKING:
    from onnx_light.analysis.matching import Source

__all__ = ["compare"]


def compare(
    a: Annotated[
        str,
        typer.Argument(
            metavar="A",
            help="The reference: a run id, `latest` or a JSON report. "
            "Add :CPU_ID to pick one descriptor.",
        ),
    ],
    b: Annotated[str, typer.Argument(metavar="B", help="What is judged against it, likewise.")],
    fail_on_regression: Annotated[
        float | None,
        typer.Option(
            metavar="PCT",
            callback=percentage,
            help="Exit 1 if a case is more than PCT% slower in B, has vanished or has stopped "
            "completing, and 5 if that cannot be ruled out. Both runs need --rounds 5 or more.",
            rich_help_panel="Pass or fail",
        ),
    ] = None,
    as_json: Json = False,
    output: Outputs = None,
) -> None:
    """Compare two runs, or two CPUs, case by case.

    \b
    Examples:
      onnx-light compare before.json after.json
      onnx-light compare main.json latest --fail-on-regression 5 -o comment.md
      onnx-light compare latest:avx2 latest:avx512 -o cpus.html
    """
    from onnx_light.analysis.regression import compare_runs
    from onnx_light.cli.delivery import deliver
    from onnx_light.reports.outputs import check_outputs, outputs_of
    from onnx_light.sweep.stored import source_files

    outputs = outputs_of(output)
    check_outputs(outputs, source_files(_split(a)[0], _split(b)[0]))
    deliver(compare_runs(_open(a), _open(b), fail_on_regression), outputs, as_json)


def _split(argument: str) -> tuple[str, str]:
    """The run and the descriptor of RUN:CPU_ID. A colon may also be part of a file's name."""
    run, colon, cpu = argument.rpartition(":")
    if not colon or cpu.lower().endswith(".json") or Path(argument).expanduser().is_file():
        return argument, ""
    return run, cpu.strip()


def _open(argument: str) -> "Source":
    from onnx_light.analysis.matching import Source
    from onnx_light.sweep.stored import open_report

    run, wanted = _split(argument)
    report = open_report(run)
    if not wanted:
        return Source(report, run)
    exact = [cpu for cpu in report.cpus if cpu.id.lower() == wanted.lower()]
    matches = exact or [cpu for cpu in report.cpus if wanted.lower() in cpu.id.lower()]
    if len(matches) != 1:
        cause = "several descriptors like" if matches else "no descriptor"
        known = ", ".join(cpu.id for cpu in matches or report.cpus)
        raise UsageError(f"{run} has {cause} {wanted!r}. Pick one of: {known}.")
    return Source(report, f"{run}:{matches[0].id}", matches[0])
