"""How long the command takes to answer, and how late a spinning kernel is stopped."""

import json
import os
import subprocess
import sys
import tempfile
import time
from statistics import median

from targets import show

ROUNDS = 7
TIMEOUT = 0.5


def run(*arguments: object) -> tuple[float, bytes]:
    start = time.perf_counter()
    command = [sys.executable, "-m", "onnx_light", *map(str, arguments)]
    output = subprocess.run(command, capture_output=True, check=False).stdout
    return time.perf_counter() - start, output


def typical_seconds(*arguments: object) -> float:
    if not run(*arguments)[1]:
        sys.exit(f"onnx-light {arguments} printed nothing")
    return median(run(*arguments)[0] for _ in range(ROUNDS))


def worst_overrun() -> float:
    spin = ("--repeat", 10**9, "--max-repeat-time", 60, "--timeout", TIMEOUT)
    cases = ("--mode", "benchmark", "--regex", "^test_cc_(abs|gemm)_benchmark$")
    rows = json.loads(run("backend", *cases, *spin, "--json")[1])["cases"]
    assert {row["status"] for row in rows} == {"timeout"}
    return max(row["total_seconds"] for row in rows) - TIMEOUT


def main() -> bool:
    one_case = ("backend", "--regex", "^test_cc_abs$")
    return all(
        [
            show("--help", typical_seconds("--help"), "s", at_most=0.4),
            show("backend --help", typical_seconds("backend", "--help"), "s", at_most=0.4),
            show("a warm run of one case", typical_seconds(*one_case), "s", at_most=3),
            show(
                "a spinning kernel outlives --timeout by", 1e3 * worst_overrun(), "ms", at_most=200
            ),
        ]
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["XDG_STATE_HOME"]:
        sys.exit(not main())
