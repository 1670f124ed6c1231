import math
import os
import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from onnx_light.adapters.harness.bench import Bench, PythonCalls
from onnx_light.measure.journal import Entry, Journal
from onnx_light.measure.timing import Budget, Timer, take_turns
from onnx_light.records.task import Limits


class Steady:
    """A subject whose every iteration takes `seconds`, by its own account."""

    def __init__(self, seconds, log):
        self.seconds, self.log = seconds, log

    def time(self, max_iterations, max_seconds):
        self.log.append(self)
        return [self.seconds] * max(1, min(max_iterations, math.ceil(max_seconds / self.seconds)))


def test_subjects_take_turns_in_rotating_order():
    log = []
    a, b, c = (Steady(0.001, log) for _ in range(3))
    assert [len(samples) for samples in take_turns([a, b, c], 25, 1.0)] == [25, 25, 25]
    assert log[:9] == [a, b, c, b, c, a, c, a, b]


def test_all_subjects_stop_when_one_has_used_its_time():
    slow, quick = take_turns([Steady(0.25, []), Steady(0.001, [])], 10, 1.0)
    assert len(slow) == len(quick) == 4


def test_a_python_iteration_covers_every_data_set_and_keeps_the_last_outputs():
    calls = []

    def run(feeds):
        calls.append(feeds["x"])
        return [len(calls)]

    subject = PythonCalls(run, [{"x": 1}, {"x": 2}])
    assert len(subject.time(3, 60.0)) == 3
    assert calls == [1, 2] * 3 and subject.outputs() == [[7], [6]]
    assert len(subject.time(3, 0.0)) == 1


@pytest.mark.parametrize(("fit", "expected"), [(True, 0.0), (False, 1.0)])
def test_the_timeout_shortens_a_phase_only_when_the_user_set_no_limit(fit, expected):
    limits = Limits(repeat=9, warmup=1, max_repeat_time=1.0, timeout=2.0, fit_timeout=fit)
    budget = Budget.within(limits, started=time.monotonic() - 1.9, materialization_seconds=0.1)
    assert budget.phase_seconds(1.0) == expected


def test_the_journal_ignores_an_entry_that_was_cut_short():
    with closing(Journal()) as journal:
        assert journal.last() is None
        journal.write(Entry("setup", []))
        journal.write(Entry("done", [], model=b"x" * 100_000))
        assert journal.last().model == b"x" * 100_000
        os.truncate(journal.descriptor, os.fstat(journal.descriptor).st_size - 1)
        assert journal.last().phase == "setup"


def counting_timer(warmup, seconds=60.0):
    """A timer, and the log of its runtime's calls."""
    calls = []
    session = SimpleNamespace(run=lambda feeds: calls.append("run"))
    bench = Bench(SimpleNamespace(open=lambda *_: session), "model.onnx", 1, {}, {})
    bench.bind([{}], True)
    limits = Limits(repeat=3, warmup=warmup, max_repeat_time=seconds, timeout=99, fit_timeout=False)
    return Timer([bench], Budget.within(limits, 0, 0), cold=False), calls


@pytest.mark.parametrize(("warmup", "early"), [(0, 0), (1, 1), (2, 1), (5, 4)])
def test_the_last_of_several_warm_up_iterations_runs_right_before_the_timed_ones(warmup, early):
    timer, calls = counting_timer(warmup)
    timer.warm_up()
    assert len(calls) == early
    (samples,) = timer.measure()
    assert len(samples) == 3 and len(calls) == warmup + 3
    assert timer.iterations_behind(samples) == len(calls) - early
    assert bool(timer.warmup_seconds) == bool(warmup)


def test_a_warm_up_that_ran_out_of_time_gets_no_further_iteration():
    timer, calls = counting_timer(5, seconds=1e-12)
    timer.warm_up()
    assert list(map(len, timer.measure())) == [1] and len(calls) == 2
