"""The gate's error rates, on simulated machines whose truth is known."""

import math
import random

import pytest

from onnx_light.analysis.regression import Source, compare_builds, compare_runs
from onnx_light.analysis.student import student_quantile
from onnx_light.records.report import Row
from support.sample_reports import cpu, report

TRIALS = 100


class Machine:
    """A shared VM: its pace drifts, cases are unequally noisy, and some processes are disturbed."""

    def __init__(self, seed, *, cases=30, noise=0.015, drift=0.04, disturbed=0.03):
        self.random = random.Random(seed)
        self.noises = [noise * self.random.lognormvariate(0, 0.4) for _ in range(cases)]
        self.sensitivities = [self.random.uniform(0.5, 1.5) for _ in range(cases)]
        self.drift, self.disturbed = drift, disturbed
        self.pace = self.random.gauss(0, drift)

    def wait(self):
        self.pace = 0.7 * self.pace + self.random.gauss(0, self.drift * math.sqrt(1 - 0.7**2))

    def time(self, case):
        delay = self.random.uniform(1.1, 2) if self.random.random() < self.disturbed else 1
        centre = self.pace * self.sensitivities[case]
        return 1e-3 * (case + 1) * delay * self.random.lognormvariate(centre, self.noises[case])

    def run(self, slowdowns=None, *, runtimes=("native",), rounds=5):
        times = {(case, runtime): [] for case in range(len(self.noises)) for runtime in runtimes}
        for _ in range(rounds):
            self.wait()
            for (case, runtime), of_cell in times.items():
                slowdown = (slowdowns or {}).get(case, 1) if runtime == "native" else 1
                of_cell.append(self.time(case) * slowdown)
        rows = [
            Row(
                name=f"case_{case}",
                runtime=runtime,
                status="completed",
                cpu_id=cpu().id,
                round_seconds=of_cell,
                median_seconds=sorted(of_cell)[rounds // 2],
            )
            for (case, runtime), of_cell in times.items()
        ]
        return report(rows)

    def separately(self, slowdowns=None):
        return compare_runs(Source(self.run(), "A"), Source(self.run(slowdowns), "B"), 5)

    def paired(self, slowdowns=None, rounds=5):
        both = self.run(slowdowns, runtimes=("native", "other-build"), rounds=rounds)
        return compare_builds(both, 5)


def share(event, **machine):
    return sum(event(Machine(seed, **machine)) for seed in range(TRIALS)) / TRIALS


def caught_alone(comparison):
    return [case.name for case in comparison.cases if case.regression] == ["case_0"]


@pytest.mark.parametrize("noise, drift", [(0.015, 0.04), (0.005, 0.08), (0.08, 0.02)])
def test_two_runs_of_one_build_pass_19_times_in_20(noise, drift):
    assert share(lambda m: m.separately().exit_code == 0, noise=noise, drift=drift) >= 0.95


@pytest.mark.parametrize("noise", [0.015, 0.08])
def test_paired_rounds_of_one_build_pass_19_times_in_20(noise):
    assert share(lambda m: m.paired().exit_code == 0, noise=noise, drift=0.1) >= 0.95


def test_five_paired_rounds_catch_15_percent_in_one_of_30_cases_9_times_in_10():
    assert share(lambda m: caught_alone(m.paired({0: 1.15})), drift=0.1) >= 0.9


def test_more_rounds_make_up_for_a_noisier_machine():
    assert share(lambda m: caught_alone(m.paired({0: 1.15}, rounds=15)), noise=0.03) >= 0.9


def test_slowdowns_within_the_threshold_pass_even_in_every_case():
    assert share(lambda m: m.paired(dict.fromkeys(range(30), 1.04)).exit_code == 0) >= 0.95


def test_separate_runs_catch_a_large_slowdown_in_one_case_or_in_all():
    assert share(lambda m: caught_alone(m.separately({0: 1.6}))) >= 0.9
    assert share(lambda m: m.separately(dict.fromkeys(range(30), 1.4)).exit_code == 1) >= 0.9


@pytest.mark.parametrize("cases", [1, 3, 30])
def test_all_intervals_hold_the_true_ratio_together(cases):
    def all_hold(machine):
        changes = machine.paired(dict.fromkeys(range(cases), 1.2)).cases
        return all(case.interval[0] < 1.2 < case.interval[1] for case in changes)

    assert share(all_hold, cases=cases) >= 0.9


@pytest.mark.parametrize(
    "tail, degrees, tabulated",
    [
        (0.025, 1, 12.706),
        (0.025, 2, 4.303),
        (0.025, 5, 2.571),
        (0.005, 10, 3.169),
        (0.0005, 30, 3.646),
    ],
)
def test_student_quantiles_match_the_tables(tail, degrees, tabulated):
    assert student_quantile(tail, degrees) == pytest.approx(tabulated, abs=1e-3)
