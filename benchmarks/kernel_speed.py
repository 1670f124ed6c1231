"""Every single-operator benchmark case against onnxruntime, as the tables of docs/figures.md.

No case is left out: those that get no ratio are listed with the reason.
"""

import argparse
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from statistics import geometric_mean, median
from typing import Any

from onnx_light import run_backend

Row = dict[str, Any]

# Elementwise cases come in several sizes, which tell different stories.
SIZES: dict[str, Callable[[str], Any]] = {
    "Elementwise, in the cache": re.compile(r"_n\d+_benchmark").search,
    "Big: 128 MiB tensors and large products": re.compile("_big_").search,
}
OTHER = "All other cases"


def group_of(name: str) -> str:
    return next((group for group, matches in SIZES.items() if matches(name)), OTHER)


def short(name: str) -> str:
    return re.sub("^test_cc_|_benchmark", "", name)


def by_operator(rows: Iterable[Row]) -> list[float]:
    """Each operator counts once, by the geometric mean of its cases."""
    grouped = defaultdict(list)
    for row in rows:
        grouped[row["operators"][0]].append(row["speedup_vs_peer"])
    return [geometric_mean(ratios) for ratios in grouped.values()]


def summary(title: str, rows: Sequence[Row]) -> str:
    ratios, worst = by_operator(rows), min(rows, key=lambda row: row["speedup_vs_peer"])
    cells = [
        title,
        len(rows),
        len(ratios),
        f"{geometric_mean(ratios):.2f}",
        f"{median(ratios):.2f}",
    ]
    cells.append(f"{worst['speedup_vs_peer']:.2f} ({short(worst['name'])})")
    return f"| {' | '.join(map(str, cells))} |"


def describe(report: dict[str, Any]) -> None:
    rows = [row for row in report["cases"] if row["kind"] == "node"]
    compared = [row for row in rows if row["speedup_vs_peer"]]
    print("| Cases | Count | Operators | Geometric mean | Median | Worst case |")
    print("|---|---|---|---|---|---|")
    print(summary("All", compared))
    for group in (*SIZES, OTHER):
        if own := [row for row in compared if group_of(row["name"]) == group]:
            print(summary(group, own))
    lost = sorted((row["speedup_vs_peer"], short(row["name"])) for row in compared)
    print("\nBelow 0.9:", ", ".join(f"{name} {ratio:.2f}" for ratio, name in lost if ratio < 0.9))
    without = defaultdict(list)
    for row in rows:
        if row["status"] != "completed":
            without[f"{row['runtime']} {row['status']}"].append(short(row["name"]))
    for reason, names in without.items():
        print(f"\nNo ratio, {reason} ({len(names)}): {', '.join(names)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--regex", default="^test_cc_(?!light_|transformer_)")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=0.1, help="of each measurement")
    options = parser.parse_args()
    for threads in options.threads:
        print(f"\n{threads} thread(s)\n", flush=True)
        report = run_backend(
            options.regex,
            mode="benchmark",
            include_big=True,
            against="onnxruntime",
            threads=threads,
            rounds=options.rounds,
            max_repeat_time=options.seconds,
            timeout=60,
        )
        describe(report)


if __name__ == "__main__":
    main()
