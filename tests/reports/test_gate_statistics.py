"""The error rates of `compare` and the gate, on simulated machines whose truth is known."""

import numpy as np
import pytest

from onnx_light.analysis.changes import LOOKS, machine_drift, weigh
from onnx_light.analysis.intervals import estimate_ratio
from onnx_light.analysis.student import student_quantile
from support.noise import MIXES, Noise

TRIALS = 1000
ALL_LOOKS = [5, *(5 + further for further in LOOKS)]


@pytest.fixture
def rng():
    return np.random.default_rng(12)


def separately(a, b):
    drift = machine_drift(np.median(b, axis=-1) - np.median(a, axis=-1))
    return weigh(a, b, cases=a.shape[1], drift=drift[:, None])


def at_every_look(a, b, cases):
    return [weigh(a[..., :n], b[..., :n], cases=cases, looks=len(ALL_LOOKS)) for n in ALL_LOOKS]


def share_with_a_verdict(*looks):
    return np.any([look.slower | look.faster for look in looks], axis=(0, 2)).mean()


@pytest.mark.parametrize("mix", MIXES)
def test_paired_rounds_of_one_build_get_a_verdict_at_most_once_in_100(mix, rng):
    for rounds in (3, 5, 12):
        a, b = MIXES[mix].paired_run(rng, TRIALS, rounds)
        assert share_with_a_verdict(weigh(a, b, cases=a.shape[1])) <= 0.01


@pytest.mark.parametrize("mix", MIXES)
def test_two_runs_of_one_build_get_a_verdict_at_most_once_in_100(mix, rng):
    for rounds in ((3, 3), (5, 5), (20, 5)):
        a, b = (MIXES[mix].run(rng, TRIALS, count) for count in rounds)
        assert share_with_a_verdict(separately(a, b)) <= 0.01


@pytest.mark.parametrize("cases", [1, 30])
def test_a_long_quiet_run_lends_no_certainty_to_a_short_noisy_one(cases, rng):
    a = Noise((0.01,) * cases).run(rng, 4 * TRIALS, 20)
    b = Noise((0.08,) * cases).run(rng, 4 * TRIALS, 5)
    assert share_with_a_verdict(separately(a, b)) <= 0.01


@pytest.mark.parametrize("heavy_tails", [False, True])
def test_all_looks_together_stay_within_both_risks(heavy_tails, rng):
    a, b = Noise((0.3,), heavy_tails, wander=0.05).paired_run(rng, 3 * TRIALS, ALL_LOOKS[-1])
    assert share_with_a_verdict(*at_every_look(a, b, 1)) <= 0.01
    # Right at the threshold, where both a pass and a regression are wrong.
    looks = at_every_look(a, b + np.log(1.05), 1)
    assert np.any([look.beyond(5) for look in looks], axis=0).mean() <= 0.01
    assert np.any([look.within(5) for look in looks], axis=0).mean() <= 0.025


def test_a_slowdown_hidden_by_a_quicker_machine_does_not_pass(rng):
    noise = Noise((0.005,) * 30, drift=0.02)
    a, b = noise.run(rng, TRIALS, 5), noise.run(rng, TRIALS, 5)
    b[:, -1] += np.log(1.06)
    assert separately(a, b).within(5)[:, -1].mean() <= 0.025


def test_two_quiet_runs_pass_and_show_a_slowdown_in_one_case_or_in_all(rng):
    a, b = (Noise((0.01,) * 30).run(rng, TRIALS, 5) for _ in "ab")
    assert separately(a, b).within(5).all(axis=1).mean() >= 0.95
    assert separately(a, b + np.log(1.3)).beyond(5).mean() >= 0.95
    b[:, 0] += np.log(1.15)
    assert separately(a, b).beyond(5)[:, 0].mean() >= 0.9


def test_one_disturbed_round_in_five_neither_hides_a_doubling_nor_blocks_a_pass(rng):
    a, b = (Noise((0.01,) * 10).run(rng, TRIALS, 5) for _ in "ab")
    b[..., 2] += np.log(1.8)
    assert separately(a, b).within(10).mean() >= 0.95
    assert separately(a, b + np.log(2)).beyond(5).mean() >= 0.95


def test_the_ratio_is_that_of_the_latencies_unless_the_pairs_contradict_it():
    assert estimate_ratio([2, 4, 9], [1, 3, 4]).value == pytest.approx(4 / 3)
    assert estimate_ratio([3], [2]) == (1.5, None)
    assert estimate_ratio([3, 0], [2, 2]) is None
    # The machine halved its pace in the middle of the fifth pair.
    ratio = estimate_ratio([1] * 4 + [2] * 5, [1] * 5 + [2] * 4)
    assert (ratio.value, ratio.interval) == (1, pytest.approx((1, 1), abs=0.01))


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
