"""What a history makes of each kind of event, and when its gate fails."""

import random

import numpy as np
import pytest
from msgspec.structs import replace

from onnx_light.errors import TooFewCasesError, UsageError
from onnx_light.history.building import build_history
from support.nights import commit, digests, quiet, reports, run_id
from support.sample_reports import cpu


def history_of(nights, **options):
    return build_history(digests(nights), **{"threshold_percent": 5} | options)


def slowed(*steps, cases=0, nights=40):
    times = quiet(nights=nights)
    for night, ratio in steps:
        times[cases, night:] += np.log(ratio)
    return reports(times)


def edit_rows(nights, case=0, **fields):
    for night in nights:
        night.cases[case] = replace(night.cases[case], **fields)


def fail(nights, status="crashed", **fields):
    edit_rows(nights, status=status, median_seconds=None, input_shapes=None, **fields)


def summary(history):
    return [(change.kind, change.cause, change.run) for change in history.changes]


def test_a_step_has_its_run_its_commits_and_its_size_in_whatever_order_the_runs_come():
    nights = slowed((25, 1.2))
    history = history_of(random.Random(1).sample(nights + nights[:5], 45))
    [change] = history.changes
    assert (change.name, change.cpu_id, change.run_id) == ("case_0", cpu().id, run_id(25))
    assert (change.labels["commit"], change.commits) == (commit(25), f"{commit(24)}..{commit(25)}")
    assert 1.18 < change.interval[0] < change.ratio < change.interval[1] < 1.22
    assert change.after_seconds / change.before_seconds == pytest.approx(change.ratio)
    assert (history.exit_code, len(history.runs), len(history.series)) == (1, 40, 8)
    assert history.series[0].seconds == [night.cases[0].median_seconds for night in nights]


@pytest.mark.parametrize(
    "steps, options, code",
    [
        ([], {}, 0),
        ([(37, 1.2)], {}, 1),
        ([(25, 1.2)], {"threshold_percent": 30}, 0),
        ([(25, 1.2)], {"threshold_percent": None}, 0),
        ([(25, 0.8)], {}, 0),
        ([(5, 1.2)], {}, 0),
        ([(5, 1.2)], {"recent": 40}, 1),
        ([(20, 1.2), (30, 1 / 1.2)], {}, 0),
        ([(20, 1.5), (30, 0.9)], {}, 1),
        ([(15, 1.08), (28, 1.08)], {"threshold_percent": 10}, 1),
        ([(25, 1.2)], {"regex": "case_[1-7]"}, 0),
        ([(25, 1.2)], {"accept": [run_id(25)]}, 0),
        ([(25, 1.2)], {"accept": [f"{commit(30)[:7].upper()}:^case_0$"]}, 0),
        ([(25, 1.2)], {"accept": [f"{run_id(25)}:case_1"]}, 1),
        ([(25, 1.2)], {"accept": [run_id(24)]}, 1),
        ([(20, 1.2), (30, 1.2)], {"accept": [run_id(25)]}, 1),
    ],
)
def test_the_gate_fails_on_a_recent_slowdown_that_stands_unaccepted(steps, options, code):
    assert history_of(slowed(*steps), **options).exit_code == code


def test_an_accepted_creep_fails_again_when_it_goes_on():
    times = quiet()
    times[0] += np.linspace(0, np.log(1.3), 40)
    assert summary(history_of(reports(times))) == [("creep", "code", 1)]
    codes = [history_of(reports(times), accept=[run_id(n)]).exit_code for n in (20, 37)]
    assert codes == [1, 0]


def test_the_worst_change_comes_first():
    times = quiet()
    times[:3, 25:] += np.log([[1.1], [0.3], [1.5]])
    assert [c.name for c in history_of(reports(times)).changes] == ["case_2", "case_0", "case_1"]


def test_all_cases_together_are_the_machine_unless_a_peer_kept_its_pace():
    nights = slowed((25, 1.2), cases=slice(None))
    history = history_of(nights, regex="case_0")
    assert (summary(history), history.exit_code) == ([("step", "machine", 25)], 5)
    for night, steady in zip(nights, slowed(), strict=True):
        night.cases += [replace(row, runtime="onnxruntime") for row in steady.cases]
    history = history_of(nights)
    assert (set(summary(history)), history.exit_code) == ({("step", "code", 25)}, 1)


def test_a_change_of_the_machine_hides_no_change_of_the_code():
    times = quiet()
    times[0, 20:] += np.log(1.2)
    times[:, 30:] -= np.log(1.2)
    [alert] = [change for change in history_of(reports(times)).changes if change.regression]
    assert (alert.name, alert.run, alert.ratio) == ("case_0", 20, pytest.approx(1.2, abs=0.01))


def test_the_latencies_of_a_change_are_those_of_its_own_time():
    times = quiet()
    times[0, 30:] += np.log(1.5)
    times[:, 15:] += np.log(1.2)
    change = history_of(reports(times)).changes[0]
    expected = np.exp(-7) * np.array([1.2, 1.8])
    assert (change.before_seconds, change.after_seconds) == pytest.approx(expected, rel=0.01)


def test_a_step_on_the_night_of_an_upgrade_says_so():
    nights = slowed((25, 1.2))
    for night in nights[25:]:
        night.versions["numpy"] = "2.5.0"
    history = history_of(nights)
    assert (summary(history), history.exit_code) == ([("step", "versions", 25)], 5)
    assert history.changes[0].note == "numpy: 2.4.0 → 2.5.0."


@pytest.mark.parametrize(
    "fields, cause, series",
    [
        ({"case_hash": "other"}, "case", 8),
        ({"case_hash": "other", "input_shapes": [{"x": [9]}]}, "case", 9),
        ({"cpu_id": "xeon"}, "descriptor", 9),
    ],
)
def test_other_data_or_another_descriptor_is_marked_and_fails_nothing(fields, cause, series):
    nights = slowed((25, 2))
    edit_rows(nights[25:], **fields)
    history = history_of(nights)
    assert (summary(history), history.exit_code) == ([("switch", cause, 25)], 0)
    assert history.changes[0].ratio == pytest.approx(2, rel=0.02)
    assert len({each.title for each in history.series}) == series


def test_each_descriptor_runtime_and_set_is_a_series_and_a_peer_fails_no_gate():
    nights = slowed()
    for night, slow in zip(nights, slowed((25, 2)), strict=True):
        night.cases += [
            replace(slow.cases[0], runtime="onnxruntime"),
            replace(night.cases[0], cpu_id="xeon"),
            replace(night.cases[0], set_index=1, parameters={"tile": 4}),
        ]
    history = history_of(nights, regex="case_0")
    assert [(c.runtime, c.kind) for c in history.changes] == [("onnxruntime", "step")]
    assert (len({series.title for series in history.series}), history.exit_code) == (4, 0)


@pytest.mark.parametrize(
    "spell, status, fields, expected, code",
    [
        (slice(39, 40), "mismatch", {}, [("stopped", 39)], 1),
        (slice(2, 40), "timeout", {}, [("stopped", 2)], 1),
        (slice(30, 40), "error", {"known_failure": "Upstream."}, [("stopped", 30)], 0),
        (slice(20, 25), "crashed", {}, [("stopped", 20), ("resumed", 25)], 0),
        (slice(39, 40), "timeout", {}, [], 0),
        (slice(20, 21), "crashed", {}, [], 0),
        (slice(35, 40), "pending", {}, [], 0),
        (slice(0, 40), "unsupported", {}, [], 0),
    ],
)
def test_a_case_that_stops_completing_is_a_change(spell, status, fields, expected, code):
    nights = slowed()
    fail(nights[spell], status, **fields)
    history = history_of(nights)
    assert [(change.kind, change.run) for change in history.changes] == expected
    assert (history.exit_code, len(history.series)) == (code, 8)


def test_two_slow_nights_are_a_warning():
    history = history_of(slowed((38, 1.5)))
    assert (history.changes, history.exit_code) == ([], 0)
    assert ["case_0 (+" in warning for warning in history.warnings] == [True]


def test_a_gate_with_too_few_runs_is_not_green():
    history = history_of(slowed(nights=5))
    assert (history.exit_code, history.problems[0][:12]) == (5, "Not checked:")


def test_labels_choose_the_runs():
    nights = slowed((30, 2))
    for night in nights[30:]:
        night.labels["branch"] = "trial"
    assert "--label branch=main" in history_of(nights).warnings[0]
    history = history_of(nights, labels={"branch": "main"})
    assert (len(history.runs), history.changes, history.warnings) == (30, [], [])


@pytest.mark.parametrize(
    "options, error",
    [
        ({"labels": {"branch": "other"}}, TooFewCasesError),
        ({"regex": "nothing"}, TooFewCasesError),
        ({"regex": "("}, UsageError),
        ({"accept": [":case_0"]}, UsageError),
    ],
)
def test_asking_for_what_is_not_there_is_refused(options, error):
    with pytest.raises(error):
        history_of(slowed(nights=3), **options)
