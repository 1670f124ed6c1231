"""The gate's further rounds, on a simulated machine as noisy as a shared VM."""

import random

from onnx_light.analysis.regression import compare_builds, paired_rounds
from onnx_light.records.run import RunOptions, RunPlan, Target
from onnx_light.records.task import NATIVE, OTHER_BUILD, CaseRef, Limits, Measurement, Runtime
from onnx_light.sweep.recheck import recheck_suspects
from support import sample_reports as samples

CASES = [f"case_{number}" for number in range(30)]
PLAN = RunPlan(
    run_id="run",
    started_at="",
    options=RunOptions(
        rounds=5, fail_on_regression=5, against=(Runtime(label=OTHER_BUILD, name=NATIVE),)
    ),
    cases=tuple(CaseRef(name=name, source="builtin") for name in CASES),
    targets=(
        Target(
            cpu=samples.cpu(),
            limits=Limits(repeat=1, warmup=0, max_repeat_time=1, timeout=1, fit_timeout=True),
        ),
    ),
)
TRIALS = 40


class Run:
    """A collector whose processes differ by 3 to 10%, and of which one in eight is disturbed."""

    plan = PLAN

    def __init__(self, seed, slowdowns, noise=(0.03, 0.1), disturbed=0.125):
        self.random, self.slowdowns, self.disturbed = random.Random(seed), slowdowns, disturbed
        self.noise = {name: self.random.uniform(*noise) for name in CASES}
        self.stored = {}
        self.rows = [
            samples.row(name, times, samples=1, runtime=side, total_seconds=0.25)
            for name in CASES
            for side in PLAN.runtimes
            for times in [[self.time(name, side) for _ in range(5)]]
        ]

    def time(self, name, side):
        delay = self.random.uniform(1.1, 1.8) if self.random.random() < self.disturbed else 1
        slowdown = self.slowdowns.get(name, 1) if side == NATIVE else 1
        return delay * slowdown * self.random.lognormvariate(-7, self.noise[name])

    def report(self):
        return samples.report(self.rows)

    def measurements(self, stage):
        return self.stored

    def measure(self, tasks, total, label):
        cells = [trial.cell for task in tasks[samples.cpu().id] for trial in task.trials]
        assert len(cells) == 2 * total
        for cell in (cell for cell in cells if cell not in self.stored):
            time = self.time(cell.case, cell.runtime)
            self.stored[cell] = Measurement(cell=cell, status="completed", iteration_seconds=[time])

    def regressions(self):
        recheck_suspects(self)
        comparison = compare_builds(self.report(), 5, paired_rounds(self.stored))
        return [case.name for case in comparison.cases if case.regression]


def test_15_percent_in_one_of_30_noisy_cases_is_caught_9_times_in_10():
    caught = [Run(seed, {"case_0": 1.15}).regressions() == ["case_0"] for seed in range(TRIALS)]
    assert sum(caught) >= 0.9 * TRIALS


def test_looking_again_and_again_raises_no_false_alarm():
    alarms = [bool(Run(seed, dict.fromkeys(CASES, 1.03)).regressions()) for seed in range(TRIALS)]
    assert sum(alarms) <= 0.05 * TRIALS


def test_a_quiet_machine_needs_no_further_rounds():
    for slowdowns, expected in (({}, []), ({"case_0": 1.5}, ["case_0"])):
        run = Run(0, slowdowns, noise=(0.005, 0.01), disturbed=0)
        assert (run.regressions(), run.stored) == (expected, {})


def test_further_rounds_take_at_most_three_times_the_planned_ones():
    run = Run(0, {}, noise=(0.5, 0.6))
    run.regressions()
    assert 300 < len(run.stored) <= 3 * 300


def test_a_resumed_run_measures_nothing_twice():
    run = Run(1, {"case_0": 1.1})
    first, stored = run.regressions(), dict(run.stored)
    assert (run.regressions(), run.stored) == (first, stored)
