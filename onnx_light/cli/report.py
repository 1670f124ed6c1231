"""`onnx-light report`."""

from pathlib import Path
from typing import Annotated

import typer

from onnx_light.cli.console import print_error, print_warnings
from onnx_light.cli.options import Json, Outputs, option
from onnx_light.errors import ExitCode, UsageError

__all__ = ["report"]


def report(
    run: Annotated[
        str, typer.Argument(metavar="RUN", help="A stored run's id, `latest`, or a JSON report.")
    ],
    criterion: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Rank a tuned run's sets by this criterion instead."),
    ] = None,
    as_json: Json = False,
    output: Outputs = None,
    trace: Annotated[
        Path | None, option("Output", "--trace", "FILE", "Write its profiles as a Chrome trace.")
    ] = None,
) -> None:
    """Show, export or re-rank an earlier run without measuring.

    \b
    Examples:
      onnx-light report latest -o run.html
      onnx-light report run.json --criterion max-latency
    """
    from onnx_light.cli.delivery import print_report, print_written
    from onnx_light.reports.outputs import check_outputs, outputs_of, write_outputs
    from onnx_light.sweep.stored import open_report, rerank, source_files

    outputs = outputs_of(output, trace)
    check_outputs(outputs, source_files(run))
    opened = open_report(run)
    if trace and not any(row.profile for row in opened.cases):
        raise UsageError(f"Run {opened.run_id} has no profiles. Measure it again with --profile.")
    if criterion is not None:
        opened = rerank(opened, criterion)
    # The report keeps the run's own exit code, whatever happens to these copies of it.
    failures = write_outputs(opened, outputs)
    for failure in failures.values():
        print_error(f"{failure} Try another path.")
    print_report(opened, as_json)
    print_written([output for output in outputs if output not in failures], as_json)
    print_warnings(opened.problems)
    raise typer.Exit(ExitCode.FAILED if failures else ExitCode.OK)
