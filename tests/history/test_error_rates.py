"""How often `history` cries wolf, and how often it finds what is there."""

import numpy as np
import pytest

from onnx_light.history.shifts import Stretch, find_shifts
from support.nights import STEADY_CASES, simulate


@pytest.fixture
def rng():
    return np.random.default_rng(16)


def shifts(times):
    return find_shifts([[Stretch(np.arange(len(values)), values) for values in times]])[0]


@pytest.mark.parametrize("cases, nights, histories", [(200, 60, 20), (5, 60, 40), (1, 12, 100)])
def test_at_most_1_history_in_20_has_a_false_change(cases, nights, histories, rng):
    alarms = sum(any(shifts(simulate(rng, cases, nights))) for _ in range(histories))
    assert alarms <= histories / 20


def test_a_10_percent_step_at_2_percent_noise_is_placed_within_a_run_95_times_in_100(rng):
    placed, covered = [], []
    for _ in range(5):
        times, nights = simulate(rng), rng.integers(8, 53, STEADY_CASES)
        for case, night in enumerate(nights):
            times[case, night:] += np.log(1.1)
        for night, found in zip(nights, shifts(times), strict=False):
            placed.append([abs(s.move.start - night) <= 1 for s in found] == [True])
            covered += [s.size.low < np.log(1.1) < s.size.high for s in found]
    assert np.mean(placed) >= 0.95
    assert np.mean(covered) >= 0.9


def test_one_or_two_slow_nights_are_no_step_wherever_they_fall(rng):
    times = simulate(rng, 60, outliers=0)
    for night in range(60):
        times[night, night : night + 1 + night % 2] += np.log(3)
    times[:, 30] += np.log(2)
    assert not any(shifts(times))


def test_a_creep_of_20_percent_is_one_change_of_its_whole_size(rng):
    times = simulate(rng)
    times[:STEADY_CASES] += np.linspace(0, np.log(1.2), 60)
    found = shifts(times)
    creeps = [shift for [shift] in found[:STEADY_CASES]]
    assert all(shift.move.end - shift.move.start > 30 for shift in creeps)
    assert np.exp([shift.size.value for shift in creeps]) == pytest.approx(1.2, abs=0.05)
    assert not any(found[STEADY_CASES:])


@pytest.mark.parametrize("moved, shared", [(80, False), (200, True)])
def test_a_step_is_the_machines_only_if_nearly_all_cases_take_it(moved, shared, rng):
    times = simulate(rng)
    times[:moved, 30:] += np.log(1.25)
    found = shifts(times)
    assert [[s.shared for s in own] for own in found[:moved]].count([shared]) >= 0.95 * moved
    assert not any(found[moved:])
