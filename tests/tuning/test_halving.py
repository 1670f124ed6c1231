import pytest

from support.fake_farm import THRESHOLD, FakeFarm


def valley(cell):
    """Set 41 is best, and each step away from it costs 1%."""
    return 5e-3 * (1 + 0.01 * abs(cell.set_index - 41))


def search(farm, folder, **options):
    return farm.sweep(folder, **{"sets": 65, "search": "halving", "confirm": False} | options)


def winner(comparison):
    return comparison.selected_parameters[THRESHOLD] - 1


def statuses(report):
    return {row.set_index: row.status for row in report.cases}


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("criterion", ["median-speedup", "sum"])
def test_halving_finds_a_set_near_the_best_in_a_third_of_the_time(tmp_path, seed, criterion):
    farm, grid = FakeFarm(valley, noise=0.01, drift=0.0005, seed=seed), FakeFarm(valley)
    report = search(farm, tmp_path, criterion=criterion)
    (tmp_path / "grid").mkdir()
    search(grid, tmp_path / "grid", search="grid")
    assert abs(winner(report.tuning_comparison) - 41) <= 3
    assert sum(farm.seconds.values()) <= grid.seconds["grid"] / 3
    assert report.counts == {"completed": 4, "pruned": 61}


def test_strong_drift_cannot_push_the_best_set_out(tmp_path):
    report = search(FakeFarm(valley, drift=0.2), tmp_path)
    assert statuses(report)[41] == "completed"


def test_the_baseline_is_kept_even_when_it_is_the_worst(tmp_path):
    report = search(FakeFarm(lambda cell: 1e-3 / (1 + cell.set_index)), tmp_path)
    assert statuses(report)[0] == "completed"
    assert winner(report.tuning_comparison) == 64


def test_of_a_few_sets_only_the_clear_losers_go(tmp_path):
    latencies = [1e-3, 0.9e-3, 5e-3, 1e-3]
    report = search(FakeFarm(lambda cell: latencies[cell.set_index]), tmp_path, sets=4)
    assert [of_set.pruned for of_set in report.tuning_comparison.values] == [0, 0, 1, 0]


@pytest.mark.parametrize(
    ("fault", "status"), [("mismatch", "mismatch"), ("crashed", "crashed"), ("timeout", "pruned")]
)
def test_a_failing_set_is_not_hidden_and_takes_no_other_along(tmp_path, fault, status):
    report = search(FakeFarm(lambda cell: fault if cell.set_index == 3 else valley(cell)), tmp_path)
    assert statuses(report)[3] == status
    assert winner(report.tuning_comparison) == 41


def test_cases_that_do_not_use_the_kernel_are_not_searched(tmp_path):
    farm = FakeFarm(valley)
    search(farm, tmp_path, cases=["a", "other"])
    assert [len(t.trials) for t in farm.tasks_of("screen") if t.case.name == "other"] == [1]


def test_without_the_baseline_nothing_is_pruned_and_a_warning_says_why(tmp_path):
    report = search(FakeFarm(lambda cell: cell.set_index * 1e-3 or "timeout"), tmp_path, sets=6)
    assert "pruned" not in report.counts
    assert any("the baseline did not complete a" in warning for warning in report.warnings)


def test_each_descriptor_of_a_farm_keeps_its_own_best(tmp_path):
    best = {"old": 7, "new": 50}
    farm = FakeFarm(lambda cell: 1e-3 * (1 + 0.02 * abs(cell.set_index - best[cell.cpu_id])))
    by_cpu = search(farm, tmp_path, cpus=best).tuning_by_cpu
    assert {cpu: winner(comparison) for cpu, comparison in by_cpu.items()} == best


def test_an_interrupted_search_resumes_without_measuring_anything_twice(tmp_path):
    farm = FakeFarm(valley, noise=0.01)
    farm.interrupt_after = 4
    with pytest.raises(KeyboardInterrupt):
        search(farm, tmp_path)
    farm.interrupt_after = None
    assert abs(winner(search(farm, tmp_path).tuning_comparison) - 41) <= 3
    cells = [trial.cell for task in farm.tasks for trial in task.trials]
    assert len(cells) == len(set(cells))
