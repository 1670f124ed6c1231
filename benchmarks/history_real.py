"""`history` on real measurements: its false changes, and the planted ones that it finds.

python benchmarks/history_real.py [--runs 40] [--cases 20] [--keep FOLDER]

Each "night" is a real run of one build, so any change in them is the machine's or false. Then each
case in turn gets a step, planted in its real times from the middle run on.
"""

import argparse
import copy
import os
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

from onnx_light.history.building import build_history
from onnx_light.history.reading import Digest, read_files, report_files
from onnx_light.history.segments import deviation

BACKEND = (sys.executable, "-m", "onnx_light", "backend", "--mode=benchmark", "--threads=1")


def measure(folder: Path, runs: int, cases: int) -> None:
    listing = [*BACKEND, "--list", "--regex", "_n(24576|98304)_benchmark$"]
    names = subprocess.run(listing, capture_output=True, text=True, check=True).stdout.split()
    regex = f"^({'|'.join(map(re.escape, names[:: max(len(names) // cases, 1)][:cases]))})$"
    for path in (folder / f"{night:03}.json" for night in range(runs)):
        if not path.exists():
            command = [*BACKEND, "--regex", regex, "--rounds=3", "--timeout=30", "-o", path]
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            if done.returncode:
                sys.exit(done.stderr)


def is_found(nights: list[Digest], name: str, ratio: float) -> bool:
    nights, middle = copy.deepcopy(nights), len(nights) // 2
    for row in (row for night in nights[middle:] for row in night.cases if row.name == name):
        row.median_seconds *= ratio
    changes = build_history(nights).changes
    return any(c.name == name and c.cause == "code" and abs(c.run - middle) <= 1 for c in changes)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=40)
    parser.add_argument("--cases", type=int, default=20)
    parser.add_argument("--keep", type=Path, help="where to keep the reports, and find them again")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        os.environ["XDG_STATE_HOME"] = name
        folder = options.keep or Path(name)
        measure(folder, options.runs, options.cases)
        nights = list(read_files(report_files([folder])))
    history = build_history(copy.deepcopy(nights))
    noise = [deviation(np.diff(np.log(s.seconds)) / np.sqrt(2), 0) for s in history.series]
    causes = Counter(change.cause for change in history.changes)
    print(f"{len(noise)} cases × {len(nights)} runs; noise {min(noise):.1%} to {max(noise):.1%}")
    print(f"Changes in one build, by cause: {dict(causes) or 'none'}")
    for ratio in (1.1, 1.25, 1.5):
        found = [is_found(nights, series.name, ratio) for series in history.series]
        steady = [hit for hit, own in zip(found, noise, strict=True) if own <= 0.03]
        print(
            f"A step of {ratio - 1:.0%} is placed within a run in {sum(found)} of {len(found)} "
            f"cases, and in {sum(steady)} of the {len(steady)} with at most 3% noise"
        )
    return 1 if causes["code"] else 0


if __name__ == "__main__":
    sys.exit(main())
