"""From paired rounds to `faster`, `slower` or `inconclusive`."""

from collections.abc import Sequence
from math import exp, fsum, log
from statistics import fmean
from typing import NamedTuple

from onnx_light.analysis.criteria import is_speedup, summarize
from onnx_light.analysis.intervals import geometric_median, trimmed_range
from onnx_light.records.report import Interval, Verdict

__all__ = ["LOOKS", "Judgement", "PairedRound", "judge", "round_speedups"]

# The numbers of rounds at which the evidence is looked at, and how many rounds the interval then
# leaves out at each end. All of these intervals hold the true median at once 95 times in 100, so
# stopping at any of them, for any reason, keeps the coverage. Even, so that each order has half.
LOOKS = {8: 0, 14: 2, 22: 5, 32: 9, 48: 15}


class PairedRound(NamedTuple):
    """One latency per case, for each side."""

    baseline: Sequence[float]
    candidate: Sequence[float]

    @property
    def speedups(self) -> list[float]:
        return [old / new for old, new in zip(self.baseline, self.candidate, strict=True)]


class Judgement(NamedTuple):
    speedup: float
    interval: Interval
    verdict: Verdict
    # More rounds are unlikely to change the verdict.
    settled: bool


def judge(speedups: Sequence[float], noise_floor: float) -> Judgement:
    """Judge one speedup per round, at one of the `LOOKS`. The floor is in percent."""
    gain = 1 + noise_floor / 100
    speedup = geometric_median(speedups)
    low, high = interval = trimmed_range(speedups, LOOKS[len(speedups)])
    if low > gain:
        return Judgement(speedup, interval, "faster", settled=True)
    if high < 1 / gain:
        return Judgement(speedup, interval, "slower", settled=True)
    # The second test only saves time: a gain of twice the floor is ruled out, and none is in sight.
    no_gain = high <= gain or (high <= gain**2 and speedup <= gain**0.5)
    return Judgement(speedup, interval, "inconclusive", settled=no_gain and speedup >= 1 / gain)


def round_speedups(criterion: str, rounds: Sequence[PairedRound]) -> list[float]:
    """What each round says that the candidate gains by the criterion."""
    if not is_speedup(criterion):
        return [
            summarize(criterion, baseline) / summarize(criterion, candidate)
            for baseline, candidate in rounds
        ]
    by_round = [paired.speedups for paired in rounds]
    if criterion == "median-speedup":
        return [geometric_median(speedups) for speedups in by_round]
    # The mean and the maximum of noisy ratios exceed 1 even where nothing differs. So they are
    # taken of each case's typical speedup, and a round adds only its deviation from those.
    typical = [geometric_median(of_case) for of_case in zip(*by_round, strict=True)]
    if criterion == "max-speedup":
        best = typical.index(max(typical))
        return [speedups[best] for speedups in by_round]
    return [fmean(typical) * _deviation(speedups, typical) for speedups in by_round]


def _deviation(speedups: Sequence[float], typical: Sequence[float]) -> float:
    """The factor by which a round moves the mean of `typical`, to first order in logarithms."""
    shifts = (usual * log(seen / usual) for seen, usual in zip(speedups, typical, strict=True))
    return exp(fsum(shifts) / fsum(typical))
