"""The regression gate's error rates, on real kernels.

    python benchmarks/regression_gate.py [--trials 20] [--cases 30] [--only false-alarms|catches]

False alarms: consecutive `--rounds 5` runs of one build go through `compare`.
Catches: a Gemm tile size is found that costs one of the cases about 15%. This build gets it in
its tuning cache, and is gated against the same package with an empty one.

A trial takes a minute on a quiet machine, and many on a noisy one.
"""

import argparse
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

SLOWDOWN = 1.15
SLOWED_CASE = "test_cc_gemm_benchmark"
SCHEMA = ("--kernel", "Gemm", "--dtype", "FLOAT")
BACKEND = ("backend", "--mode", "benchmark", "--threads", "1", "--timeout", "30")
GATE = ("--fail-on-regression", "5")


def onnx_light(*arguments: object) -> str:
    command = [sys.executable, "-m", "onnx_light", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode not in (0, 1, 5) or not done.stdout:
        sys.exit(f"{shlex.join(command)}\n{done.stderr}")
    return done.stdout


def choose_cases(count: int) -> str:
    """A regex for the case to be slowed, and others from across the list that have no Gemm."""
    listed = onnx_light(*BACKEND, "--list", "--regex", "abs|add|not|relu|reduce_(sum|max)|softmax")
    others = [name for name in listed.split() if "gemm" not in name]
    spread = [others[len(others) * part // (count - 1)] for part in range(count - 1)]
    return f"^({'|'.join(map(re.escape, [SLOWED_CASE, *spread]))})$"


def false_alarms(regex: str, trials: int, folder: Path) -> bool:
    passed = misjudged = 0
    for number in range(trials + 1):
        onnx_light(*BACKEND, "--regex", regex, "--rounds", 5, "-o", folder / f"{number}.json")
        if number:
            pair = (folder / f"{number - 1}.json", folder / f"{number}.json")
            result = json.loads(onnx_light("compare", *pair, *GATE, "--json"))
            passed += result["exit_code"] == 0
            misjudged += bool(result["counts"]["faster"] + result["counts"]["slower"])
            worst = max(case["ratio"] for case in result["cases"])
            print(f"  exit {result['exit_code']}, worst ratio {worst:.2f}", flush=True)
    print(
        f"Two runs of one build passed {passed} of {trials} times; {misjudged} had a false verdict"
    )
    return misjudged <= 0.01 * trials


def slow_setting() -> str:
    """The depth of tile whose cost is nearest to the slowdown wanted."""
    sweep = ("--regex", f"^{SLOWED_CASE}$", "--rounds", 7, "--no-confirm", "--json")
    values = "algorithm.tile_k=default,16,20,24,28,32,40,48,64"
    rows = json.loads(onnx_light(*BACKEND, *sweep, *SCHEMA, "--parameter", values))["cases"]
    row = min(rows[1:], key=lambda row: abs(1 / row["speedup"] - SLOWDOWN))
    setting = f"{row['parameter_name']}={row['parameter_value']}"
    print(f"{setting} slows {SLOWED_CASE} by {1 / row['speedup'] - 1:.0%}", flush=True)
    return setting


def untuned_python(folder: Path) -> Path:
    """This interpreter with a tuning cache of its own."""
    script, cache = folder / "python", shlex.quote(str(folder / "empty.json"))
    script.write_text(
        f'#!/bin/sh\nONNX_LIGHT_TUNING_CACHE={cache} exec {shlex.quote(sys.executable)} "$@"\n'
    )
    script.chmod(0o755)
    return script


def catches(regex: str, trials: int, folder: Path, setting: str | None) -> bool:
    onnx_light("kernel", *SCHEMA, "--threads", 1, "--set", setting or slow_setting())
    against = ("--against", untuned_python(folder), *GATE, "--json")
    caught, ratios = 0, []
    for _ in range(trials):
        report = json.loads(onnx_light(*BACKEND, "--regex", regex, "--rounds", 5, *against))
        cases = {case["name"]: case for case in report["build_comparison"]["cases"]}
        slowed = cases.pop(SLOWED_CASE)
        blamed = sum(case["regression"] for case in cases.values())
        caught += slowed["regression"]
        ratios.append(slowed["ratio"])
        print(
            f"  {'caught' if slowed['regression'] else 'MISSED'}: {slowed['ratio']:.2f} in "
            f"{slowed['rounds']} rounds, {blamed} others blamed, {report['total_seconds']:.0f} s",
            flush=True,
        )
    print(
        f"A {median(ratios) - 1:.0%} slowdown was caught {caught} of {trials} times; target 9 in 10"
    )
    return caught >= 0.9 * trials


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=2)
    parser.add_argument("--cases", type=int, default=30)
    parser.add_argument("--only", choices=("false-alarms", "catches"))
    parser.add_argument("--slow-setting", metavar="NAME=V", help="skip the search for one")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ["XDG_STATE_HOME"] = name
        os.environ["ONNX_LIGHT_TUNING_CACHE"] = str(folder / "slowed.json")
        regex, met = choose_cases(options.cases), True
        if options.only != "catches":
            met &= false_alarms(regex, options.trials, folder)
        if options.only != "false-alarms":
            met &= catches(regex, options.trials, folder, options.slow_setting)
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
