"""`onnx-light resume`."""

from typing import Annotated

import typer

from onnx_light.cli.options import Broker, Json, Outputs

__all__ = ["resume"]


def resume(
    name: Annotated[
        str, typer.Argument(metavar="RUN", help="As `onnx-light runs` lists it, or `latest`.")
    ],
    broker: Broker = None,
    as_json: Json = False,
    output: Outputs = None,
) -> None:
    """Measure what an interrupted run still lacks, and write its files again, whole.

    \b
    Example:
      onnx-light resume latest -o also.xlsx
    """
    from onnx_light.cli.delivery import deliver
    from onnx_light.cli.progress import ProgressDisplay
    from onnx_light.reports.outputs import outputs_of
    from onnx_light.store.catalogue import find_run, read_run
    from onnx_light.sweep import resuming
    from onnx_light.sweep.destinations import resumed_outputs
    from onnx_light.sweep.execution import Context

    added, display, run_id = outputs_of(output), ProgressDisplay(), find_run(name)
    with read_run(run_id) as store:
        outputs = resumed_outputs(store.plan, added, display.warn)
    deliver(
        resuming.resume(run_id, Context(broker, display, fork=True)),
        outputs,
        as_json,
        display.warnings,
    )
