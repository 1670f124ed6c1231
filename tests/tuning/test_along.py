import random
from statistics import median

from onnx_light.analysis.ranking import rank_sets
from onnx_light.records.report import Report, Row
from support.fake_farm import fake_cpu

SIZES = (16, 128, 32, 64, 256)


def stretches(seconds, rounds, seed=0):
    noise, rows = random.Random(seed), []
    for size in SIZES:
        for index, tile in enumerate(("small", "large", "odd")):
            row = Row(name=f"gemm[N={size}]", status="completed", cpu_id="cpu", base_name="gemm")
            row.dims, row.set_index, row.parameters = {"N": size, "K": 8}, index, {"tile": tile}
            times = [seconds(size, tile) * noise.lognormvariate(0, 0.02) for _ in range(rounds)]
            row.round_seconds, row.median_seconds = times, median(times)
            rows.append(row)
    report = rank_sets(Report(run_id="r", cpus=[fake_cpu("cpu")], cases=rows), None, "sum", {})
    (along,) = report.tuning_comparison.best_along
    assert (along.axis, along.fixed) == ("N", {"K": 8})
    return [(each.first, each.last, each.parameters["tile"]) for each in along.ranges]


def test_the_best_value_changes_where_it_is_surely_beaten():
    def seconds(size, tile):
        return {"small": size, "large": 32 + size / 2, "odd": 2 * size}[tile]

    for rounds in (1, 5):
        assert stretches(seconds, rounds) == [(16, 64, "small"), (128, 256, "large")]


def test_noise_alone_draws_no_boundary():
    found = [stretches(lambda size, tile: size, r, seed) for r in (1, 5) for seed in range(50)]
    assert found.count([(16, 256, "small")]) >= 98
