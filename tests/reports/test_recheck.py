"""The gate's further rounds, on simulated machines."""

import random

import pytest

from onnx_light.analysis.regression import compare_runtimes
from onnx_light.records.run import RunOptions, RunPlan, Target
from onnx_light.records.task import CaseRef, Limits, Measurement, Runtime
from onnx_light.reports.text import render_text
from onnx_light.sweep.recheck import recheck_suspects
from support import sample_reports as samples

CASES = [f"case_{number}" for number in range(10)]
NEW, OLD, THIRD = (Runtime(label=label, name="onnxruntime") for label in ("new", "old", "third"))
LIMITS = Limits(repeat=1, warmup=0, max_repeat_time=1, timeout=1, fit_timeout=True)
TRIALS = 20


class Run:
    """A collector. By default its processes differ by 2 to 6%, and one in twenty is disturbed."""

    def __init__(self, seed, slowdowns, noise=(0.02, 0.06), disturbed=0.05, threshold=5):
        rounds = 5
        self.random, self.slowdowns, self.disturbed = random.Random(seed), slowdowns, disturbed
        self.noise = {name: self.random.uniform(*noise) for name in CASES}
        self.plan = RunPlan(
            run_id="run",
            started_at="",
            options=RunOptions(
                rounds=rounds, fail_on_regression=threshold, runtime=NEW, against=(OLD, THIRD)
            ),
            cases=tuple(CaseRef(name=name, source="builtin") for name in CASES),
            targets=(Target(cpu=samples.cpu(), limits=LIMITS),),
        )
        self.stored, self.failures = {}, {}
        fields = {"samples": 1, "total_seconds": 0.1 * rounds, "timeout_seconds": 2}
        self.rows = [
            samples.row(
                name, [self.time(name, side) for _ in range(rounds)], runtime=side, **fields
            )
            for name in CASES
            for side in ("new", "old", "third")
        ]

    def time(self, name, side):
        delay = self.random.uniform(1.1, 1.8) if self.random.random() < self.disturbed else 1
        slowdown = self.slowdowns.get(name, 1) if side == "new" else 1
        return delay * slowdown * self.random.lognormvariate(-7, self.noise[name])

    def report(self):
        return samples.report(self.rows)

    def measurements(self, stage):
        return self.stored

    def measure(self, tasks, total, label):
        cells = [trial.cell for task in tasks[samples.cpu().id] for trial in task.trials]
        assert len(cells) == 2 * total
        for cell in (cell for cell in cells if cell not in self.stored):
            status = self.failures.get((cell.runtime, cell.round), "completed")
            time = self.time(cell.case, cell.runtime)
            self.stored[cell] = Measurement(cell=cell, status=status, iteration_seconds=[time])

    def gate(self):
        recheck_suspects(self)
        threshold = self.plan.options.fail_on_regression
        return compare_runtimes(self.report(), "new", "old", threshold, self.stored)


def named(comparison, **fields):
    cases = comparison.cases
    return [c.name for c in cases if all(getattr(c, n) == value for n, value in fields.items())]


@pytest.mark.parametrize(
    "threshold, ratio, verdict",
    [(5, 1.05, "slower"), (20, 1.05, "slower"), (5, 1 / 1.05, "faster")],
)
def test_5_percent_at_2_percent_noise_is_found_9_times_in_10(threshold, ratio, verdict):
    runs = (Run(seed, {"case_0": ratio}, (0.02, 0.02), 0, threshold) for seed in range(TRIALS))
    assert sum(named(run.gate(), verdict=verdict) == ["case_0"] for run in runs) >= 0.9 * TRIALS


def test_a_shared_machine_passes_one_build_and_fails_15_percent_9_times_in_10():
    codes = [Run(seed, {}).gate().exit_code for seed in range(TRIALS)]
    assert (codes.count(0) >= 0.9 * TRIALS, codes.count(1)) == (True, 0)
    gates = (Run(seed, {"case_0": 1.15}).gate() for seed in range(TRIALS))
    assert sum(named(gate, regression=True) == ["case_0"] for gate in gates) >= 0.9 * TRIALS


def test_a_quiet_machine_measures_again_only_what_looks_changed():
    run = Run(0, {}, noise=(0.002, 0.004), disturbed=0)
    assert (run.gate().exit_code, run.stored) == (0, {})
    run = Run(0, {"case_0": 1.5}, noise=(0.002, 0.004), disturbed=0)
    assert named(run.gate(), regression=True, rounds=11) == ["case_0"]
    assert {cell.case for cell in run.stored} == {"case_0"}


def test_a_lenient_gate_does_not_chase_noise():
    runs = [Run(seed, {}, noise=(0.1, 0.1), threshold=200) for seed in range(5)]
    assert [run.gate().exit_code for run in runs] == [0] * 5
    assert sum(len(run.stored) for run in runs) < 5 * 100


def test_bad_luck_in_all_planned_rounds_is_no_regression():
    run = Run(0, {"case_0": 1.3}, noise=(0.002, 0.004), disturbed=0)
    run.slowdowns = {}
    assert run.gate().exit_code == 0


def test_hopeless_noise_ends_undecided_within_twenty_times_the_planned_rounds():
    run = Run(0, {}, noise=(0.5, 0.6))
    assert run.gate().exit_code == 5
    assert 100 < len(run.stored) <= 20 * 100


@pytest.mark.parametrize(
    "side, status, code", [("new", "mismatch", 1), ("old", "crashed", 5), ("new", "timeout", 0)]
)
def test_a_failure_in_a_further_round_counts(side, status, code):
    run = Run(0, {"case_0": 0.5}, noise=(0.002, 0.004), disturbed=0)
    run.failures[side, 3] = status
    assert run.gate().exit_code == code


def test_a_resumed_run_measures_nothing_twice():
    run = Run(1, {"case_0": 1.1})
    first, stored = run.gate(), dict(run.stored)
    assert (run.gate(), run.stored) == (first, stored)


def test_the_gates_table_says_when_its_times_come_from_more_rounds_than_the_rows():
    run = Run(0, {"case_0": 1.5})
    planned = compare_runtimes(run.report(), "new", "old", 5)
    rechecked = run.gate()
    rechecked.cases = [case for case in rechecked.cases if case.name == "case_0"]
    texts = [render_text(comparison) for comparison in (planned, rechecked)]
    assert ["range  rounds" in text for text in texts] == [False, True]
