"""How often the verdict is wrong, on real kernels. Needs two cores, and about six minutes.

python benchmarks/verdicts.py [--only idle|competing|gain] [--comparisons N] [--trials N]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
from onnx import helper
from targets import show

from onnx_light.analysis.intervals import estimate_ratio, geometric_median
from onnx_light.cases.builtin.models import graph_model
from onnx_light.kernel_tuning import set_kernel_tuning_parameters
from onnx_light.records.report import Report
from onnx_light.records.run import CaseQuery, RunOptions
from onnx_light.sweep.running import Context, sweep
from onnx_light.sweep.values import parse_parameters

THRESHOLD = "parallel.minimum_elements"
NEVER = 2**30
FALSE_GAINS_TARGET = 0.03
TRUE_GAINS_TARGET = 0.9
# Each has values that lie on one side of the case's size, as the default does.
IDENTICAL = [
    ("Not", "BOOL", "^test_cc_not_n4096_benchmark$", "1000000..4000000+1000000"),
    ("Abs", "FLOAT", "^test_cc_abs_n24576_benchmark$", "1000000..4000000+1000000"),
    ("Add", "FLOAT", "^test_cc_add_n4096_benchmark$", "1000000..4000000+1000000"),
    ("Not", "BOOL", "^test_cc_not_benchmark$", "1024..8192*2"),
    ("Abs", "FLOAT", "^test_cc_abs_benchmark$", "1024..8192*2"),
]
TUNED_ELEMENTS = 2**17


def run(query: CaseQuery, kernel: str, dtype: str, values: str, **settings: object) -> Report:
    parameters = parse_parameters({THRESHOLD: values})
    options = RunOptions(
        query=query, kernel=kernel, dtype=dtype, parameters=parameters, threads=(2,), **settings
    )
    report = sweep(options, Context(fork=True))
    assert report.exit_code == 0, report.problems
    return report


def false_gains(label: str, comparisons: int) -> bool:
    verdicts, apparent, warnings, seconds = Counter(), [], Counter(), []
    for number in range(comparisons):
        kernel, dtype, regex, values = IDENTICAL[number % len(IDENTICAL)]
        report = run(CaseQuery(regex=regex, mode="benchmark"), kernel, dtype, values)
        assert len({row.parallel_tasks for row in report.cases}) == 1, f"{regex}: the sets differ"
        verdicts[report.tuning_comparison.verdict] += 1
        apparent.append(max(row.speedup for row in report.cases))
        warnings.update(w for row in report.cases for w in row.warnings or ["(none)"])
        seconds.append(report.total_seconds)
    print(f"{label}: {dict(verdicts)}; a comparison took {statistics.median(seconds):.1f} s")
    print(f"  the grid alone showed a gain of over 2% in {sum(s > 1.02 for s in apparent)}")
    for warning, rows in warnings.most_common():
        print(f"  rows with the warning {warning[:50]}: {rows}")
    allowed = FALSE_GAINS_TARGET * comparisons
    return show("identical sets called faster", verdicts["faster"], "", at_most=allowed)


def with_a_competitor(comparisons: int) -> bool:
    """It is busy and idle in turns, at random, which misleads more than a steady load."""
    script = (
        "import os, random, time\n"
        "parent = os.getppid()\n"
        "while os.getppid() == parent:\n"
        "    end = time.monotonic() + random.uniform(0.01, 0.3)\n"
        "    while time.monotonic() < end: bytes(1 << 20).count(1)\n"
        "    time.sleep(random.uniform(0, 0.1))\n"
    )
    with subprocess.Popen([sys.executable, "-c", script]) as competitor:
        try:
            return false_gains("with a competing process", comparisons)
        finally:
            competitor.kill()


def diluted_model(path: Path, ballast: int) -> CaseQuery:
    """An Exp that gains from threads, beside a Tanh that its threshold does not touch."""
    nodes = [helper.make_node("Tanh", ["b"], ["z"]), helper.make_node("Exp", ["a"], ["y"])]
    feeds = {"a": np.zeros(TUNED_ELEMENTS, np.float32), "b": np.zeros(ballast, np.float32)}
    onnx.save(onnx.shape_inference.infer_shapes(graph_model(nodes, feeds, ["y", "z"])), path)
    return CaseQuery(paths=(str(path),))


def independent_gains(query: CaseQuery, rounds: int) -> list[float]:
    """Each set in processes of its own: none of the confirmation's machinery."""
    settings = {"rounds": rounds, "confirm": False, "repeat": 100, "warmup": 20}
    serial, parallel = run(query, "Exp", "FLOAT", "16384", **settings).cases
    return [
        old / new for old, new in zip(serial.round_seconds, parallel.round_seconds, strict=True)
    ]


def true_gains(scratch: Path, trials: int, rounds: int) -> bool:
    set_kernel_tuning_parameters("Exp", "FLOAT", {THRESHOLD: NEVER}, threads=2)
    ballast = 4 * TUNED_ELEMENTS
    for _ in range(3):
        query = diluted_model(scratch / "diluted.onnx", ballast)
        gain = geometric_median(independent_gains(query, rounds // 4))
        # The gain is inversely proportional to the whole time, and so about to the ballast.
        ballast = int(ballast * min(max((gain - 1) / 0.1, 0.5), 2))
    query = diluted_model(scratch / "diluted.onnx", ballast)
    gains = independent_gains(query, rounds)
    gain, (low, high) = geometric_median(gains), estimate_ratio(gains, [1] * rounds).interval
    print(f"true gain over {rounds} rounds: {gain:.3f} ({low:.3f} to {high:.3f})")

    verdicts, speedups, start = Counter(), [], time.perf_counter()
    for _ in range(trials):
        comparison = run(query, "Exp", "FLOAT", "16384").tuning_comparison
        verdicts[comparison.verdict] += 1
        speedups += [comparison.confirmation.speedup] if comparison.confirmation else []
    print(f"{dict(verdicts)}; a comparison took {(time.perf_counter() - start) / trials:.1f} s")
    print(f"  confirmed speedups: {' '.join(f'{speedup:.3f}' for speedup in speedups)}")
    if not low <= 1.12 or not high >= 1.08:
        print("The gain could not be set to 10% on this machine.")
        return False
    return show("true gains confirmed", verdicts["faster"], "", at_least=TRUE_GAINS_TARGET * trials)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["idle", "competing", "gain"])
    parser.add_argument("--comparisons", type=int, default=100)
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--rounds", type=int, default=80, help="that establish the true gain")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["XDG_STATE_HOME"] = scratch
        os.environ["ONNX_LIGHT_TUNING_CACHE"] = f"{scratch}/tuning.json"
        parts = {
            "idle": lambda: false_gains("idle", arguments.comparisons),
            "competing": lambda: with_a_competitor(arguments.comparisons),
            "gain": lambda: true_gains(Path(scratch), arguments.trials, arguments.rounds),
        }
        met = [part() for name, part in parts.items() if arguments.only in (None, name)]
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
