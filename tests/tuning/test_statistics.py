import math
import random
from collections import Counter

import pytest

from onnx_light.analysis.criteria import CRITERIA, check_criterion
from onnx_light.analysis.intervals import estimate_ratio
from onnx_light.analysis.verdicts import LOOKS, PairedRound, judge, round_speedups
from onnx_light.errors import UsageError


def test_a_criterion_may_be_spelled_in_any_case_and_a_wrong_one_gets_a_suggestion():
    assert check_criterion(" Median_Speedup ") == "median-speedup"
    with pytest.raises(UsageError, match="Did you mean max-latency"):
        check_criterion("max-latence")


@pytest.mark.parametrize("rounds", [2, 3, 4, 5, 6, 9, 20])
def test_an_interval_holds_the_true_ratio_95_times_in_100(rounds):
    rng = random.Random(rounds)
    hits = 0
    for _ in range(1000):
        ratios = [1.1 * rng.lognormvariate(0, 0.2) for _ in range(rounds)]
        low, high = estimate_ratio(ratios, [1] * rounds).interval
        hits += low <= 1.1 <= high
    assert 0.93 <= hits / 1000 <= 0.985


def test_pairing_removes_drift_that_both_sides_share():
    assert estimate_ratio([2, 4, 8, 16], [1, 2, 4, 8]).interval == pytest.approx((2, 2), rel=0.01)


@pytest.mark.parametrize(("old", "new"), [([], []), ([1], [1]), ([1, 2], [1]), ([1, 2], [1, 0])])
def test_there_is_no_interval_without_two_whole_pairs(old, new):
    ratio = estimate_ratio(old, new)
    assert ratio is None or ratio.interval is None


def test_all_looks_together_miss_the_median_at_most_5_times_in_100():
    # The exact chance of each count of rounds above the median, among runs that never missed.
    alive = Counter({0: 1.0})
    for rounds in range(1, max(LOOKS) + 1):
        following = Counter()
        for above, chance in alive.items():
            for count in (above, above + 1):
                if min(count, rounds - count) > LOOKS.get(rounds, -1):
                    following[count] += chance / 2
        alive = following
    assert 0.95 <= alive.total() < 0.96


@pytest.mark.parametrize(
    ("speedups", "floor", "verdict", "settled"),
    [
        ([1.10] * 8, 2, "faster", True),
        ([1.10] * 8, 15, "inconclusive", True),
        ([1.015] * 8, 2, "inconclusive", True),
        ([1.015] * 8, 0, "faster", True),
        ([0.90] * 8, 2, "slower", True),
        ([1.10] * 7 + [0.9], 2, "inconclusive", False),
        ([1.10] * 12 + [0.9] * 2, 2, "faster", True),
        ([0.90] * 7 + [1.0], 2, "inconclusive", False),
    ],
)
def test_a_verdict_needs_the_whole_interval_beyond_the_floor(speedups, floor, verdict, settled):
    judgement = judge(speedups, floor)
    assert (judgement.verdict, judgement.settled) == (verdict, settled)


def test_without_noise_each_round_gives_the_criterions_own_gain():
    rounds = [PairedRound([4, 6, 20], [1, 6, 10])] * 3
    gains = [round_speedups(criterion, rounds)[0] for criterion in CRITERIA]
    assert gains == pytest.approx([30 / 17, 30 / 17, 1, 2, 7 / 3, 2, 4])


def test_heavy_noise_does_not_pass_for_a_gain_in_the_average_speedup():
    rng = random.Random(1)
    rounds = [
        PairedRound(*([rng.lognormvariate(0, 0.3) for _ in range(40)] for _ in range(2)))
        for _ in range(48)
    ]
    plain_means = [math.fsum(paired.speedups) / 40 for paired in rounds]
    assert judge(plain_means, 2).verdict == "faster"
    assert judge(round_speedups("average-speedup", rounds), 2).verdict == "inconclusive"
