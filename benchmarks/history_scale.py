"""The time and memory of `history` over a year of reports, and how quick its page is.

python benchmarks/history_scale.py [--cases 1000] [--runs 365] [--stored-runs 30] [--keep FOLDER]

The reports are made up: five rounds of twenty samples a row, with steps, creeps and failures.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from msgspec.structs import replace

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from onnx_light.reports.outputs import write_report
from onnx_light.store.catalogue import start_run
from support.browser import open_browser
from support.nights import night_report, run_id, simulate
from support.stored_runs import make_plan, measured


def write_year(folder: Path, cases: int, runs: int) -> list[Path]:
    rng = np.random.default_rng(0)
    times = simulate(rng, cases, runs) + rng.uniform(-6, 4, (cases, 1))
    for case in range(0, cases, 25):
        times[case, rng.integers(10, runs - 5) :] += rng.choice([-0.4, 0.15, 0.3, 0.7])
    times[1] += np.linspace(0, 0.2, runs)
    times[:, runs // 3 :] += 0.12
    samples = rng.lognormal(-7, 0.1, 100).round(9).tolist()
    paths = [folder / f"{night:04}.json" for night in range(runs)]
    for night, path in enumerate(paths):
        report = night_report(night, times[:, night])
        report.cases = [replace(row, iteration_seconds=samples) for row in report.cases]
        if night >= runs - 4:
            report.cases[2] = replace(report.cases[2], status="crashed", error="SIGSEGV in setup.")
        write_report(report, path)
    return paths


def store_runs(cases: int, runs: int) -> None:
    names, samples = [f"case_{number}" for number in range(cases)], np.linspace(1, 2, 20).tolist()
    for night in range(runs):
        with start_run(make_plan(names, options={"rounds": 5}, run_id=run_id(night))) as store:
            store.add(measured(name, samples, round=n) for name in names for n in range(5))
            store.findings.finished = True
            store.save_findings()


def cost(*arguments: object) -> tuple[float, float]:
    """Processor seconds, and megabytes."""
    command = [sys.executable, "-m", "onnx_light", "history", *map(str, arguments)]
    _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
    if os.waitstatus_to_exitcode(status) > 1:
        sys.exit("history failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def browse(page_file: Path, chromium: str) -> None:
    with tempfile.TemporaryDirectory() as profile, open_browser(chromium, profile) as page:
        start = time.perf_counter()
        page.open(page_file)
        loaded = time.perf_counter() - start
        search = page.evaluate(
            "{ const start = performance.now(); filter.value = 'case_1';"
            "filter.dispatchEvent(new Event('input')); document.body.offsetHeight;"
            "performance.now() - start }"
        )
    megabytes = page_file.stat().st_size / 1e6
    print(f"The page has {megabytes:.1f} MB, loads in {loaded:.2f} s, searches in {search:.0f} ms")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=365)
    parser.add_argument("--stored-runs", type=int, default=30)
    parser.add_argument("--keep", type=Path, help="where to leave the page")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        paths = write_year(Path(name), options.cases, options.runs)
        page = (options.keep or Path(name)).absolute() / "history.html"
        quarter, _ = cost(*paths[: len(paths) // 4], "-o", page)
        seconds, megabytes = cost(*paths, "--fail-on-regression", 5, "-o", page)
        size = sum(path.stat().st_size for path in paths) / 1e9
        print(f"{size:.2f} GB of reports took {seconds:.1f} s and {megabytes:.0f} MB")
        print(f"That is {seconds / quarter:.1f} times what a quarter of the runs took")
        os.environ["XDG_STATE_HOME"] = name
        store_runs(options.cases, options.stored_runs)
        (first, _), (again, _) = cost(), cost()
        print(f"{options.stored_runs} stored runs took {first:.1f} s, and {again:.1f} s read again")
        if chromium := shutil.which("chromium"):
            browse(page, chromium)
    return 0 if seconds < 30 and megabytes < 1000 else 1


if __name__ == "__main__":
    sys.exit(main())
