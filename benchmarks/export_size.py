"""Time and peak memory of exporting a large tuned run, in each format.

    python benchmarks/export_size.py [--rows 50000] [--samples 20]

Each export is a fresh `onnx-light report`, so its figures include loading the JSON report.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MOST_SECONDS, MOST_MEGABYTES = 60, 500
SETS = 100


def write_large_report(path: Path, rows: int, samples: int) -> None:
    """Multiply one real run's row into `rows` of them, each with its own timings."""
    import random

    from msgspec.structs import replace

    from onnx_light.analysis.ranking import rank_sets
    from onnx_light.records.task import TunedKernel
    from onnx_light.reports.json_file import write_json
    from onnx_light.reports.loading import load_report

    tuning = "--kernel Abs --dtype FLOAT --parameter parallel.minimum_elements=default,1"
    arguments = f"backend --regex ^test_cc_abs$ {tuning} --no-confirm -o".split()
    subprocess.run(
        [sys.executable, "-m", "onnx_light", *arguments, path], check=True, capture_output=True
    )
    report, noise = load_report(path), random.Random(0)
    model = report.cases[0]
    report.cases, report.selected = [], rows // SETS
    for number in range(rows):
        case, index = divmod(number, SETS)
        timings = sorted(noise.lognormvariate(-7, 0.1) for _ in range(samples))
        latency, value = timings[samples // 2], 1024 * (index + 1)
        report.cases.append(
            replace(
                model,
                name=f"test_cc_abs_variant_{case}_benchmark_float32",
                set_index=index,
                parameters={"parallel.minimum_elements": value},
                parameter_value=str(value),
                iteration_seconds=timings,
                round_seconds=[latency],
                median_seconds=latency,
            )
        )
    report = rank_sets(report, TunedKernel("Abs", "FLOAT"), "median-speedup", {})
    write_json(report, path)


def export(source: Path, *options: str) -> tuple[float, float]:
    """Seconds and peak megabytes of one command."""
    started = time.perf_counter()
    command = [sys.executable, "-m", "onnx_light", "report", str(source), *options]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed")
    return time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e6


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000)
    parser.add_argument("--samples", type=int, default=20)
    options = parser.parse_args()
    met = True
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_STATE_HOME"] = folder
        source = Path(folder, "source.json")
        # In a process of its own, since a child's peak memory starts from its parent's.
        writer = multiprocessing.Process(
            target=write_large_report, args=(source, options.rows, options.samples)
        )
        writer.start()
        writer.join()
        print(f"{options.rows:,} rows; target {MOST_SECONDS} s and {MOST_MEGABYTES} MB each")
        for extension in ("xlsx", "csv", "json", "html", "md", "xml"):
            target = Path(folder, f"report.{extension}")
            seconds, megabytes = export(source, "-o", str(target))
            within = seconds <= MOST_SECONDS and megabytes <= MOST_MEGABYTES
            met &= within
            print(
                f"text + {extension:4} {seconds:5.1f} s {megabytes:5.0f} MB peak "
                f"{target.stat().st_size / 1e6:6.1f} MB file  {'met' if within else 'MISSED'}"
            )
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
