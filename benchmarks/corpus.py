"""Materialising against the generator's own time, and listing with a warm cache.

python benchmarks/corpus.py [--rounds N]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time

from targets import show

GENERATE = "from onnx.backend.test.case.node import collect_testcases; collect_testcases(None)"
MATERIALIZE_TARGET = 1.5
LISTING_TARGET_SECONDS = 1.0


def seconds(*arguments: str) -> float:
    start = time.perf_counter()
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    return time.perf_counter() - start


def materializing(scratch: str, rounds: int) -> bool:
    """Both are whole processes, taken in turns."""
    ratios = []
    for number in range(rounds):
        alone = seconds("-c", GENERATE)
        ours = seconds("-m", "onnx_light", "corpus", "materialize", f"{scratch}/node-{number}")
        print(f"generator alone {alone:.2f} s, corpus materialize {ours:.2f} s")
        ratios.append(ours / alone)
    return show(
        "materialize ÷ generator", statistics.median(ratios), "×", at_most=MATERIALIZE_TARGET
    )


def listing(label: str, *flags: str) -> bool:
    command = "-m", "onnx_light", "backend", "--list", *flags
    seconds(*command)
    median = statistics.median(seconds(*command) for _ in range(3))
    return show(label, median, "s", at_most=LISTING_TARGET_SECONDS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=2, help="generations to time; 0 for none")
    rounds = parser.parse_args().rounds
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as scratch:
        met = [materializing(scratch, rounds)] if rounds else []
    met.append(listing("list every case"))
    met.append(listing("select by regex", "--regex", ".*not.*", "--exclude", "expanded$"))
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
