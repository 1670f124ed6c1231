from statistics import median

import pytest

from onnx_light.analysis.criteria import CRITERIA
from onnx_light.analysis.ranking import rank_sets
from onnx_light.records.report import Confirmation, Report, Row
from onnx_light.records.task import TunedKernel
from support.fake_farm import THRESHOLD, fake_cpu

VALUES = (1000, 100, 10_000, 100_000)


def rows(name, outcomes, cpu_id="cpu", **fields):
    """An outcome is a latency, the latencies of several rounds, or a status."""
    made = []
    for index, outcome in enumerate(outcomes):
        row = Row(name=name, status="completed", cpu_id=cpu_id, operators=["Abs"], **fields)
        row.set_index, row.parameters = index, {THRESHOLD: VALUES[index]}
        if isinstance(outcome, str):
            row.status = outcome
        else:
            row.round_seconds = outcome if isinstance(outcome, list) else [outcome]
            row.median_seconds = median(row.round_seconds)
            row.uses_kernel = fields.get("uses_kernel", True)
        made.append(row)
    return made


def rank(cases, criterion="median-speedup", confirmation=None, threads=2, **fields):
    cpus = [fake_cpu(cpu_id, threads) for cpu_id in dict.fromkeys(row.cpu_id for row in cases)]
    report = Report(run_id="r1", cpus=cpus, cases=cases, **fields)
    confirmations = {"cpu": confirmation} if confirmation else {}
    return rank_sets(report, TunedKernel("Abs", "FLOAT"), criterion, confirmations)


def selected(report):
    return [index for index, s in enumerate(report.tuning_comparison.values) if s.selected]


def confirmed(verdict, value=100):
    return Confirmation(
        speedup=1.5,
        interval=(1.4, 1.6),
        rounds=8,
        parameters={THRESHOLD: value},
        criterion="median-speedup",
        verdict=verdict,
    )


@pytest.mark.parametrize(
    ("criterion", "winner"), [*zip(CRITERIA, [1, 1, 2, 1, 3, 2, 3], strict=True)]
)
def test_each_criterion_selects_by_its_own_metric(criterion, winner):
    cases = rows("a", [1, 1, 0.5, 0.1]) + rows("b", [10, 10, 5, 10]) + rows("c", [99, 50, 99, 99])
    assert selected(rank(cases, criterion)) == [winner]


def test_ties_go_to_the_earliest_set():
    assert selected(rank(rows("a", [2, 1, 1]))) == [1]
    assert rank(rows("a", [1, 1, 1])).tuning_comparison.verdict == "baseline"


def test_cases_that_do_not_use_the_kernel_have_speedups_but_no_vote():
    noise = rows("b", [9, 1], uses_kernel=False) + rows("c", [9, "timeout"], uses_kernel=False)
    report = rank(rows("a", [1, 2]) + noise + rows("d", ["unsupported"] * 2))
    assert report.tuning_comparison.cases_using_kernel == 1
    assert selected(report) == [0]
    assert [row.speedup for row in report.cases[:6]] == [1, 0.5, 1, 9, 1, None]


def test_without_a_case_that_uses_the_kernel_nothing_is_selected():
    comparison = rank(rows("a", [2, 1], uses_kernel=False)).tuning_comparison
    assert (comparison.selected_parameters, comparison.verdict) == (None, None)
    assert "no supported case uses Abs on FLOAT" in comparison.advice


@pytest.mark.parametrize("status", ["timeout", "mismatch", "crashed", "pruned", "pending"])
def test_one_row_that_did_not_complete_nulls_its_set(status):
    report = rank(rows("a", [4, 1, 2]) + rows("b", [4, status, 2]))
    spoiled = report.tuning_comparison.values[1]
    assert (spoiled.sum, spoiled.max_speedup) == (None, None)
    assert (spoiled.timed_out, spoiled.pruned) == (status == "timeout", status == "pruned")
    assert selected(report) == [2]


def test_without_the_baseline_only_latency_criteria_select():
    cases = rows("a", ["timeout", 2, 1])
    assert selected(rank(cases, "sum")) == [2]
    report = rank(cases)
    assert selected(report) == []
    assert "raise --timeout" in report.tuning_comparison.advice


def test_a_case_that_is_still_pending_under_every_set_holds_the_selection_back():
    report = rank(rows("a", [2, 1]) + rows("b", ["pending"] * 2))
    assert selected(report) == []
    assert "resume" in report.tuning_comparison.advice


def test_rows_with_other_data_than_the_baseline_are_not_compared():
    cases = rows("a", [2, 1])
    cases[1].case_hash = "other"
    report = rank(cases)
    assert (cases[1].speedup, selected(report)) == (None, [0])
    assert "other data" in report.tuning_comparison.warnings[0]


def test_descriptors_and_peers_are_never_pooled():
    peer = rows("a", [0.1], runtime="onnxruntime")
    report = rank(rows("a", [2, 1]) + peer + rows("a", [1, 2], cpu_id="other"))
    assert report.tuning_comparison is None
    winners = [c.selected_parameters[THRESHOLD] for c in report.tuning_by_cpu.values()]
    assert winners == [100, 1000]
    assert peer[0].speedup is None


def test_rounds_give_each_speedup_an_interval_and_one_process_gives_none():
    assert rank(rows("a", [2, 1])).cases[1].speedup_interval is None
    report = rank(rows("a", [[2.0, 2.2, 2.1], [1.0, 1.05, 1.1]]))
    for low, high in (
        report.cases[1].speedup_interval,
        report.tuning_comparison.values[1].speedup_interval,
    ):
        assert 1.5 < low < report.cases[1].speedup < high < 2.5


def test_only_a_confirmed_gain_comes_with_the_command_that_persists_it():
    gain = rank(rows("a", [2, 1]), confirmation=confirmed("faster")).tuning_comparison
    assert gain.advice.startswith(f"Use {THRESHOLD}=100: it is faster")
    assert gain.persist_command == (
        f"onnx-light kernel --kernel Abs --dtype FLOAT --threads 2 --isa baseline"
        f" --set {THRESHOLD}=100"
    )
    for confirmation in (None, confirmed("slower"), confirmed("inconclusive")):
        comparison = rank(rows("a", [2, 1]), confirmation=confirmation).tuning_comparison
        assert comparison.persist_command is None
        assert not comparison.advice.startswith("Use")


def test_a_farms_gain_is_persisted_by_importing_its_run():
    report = rank(rows("a", [2, 1]), confirmation=confirmed("faster"), on_farm=True)
    assert report.tuning_comparison.persist_command == "onnx-light kernel --import r1"


def test_a_confirmation_does_not_vouch_for_another_set_or_criterion():
    for criterion, value in (("median-speedup", 10_000), ("sum", 100)):
        report = rank(rows("a", [2, 1, 3]), criterion, confirmed("faster", value))
        assert report.tuning_comparison.verdict is None


@pytest.mark.parametrize(
    ("tasks_by_case", "threads", "reason"),
    [
        ([[0, 0]], 1, "with one thread"),
        ([[0, 0], [0, 0]], 2, "mattered: every input is below"),
        ([[8, 8], [2, 2]], 2, "mattered: every input reaches"),
        ([[4, 8]], 2, "the work was cut: every input reaches"),
        ([[0, 0], [8, 8]], 2, "no input's size lies between"),
        ([[0, 0], [0, 2]], 2, None),
        ([[0, None]], 2, None),
    ],
)
def test_a_threshold_that_could_not_have_mattered_is_pointed_out(tasks_by_case, threads, reason):
    cases = []
    for number, tasks in enumerate(tasks_by_case):
        cases += rows(f"case{number}", [2, 1])
        cases[-2].parallel_tasks, cases[-1].parallel_tasks = tasks
    warnings = rank(cases, threads=threads).tuning_comparison.warnings
    assert [reason in warning for warning in warnings] == ([True] if reason else [])
