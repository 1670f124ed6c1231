"""Every format copes with any mix of axes, runtimes, descriptors, sets and failures."""

import itertools
import random

import pytest

from onnx_light.analysis.ranking import rank_sets
from onnx_light.records.profile import Peak, Step
from onnx_light.records.task import TunedKernel
from onnx_light.reports.outputs import outputs_of
from onnx_light.reports.text import render_text
from support import sample_reports as samples

STATUSES = ["mismatch", "timeout", "unsupported", "pending", "crashed"]


def random_report(draw):
    def some(*choices):
        return choices[: draw.randint(1, len(choices))]

    runtimes = some("native", "ort", "a peer with a long label")
    cpus = list(some(samples.cpu(), samples.cpu(threads=1), samples.cpu("avx512")))
    sets = draw.choice([[{}], [{"tile": value} for value in some(8, "auto", 2)]])
    rounds, failing = draw.choice([1, 3]), draw.choice([0, 0.3, 0.9, 1])
    kind = draw.choice([{}, {"kind": "model", "source": "user"}])
    rows = []
    for base in some("first", "second"):
        axes = {
            name: some(64, 0, 8) for name in draw.sample(["M", "N", "case"], draw.randint(0, 2))
        }
        points = [
            dict(zip(axes, sizes, strict=True)) for sizes in itertools.product(*axes.values())
        ]
        for dims, cpu, index in itertools.product(points, cpus, range(len(sets))):
            for runtime in runtimes[: 1 if index else None]:
                name = f"{base}{list(dims.values())}" if dims else base
                where = {
                    "dims": dims,
                    "base_name": base if dims else None,
                    "cpu_id": cpu.id,
                    **kind,
                }
                where |= {"runtime": runtime, "set_index": index, "operators": ["Abs"]}
                where["parameters"] = sets[index] if runtime == "native" else {}
                if draw.random() < failing:
                    rows.append(samples.failed_row(name, draw.choice(STATUSES), **where))
                    continue
                times = [draw.uniform(1e-6, 1e-2) for _ in range(rounds)]
                flops = draw.choice([None, 0, 10**6])
                step = Step(
                    op="Abs", seconds=draw.choice([0, 1e-3]), flops=flops, bytes=flops and 8
                )
                work = {"flops": flops, "bytes": 8, "gflops_per_second": (flops and 1.5) or None}
                work["profile"] = draw.choice([None, [], [step, step]])
                work["peak"] = draw.choice([None, Peak(flops_per_second=1e9, bytes_per_second=1e9)])
                rows.append(samples.row(name, times, samples=1, **where, **work))
    report = samples.compared(rows, cpus)
    return (
        rank_sets(report, TunedKernel("Abs", "FLOAT"), "median-speedup", {}) if sets[0] else report
    )


@pytest.mark.parametrize("seed", range(12))
def test_every_format_is_written_and_the_text_fits(tmp_path, seed):
    report = random_report(random.Random(seed))
    paths = [tmp_path / f"a.{extension}" for extension in ("csv", "xlsx", "html", "md", "xml")]
    for output in outputs_of(paths, tmp_path / "trace"):
        output.save(report)
        assert output.path.stat().st_size
    assert max(map(len, render_text(report).splitlines())) <= 100
