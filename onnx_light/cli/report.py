"""`onnx-light report`."""

from typing import Annotated

import typer

from onnx_light.cli.console import print_warnings
from onnx_light.cli.options import Json, Outputs
from onnx_light.errors import FarmError

__all__ = ["report"]


def report(
    run: Annotated[str, typer.Argument(help="A stored run's id, `latest`, or a JSON report.")],
    criterion: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Rank a tuned run's sets by this criterion instead."),
    ] = None,
    as_json: Json = False,
    output: Outputs = None,
) -> None:
    """Show, export or re-rank an earlier run without measuring.

    \b
    Examples:
      onnx-light report latest -o run.html
      onnx-light report run.json --criterion max-latency
    """
    from onnx_light.cli.delivery import print_report
    from onnx_light.reports.outputs import check_outputs, write_report
    from onnx_light.sweep.stored import open_report, rerank

    check_outputs(output or [])
    opened = open_report(run)
    if criterion is not None:
        rerank(opened, criterion)
    for path in output or []:
        try:
            write_report(opened, path)
        except OSError as error:
            raise FarmError(f"Cannot write {path}: {error.strerror}. Try another path.") from None
    print_report(opened, as_json)
    print_warnings(opened.problems)
