"""`onnx-light resume`."""

from typing import Annotated

import typer

from onnx_light.cli.options import Broker, Json, Outputs

__all__ = ["resume"]


def resume(
    run_id: Annotated[str, typer.Argument(help="As `onnx-light runs` lists it, or `latest`.")],
    broker: Broker = None,
    as_json: Json = False,
    output: Outputs = None,
) -> None:
    """Measure what an interrupted run still lacks, and report the whole run.

    \b
    Example:
      onnx-light resume latest -o run.xlsx
    """
    from onnx_light.cli.delivery import deliver
    from onnx_light.cli.progress import ProgressDisplay
    from onnx_light.reports.outputs import check_outputs
    from onnx_light.sweep import running

    check_outputs(output or [])
    context = running.Context(broker, ProgressDisplay(), fork=True)
    deliver(running.resume(run_id, context), output or [], as_json)
