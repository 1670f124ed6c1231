"""What the embedded pool adds to a task, and whether it loses rows."""

import argparse
import sys

from farm_common import run_tasks
from targets import show

from onnx_light.measure.host import resolve_isa
from onnx_light.tasks.connect import PoolOptions, open_client


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=10_000, help="10,000 take about two minutes")
    count = parser.parse_args().tasks
    with open_client("benchmark", PoolOptions(1, resolve_isa(None), fork=False)) as client:
        timeline = run_tasks(client, count)
    print(timeline)
    return all(
        [
            show("added per task and slot", timeline.milliseconds_added, "ms", at_most=15),
            show("rows not completed", count - len(timeline.measurements), "", at_most=0),
            show("tasks that had to be sent again", timeline.deliveries - count, "", at_most=0),
        ]
    )


if __name__ == "__main__":
    sys.exit(not main())
