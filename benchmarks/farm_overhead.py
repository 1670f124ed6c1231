"""What a task costs on a farm, with pool processes retired and kept. Needs redis-server."""

import argparse
import sys

from farm_common import private_redis, run_tasks, workers
from targets import show

from onnx_light.tasks.connect import open_client


def measure(count: int, label: str, max_tasks_per_child: int, target: float) -> bool:
    flags = ("--threads", 1, "--max-tasks-per-child", max_tasks_per_child)
    with (
        private_redis() as url,
        workers(url, flags),
        open_client("benchmark", url) as client,
    ):
        timeline = run_tasks(client, count)
    print(f"Pool processes {label}: {timeline}")
    return all(
        [
            show("  added per task and slot", timeline.milliseconds_added, "ms", at_most=target),
            show("  longest stall of a slot", timeline.longest_stall, "s", at_most=1),
            show("  rows not completed", count - len(timeline.measurements), "", at_most=0),
        ]
    )


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=2000)
    count = parser.parse_args().tasks
    return all([measure(count, "retired", 1, target=70), measure(count, "kept", 0, target=15)])


if __name__ == "__main__":
    sys.exit(not main())
