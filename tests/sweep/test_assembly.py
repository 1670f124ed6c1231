from contextlib import closing

import numpy as np
import pytest

from onnx_light.records.run import KnownFailure
from onnx_light.records.task import TunedKernel
from onnx_light.store.run_store import RunStore
from onnx_light.sweep.assembly import assemble_report
from support.sample_reports import cpu
from support.stored_runs import CPU, make_plan, measured

TUNED = {
    "sets": [{"parallel.minimum_elements": 8}, {"parallel.minimum_elements": 16}],
    "tuned": TunedKernel("Not", "BOOL"),
}


@pytest.fixture
def assemble(tmp_path):
    def assemble(plan, *measurements, finished=True):
        with closing(RunStore.create(tmp_path / "run.sqlite", plan)) as store:
            store.add(measurements)
            store.findings.finished = finished
            return assemble_report(store)

    return assemble


def test_a_rows_statistics_agree_with_numpy(assemble):
    samples = np.random.default_rng(0).lognormal(size=37).tolist()
    (row,) = assemble(make_plan("a"), measured("a", samples)).cases
    found = [row.run_seconds, row.mean_seconds, row.median_seconds, row.p95_seconds]
    expected = [np.sum(samples), np.mean(samples), np.median(samples), np.percentile(samples, 95)]
    assert [*found, row.stdev_seconds] == pytest.approx([*expected, np.std(samples, ddof=1)])
    assert (row.min_seconds, row.max_seconds) == (min(samples), max(samples))


def test_over_rounds_the_latency_is_the_median_of_medians_and_the_process_is_the_first(assemble):
    rounds = [
        measured("a", [9.0] * 50, round=2, pid=3),
        measured("a", [1.0, 1.0, 7.0], round=0, pid=1),
        measured("a", [2.0], round=1, pid=2),
    ]
    (row,) = assemble(make_plan("a", options={"rounds": 3}), *rounds).cases
    assert (row.round_seconds, row.median_seconds, row.pid) == ([1.0, 2.0, 9.0], 2.0, 1)


def test_one_bad_round_decides_the_row_and_leaves_it_no_latency(assemble):
    rounds = [measured("a"), measured("a", status="timeout", error="late", round=1)]
    (row,) = assemble(make_plan("a", options={"rounds": 2}), *rounds).cases
    assert (row.status, row.timed_out, row.error) == ("timeout", True, "late")
    assert row.median_seconds is None and row.verified is None


def test_rounds_on_different_data_are_never_pooled(assemble):
    rounds = [measured("a", host="x"), measured("a", round=1, case_hash="other", host="y")]
    (row,) = assemble(make_plan("a", options={"rounds": 2}), *rounds).cases
    assert row.status == "error" and "x, y" in row.error and row.median_seconds is None


@pytest.mark.parametrize(
    ("statuses", "options", "code"),
    [
        (("completed", "completed"), {}, 0),
        (("completed", "timeout"), {}, 0),
        (("completed", "unsupported"), {}, 0),
        (("completed", "timeout"), {"strict": True}, 1),
        (("completed", "unsupported"), {"strict": True}, 1),
        (("completed", "mismatch"), {}, 1),
        (("completed", "crashed"), {}, 1),
        (("completed", "error"), {}, 1),
        (("completed", "timeout"), {"min_cases": 2}, 3),
        (("timeout", "timeout"), {}, 3),
        (("error", "crashed"), {}, 3),
    ],
)
def test_the_highest_exit_code_that_applies_wins(assemble, statuses, options, code):
    results = [measured(name, status=status) for name, status in zip("ab", statuses, strict=True)]
    report = assemble(make_plan(options=options), *results)
    assert report.exit_code == code and bool(report.problems) == bool(code)


def test_a_lone_mismatch_is_told_as_the_cause_of_too_few_cases(assemble):
    report = assemble(make_plan("a"), measured("a", status="mismatch"))
    assert report.exit_code == 3 and report.problems[-1].startswith("1 row gave wrong outputs")


def test_the_floor_holds_on_each_descriptor(assemble):
    other = cpu("baseline")
    results = measured("a"), measured("a", status="timeout", cpu_id=other.id)
    report = assemble(make_plan("a", cpus=(CPU, other)), *results)
    assert report.exit_code == 3
    assert other.id in report.problems[0] and "--timeout" in report.problems[0]


def test_an_unfinished_run_has_pending_rows_and_says_how_to_resume(assemble):
    plan = make_plan()
    report = assemble(plan, measured("a", status="error"), finished=False)
    assert report.counts == {"error": 1, "pending": 1} and report.exit_code == 4
    assert f"onnx-light resume {plan.run_id}" in report.problems[-1]


def test_a_known_failure_is_shown_but_passes_and_a_stale_one_is_flagged(assemble):
    known = (KnownFailure("^b$", "upstream bug", ("b",)), KnownFailure("^a$", "old", ("a",)))
    plan = make_plan(known_failures=known, options={"strict": True})
    report = assemble(plan, measured("a"), measured("b", status="mismatch"))
    assert report.exit_code == 0
    assert [row.known_failure for row in report.cases] == [None, "upstream bug"]
    assert ["^a$" in warning for warning in report.warnings] == [True]


def test_a_set_that_timed_out_before_telling_its_kernels_still_cannot_win(assemble):
    results = [
        measured("a", [2.0], uses_kernel=True),
        measured("a", [1.0], uses_kernel=True, set_index=1),
        measured("b", [2.0], uses_kernel=True),
        measured("b", status="timeout", set_index=1),
    ]
    comparison = assemble(make_plan(**TUNED), *results).tuning_comparison
    assert comparison.selected_parameters == TUNED["sets"][0]
    assert comparison.values[1].timed_out and comparison.values[1].median is None


def test_a_tuned_run_in_which_no_case_uses_the_kernel_fails(assemble):
    results = [measured("a", uses_kernel=False, set_index=index) for index in (0, 1)]
    report = assemble(make_plan("a", **TUNED), *results)
    assert report.tuning_comparison.selected_parameters is None and report.exit_code == 1


def test_the_peer_ratio_uses_python_call_times_and_peer_failures_fail_nothing(assemble):
    def peer(name, seconds=1.0, **fields):
        return measured(name, [seconds], runtime="onnxruntime", call_seconds=seconds, **fields)

    ours = [measured(name, [1.0], call_seconds=2.0) for name in "abcd"]
    theirs = [peer("a", 16.0), peer("b"), peer("c", status="mismatch"), peer("d", case_hash="x")]
    report = assemble(make_plan("abcd", peers=["onnxruntime"]), *ours, *theirs)
    assert [row.speedup_vs_peer for row in report.cases[::2]] == [8.0, 0.5, None, None]
    (summary,) = report.peers
    assert (summary.cases, summary.worst, summary.worst_case) == (2, 0.5, "b")
    assert summary.geometric_mean == pytest.approx(2.0) and report.exit_code == 0
