"""The halving search against the full grid, on 64 sets of Gemm's tile sizes.

python benchmarks/halving.py [--searches N] [--regex R]
"""

import argparse
import os
import statistics
import sys
import tempfile
import time

from targets import show

from onnx_light.analysis.intervals import geometric_median
from onnx_light.cases.builtin import builtin_cases
from onnx_light.records.report import Report
from onnx_light.records.run import CaseQuery, RunOptions
from onnx_light.records.task import Parameters
from onnx_light.records.wording import format_parameters
from onnx_light.runtime.evaluator import Evaluator
from onnx_light.runtime.schemas import default_values, find_schema
from onnx_light.sweep.running import Context, sweep

TIME_TARGET = 1 / 3
LOSS_TARGET = 1.03
TILES = ("algorithm.tile_m", "algorithm.tile_n", "algorithm.tile_k")


def search(regex: str, method: str) -> tuple[Report, float]:
    """Without the confirmation, which is the same after either."""
    defaults = default_values(find_schema("Gemm", "FLOAT"))
    scaled = {
        name: [defaults[name] // 8, defaults[name] // 2, defaults[name] * 2] for name in TILES
    }
    options = RunOptions(
        query=CaseQuery(regex=regex, mode="benchmark"),
        kernel="Gemm",
        dtype="FLOAT",
        parameters={name: tuple(values) for name, values in scaled.items()},
        search=method,
        confirm=False,
    )
    start = time.perf_counter()
    report = sweep(options, Context(fork=True))
    assert report.exit_code == 0, report.problems
    return report, time.perf_counter() - start


def slowdown(names: set[str], ours: Parameters, grids: Parameters) -> float:
    """Our pick's latency ÷ that of the grid's, measured afresh: the grid flatters its own."""
    ratios = []
    for name in names:
        case, of_case = builtin_cases()[name].materialize(), []
        for turn in range(40):
            order = [ours, grids] if turn % 2 else [grids, ours]
            plans = [Evaluator(case.model, tuning={("Gemm", "FLOAT"): v}).plan for v in order]
            times = [plan.bind([case.data_sets[0].inputs]).time(9, 1) for plan in plans]
            ratio = statistics.median(times[0]) / statistics.median(times[1])
            of_case.append(ratio if turn % 2 else 1 / ratio)
        ratios.append(geometric_median(of_case))
    return statistics.median(ratios)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--searches", type=int, default=3)
    parser.add_argument("--regex", default="^test_cc_gemm_benchmark$")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_STATE_HOME"] = scratch
        os.environ["ONNX_LIGHT_TUNING_CACHE"] = f"{scratch}/tuning.json"
        methods = ["grid", *["halving"] * arguments.searches]
        reports, seconds = zip(
            *(search(arguments.regex, method) for method in methods), strict=True
        )
        picks = [report.tuning_comparison.selected_parameters for report in reports]
        for method, spent, pick in zip(methods, seconds, picks, strict=True):
            print(f"{method:<8}{spent:6.2f} s  {format_parameters(pick)}")
        speedups = [of_set.median_speedup for of_set in reports[0].tuning_comparison.values]
        print(
            f"{len(speedups)} sets, with speedups from {min(speedups):.2f} to {max(speedups):.2f}"
        )
        names = {row.name for row in reports[0].cases}
        losses = [slowdown(names, pick, picks[0]) for pick in picks[1:]]
    quick = show(
        "halving's time ÷ the grid's",
        statistics.median(seconds[1:]) / seconds[0],
        "×",
        at_most=TIME_TARGET,
    )
    good = show(
        "its pick's latency ÷ the grid's", statistics.median(losses), "×", at_most=LOSS_TARGET
    )
    sys.exit(0 if quick and good else 1)


if __name__ == "__main__":
    main()
