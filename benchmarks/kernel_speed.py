"""Our kernels against onnxruntime, by `backend --against`, as the tables of docs/speed.md."""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

from onnx_light import run_backend

Rows = dict[str, dict[str, Any]]

# A pattern for the names after `test_cc_`, and the ratio that each such case should reach.
LEVEL = """Abs Not Add Mul Where Cast Relu Exp Log Tanh Sigmoid Erf Gelu Softmax LayerNormalization
ReduceSum ReduceMean ReduceMax Transpose Concat Gather MaxPool"""
TARGETS = {
    **dict.fromkeys(LEVEL.split(), 1.0),
    **dict.fromkeys(["Gemm", "MatMul", "Conv", "Attention", "MatMulInteger"], 0.9),
    **dict.fromkeys(["light_resnet50", "light_squeezenet", "transformer_encoder"], 0.7),
}
# The small sizes of the elementwise ladders, where our cheaper call would decide the ratio.
RUNG = "_n[0-9]+_benchmark"
TENSOR_BYTES = 4 * 2**22
# Bytes that a case must read and write, and its multiplications and additions.
TRAFFIC = {
    **dict.fromkeys(["abs", "relu", "exp", "tanh", "softmax"], 2 * TENSOR_BYTES),
    **dict.fromkeys(["layernormalization", "transpose"], 2 * TENSOR_BYTES),
    "add": 3 * TENSOR_BYTES,
    "reducesum": TENSOR_BYTES,
}
OPERATIONS = {"gemm": 2 * 512**3, "matmul": 2 * 512**3, "conv_pointwise": 2 * 128**2 * 56**2}


def ceilings(thread_counts: Sequence[int]) -> list[tuple[float, float]]:
    """Copy bandwidth in GB/s and peak GFLOP/s, for each thread count."""
    with tempfile.TemporaryDirectory() as folder:
        program, source = Path(folder, "roofline"), Path(__file__).with_name("roofline.cpp")
        flags = ["-std=c++20", "-O3", "-march=native", "-ffp-contract=fast", "-pthread"]
        subprocess.run(["c++", *flags, source, "-o", program], check=True)
        printed = [subprocess.check_output([program, str(n)]).split() for n in thread_counts]
    return [(float(bandwidth), float(flops)) for bandwidth, flops in printed]


def measure(threads: int, options: argparse.Namespace) -> Rows:
    kept = options.keep and options.keep / f"threads-{threads}.json"
    if kept and kept.exists():
        report = json.loads(kept.read_text())
    else:
        report = run_backend(
            options.regex,
            mode="benchmark",
            include_big=True,
            exclude="(?<!light_resnet50)_big_" + ("" if options.ladders else f"|{RUNG}"),
            against="onnxruntime",
            threads=threads,
            rounds=options.rounds,
            timeout=options.timeout,
            output=kept,
        )
    statuses = Counter(f"{row['runtime']} {row['status']}" for row in report["cases"])
    print(f"{threads} thread(s): {dict(statuses)}", file=sys.stderr)
    rows = (row for row in report["cases"] if row["speedup_vs_peer"])
    return {re.sub("^test_cc_|_big|_benchmark", "", row["name"]): row for row in rows}


def ratios_by_operator(rows: Rows) -> list[float]:
    """Each operator counts once, by the geometric mean of its cases; so does each network."""
    grouped = defaultdict(list)
    for name, row in rows.items():
        grouped[row["operators"][0] if row["kind"] == "node" else name].append(ratio(row))
    return [geometric_mean(ratios) for ratios in grouped.values()]


def ratio(row: dict[str, Any]) -> float:
    return row["speedup_vs_peer"]


def table(header: Sequence[str], lines: Iterable[Sequence[str]]) -> None:
    for cells in (header, ["---"] * len(header), *lines):
        print(f"| {' | '.join(cells)} |")
    print()


def describe_group(rows: Rows, group: str) -> str:
    ratios = [
        ratio(row) for name, row in rows.items() if f"{name}_".startswith(f"{group.lower()}_")
    ]
    return f"{geometric_mean(ratios):.2f} ({min(ratios):.2f})" if ratios else "not run"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--regex")
    parser.add_argument("--ladders", action="store_true", help="also the small elementwise sizes")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=3, help="each takes three minutes")
    parser.add_argument("--timeout", type=float, default=10)
    parser.add_argument(
        "--keep", type=Path, help="a folder for the reports; those in it are reused"
    )
    options = parser.parse_args()
    limits = ceilings(options.threads)
    runs = [measure(threads, options) for threads in options.threads]
    counts = [f"{threads} thread{'s' * (threads > 1)}" for threads in options.threads]

    overall = [ratios_by_operator(rows) for rows in runs]
    table(
        ["All that both run", "Target", *counts],
        [
            ["Cases", "", *(str(len(rows)) for rows in runs)],
            ["Operators and networks", "", *(str(len(ratios)) for ratios in overall)],
            ["Geometric mean", "1.3", *(f"{geometric_mean(ratios):.2f}" for ratios in overall)],
            ["Median", "1.05", *(f"{median(ratios):.2f}" for ratios in overall)],
        ],
    )
    table(
        ["Geometric mean (worst case)", "Target", *counts],
        (
            [g, str(goal), *(describe_group(rows, g) for rows in runs)]
            for g, goal in TARGETS.items()
        ),
    )
    shares = [["Ceilings", *(f"{copy:.0f} GB/s, {peak:.0f} GFLOP/s" for copy, peak in limits)]]
    for work, ceiling, unit in ((TRAFFIC, 0, "of a copy"), (OPERATIONS, 1, "of peak")):
        for name in (name for name in work if all(name in rows for rows in runs)):
            times = [rows[name]["median_seconds"] for rows in runs]
            cells = [
                f"{seconds * 1e3:.2f} ms, {work[name] / seconds / 1e9 / limit[ceiling]:.0%} {unit}"
                for seconds, limit in zip(times, limits, strict=True)
            ]
            shares.append([name, *cells])
    table(["Case", *counts], shares)
    losses = sorted({name for rows in runs for name, row in rows.items() if ratio(row) < 1})
    table(
        ["Lost case", *counts],
        ([n, *(f"{ratio(rows[n]):.2f}" if n in rows else "" for rows in runs)] for n in losses),
    )


if __name__ == "__main__":
    main()
