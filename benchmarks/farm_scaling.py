"""Two one-core workers against one, on a compute-bound case. Needs redis-server."""

import argparse
import statistics
import sys
import time

from farm_common import private_redis, run_tasks, workers
from targets import show

from onnx_light.machine.topology import allowed_cores, split_into_slots
from onnx_light.tasks.connect import open_client

CASE = "test_cc_gemm_benchmark"
# A fixed amount of work: under a time limit, a slowed task would simply do less.
ITERATIONS = 50


def seconds_for(url: str, count: int) -> float:
    with open_client("benchmark", url) as client:
        started = time.perf_counter()
        timeline = run_tasks(client, count, CASE, ITERATIONS)
    if len(timeline.measurements) != count:
        sys.exit(f"{CASE} did not complete.")
    return timeline.arrivals[-1] - started


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=24)
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    flags = [("--cores", core) for (core,) in split_into_slots(allowed_cores(), 1)]
    if len(flags) < 2:
        sys.exit("This needs two physical cores.")
    ratios = []
    with (
        private_redis() as small,
        private_redis() as large,
        workers(small, flags[0]),
        workers(large, *flags[:2]),
    ):
        for _ in range(arguments.rounds):
            one, two = (seconds_for(url, arguments.tasks) for url in (small, large))
            print(f"{arguments.tasks} × {CASE}: one worker {one:.2f} s, two {two:.2f} s")
            ratios.append(one / two)
    return show("two workers against one, median", statistics.median(ratios), "×", at_least=1.8)


if __name__ == "__main__":
    sys.exit(not main())
