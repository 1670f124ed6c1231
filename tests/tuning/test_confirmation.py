from collections import Counter

import pytest

from onnx_light.analysis.criteria import CRITERIA
from support.fake_farm import FakeFarm


def speedup_of(truth, in_grid=1.2, latency=1e-3):
    """Set 1 looks `in_grid` times as fast in the grid, whatever the truth."""

    def timing(cell):
        return latency / (1 if cell.set_index == 0 else in_grid if cell.stage == "grid" else truth)

    return timing


def verdicts(tmp_path, truth, runs, criterion="median-speedup", **machine):
    found = Counter()
    for seed in range(runs):
        (folder := tmp_path / str(seed)).mkdir()
        farm = FakeFarm(speedup_of(truth, in_grid=3), seed=seed, **machine)
        report = farm.sweep(folder, cases="abc", criterion=criterion)
        found[report.tuning_comparison.verdict] += 1
    return found


@pytest.mark.parametrize(
    ("truth", "verdict"),
    [(1.1, "faster"), (1.0, "inconclusive"), (1.015, "inconclusive"), (0.9, "slower")],
)
def test_the_verdict_follows_fresh_measurements_and_not_the_grid(tmp_path, truth, verdict):
    report = FakeFarm(speedup_of(truth), drift=0.01).sweep(tmp_path)
    confirmation = report.tuning_comparison.confirmation
    assert report.tuning_comparison.verdict == verdict
    assert (confirmation.speedup, *confirmation.interval) == pytest.approx([truth] * 3)
    assert confirmation.rounds == 8
    assert len(report.cases) == 2


@pytest.mark.parametrize("criterion", CRITERIA)
def test_equal_sets_are_not_called_faster_under_noise_drift_and_order_bias(tmp_path, criterion):
    found = verdicts(tmp_path, 1.0, 8, criterion, noise=0.08, drift=0.002, head_start=0.05)
    assert found["faster"] == 0
    assert found["inconclusive"] >= 7


def test_a_gain_of_a_tenth_is_confirmed_under_noise_and_drift(tmp_path):
    assert verdicts(tmp_path, 1.1, 20, noise=0.04, drift=0.002, head_start=0.02)["faster"] >= 19


def test_rounds_are_paired_rotated_on_fresh_data_and_only_on_cases_that_use_the_kernel(tmp_path):
    farm = FakeFarm(speedup_of(1.1))
    farm.sweep(tmp_path, cases=["a", "other"])
    tasks = farm.tasks_of("confirm")
    assert all(task.interleaved and task.case.name == "a" for task in tasks)
    assert [[t.cell.set_index for t in task.trials] for task in tasks] == [[0, 1], [1, 0]] * 4
    assert len({task.seed for task in tasks} - {0}) == 8


@pytest.mark.parametrize(
    ("in_grid", "confirm", "verdict"), [(0.9, True, "baseline"), (1.2, False, None)]
)
def test_nothing_is_measured_again_without_need_or_leave(tmp_path, in_grid, confirm, verdict):
    farm = FakeFarm(speedup_of(2, in_grid))
    assert farm.sweep(tmp_path, confirm=confirm).tuning_comparison.verdict == verdict
    assert not farm.tasks_of("confirm")


def test_many_cases_and_an_unclear_result_stay_within_the_time_limit(tmp_path):
    farm = FakeFarm(speedup_of(1.02, in_grid=1.3), noise=0.1)
    report = farm.sweep(tmp_path, cases=[f"c{n}" for n in range(200)], confirm_seconds=10)
    confirmation = report.tuning_comparison.confirmation
    assert 3 < farm.seconds["confirm"] <= 10
    assert f"on {confirmation.cases} of 200 cases" in confirmation.note


def test_a_set_that_goes_wrong_on_fresh_data_is_never_faster(tmp_path):
    def timing(cell):
        wrong = (cell.stage, cell.set_index, cell.round) == ("confirm", 1, 5)
        return "mismatch" if wrong else speedup_of(2)(cell)

    report = FakeFarm(timing).sweep(tmp_path)
    comparison = report.tuning_comparison
    assert (comparison.verdict, comparison.persist_command) == ("inconclusive", None)
    assert "mismatch of the selected set on a" in comparison.advice


def test_a_winner_that_costs_some_cases_says_so(tmp_path):
    gains = {"a": 1.5, "b": 1.5, "c": 0.5}
    farm = FakeFarm(lambda cell: 1e-3 / gains[cell.case] ** cell.set_index)
    comparison = farm.sweep(tmp_path, cases="abc").tuning_comparison
    assert comparison.verdict == "faster"
    assert "but it is slower on 1 of 3 cases, most on c (0.50×)" in comparison.advice


def test_each_descriptor_gets_its_own_verdict(tmp_path):
    truths = {"old": 0.8, "new": 1.3}
    farm = FakeFarm(lambda cell: speedup_of(truths[cell.cpu_id])(cell))
    by_cpu = farm.sweep(tmp_path, cpus=truths).tuning_by_cpu
    assert {cpu: c.verdict for cpu, c in by_cpu.items()} == {"old": "slower", "new": "faster"}


def test_an_interrupted_confirmation_resumes_without_measuring_anything_twice(tmp_path):
    farm = FakeFarm(speedup_of(1.1))
    farm.interrupt_after = 5
    with pytest.raises(KeyboardInterrupt):
        farm.sweep(tmp_path)
    farm.interrupt_after = None
    assert farm.sweep(tmp_path).tuning_comparison.verdict == "faster"
    assert len(farm.tasks) == len({task.id for task in farm.tasks}) == 2 + 8


@pytest.mark.parametrize("status", ["mismatch", "crashed"])
def test_a_failure_that_only_confirmation_sees_fails_the_run(tmp_path, status):
    def timing(cell):
        return (status if cell.stage == "confirm" else 0.001) if cell.set_index else 0.002

    report = FakeFarm(timing).sweep(tmp_path)
    assert report.counts == {"completed": 2} and report.tuning_comparison.verdict == "inconclusive"
    assert report.exit_code == 1 and f"a again ended in {status}" in report.problems[0]
