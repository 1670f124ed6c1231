"""How much each of many cases changed, from a few rounds of each. All sums are in logarithms.

Five rounds are too few for a rank test once it is corrected for thirty cases, and too few to know
a case's noise. So each case's variance is steadied with that of the others (empirical Bayes), a
disturbed round is pulled in before it is counted, and the interval is Student's.
"""

from collections.abc import Sequence
from math import exp, hypot, log, pi, sqrt
from statistics import fmean, median, variance
from typing import NamedTuple, TypeAlias

from onnx_light.analysis.student import student_quantile
from onnx_light.records.report import Interval

__all__ = ["Estimate", "Rounds", "paired_estimates", "separate_estimates"]

# Each round's median time on side A, and on side B; two rounds or more of each.
Rounds: TypeAlias = tuple[Sequence[float], Sequence[float]]

_MAD_TO_DEVIATION = 1.4826
# A round further than this many deviations from its case's centre counts as only that far.
_OUTLIER_DEVIATIONS = 1.5
# Equal readings of a coarse clock do not prove that there is no noise.
_LEAST_DEVIATION = 0.002
_MOST_BORROWED_DEGREES = 30
# With this many rounds, most of one side's being disturbed is no longer a risk.
_ROUNDS_BEYOND_BAD_LUCK = 12
# Fewer cases than this do not tell what is usual among them.
_CROWD = 8
# Separate runs differ by at least this deviation, however steady each one looks from within.
_LEAST_DRIFT = 0.015
# The machine's pace is one risk for all cases, so it needs no allowance for their number: about
# two deviations, where the interval spans over three.
_SHARED_WEIGHT = 0.6
# Cases that scatter more than this have really changed.
_MOST_SCATTER = 0.05


class Estimate(NamedTuple):
    """The logarithm of B's time ÷ A's."""

    centre: float
    error: float
    degrees: int
    # The same from each side's quickest round. Disturbances only ever add time, so a real change
    # shows here too, whereas a run of bad luck on one side does not.
    undisturbed: float

    def interval(self, tail: float) -> Interval:
        """Of the ratio itself. Each end is wrong with probability `tail` at most."""
        margin = student_quantile(tail, self.degrees) * self.error
        return (
            exp(min(self.centre - margin, self.undisturbed)),
            exp(max(self.centre + margin, self.undisturbed)),
        )


class _Spread(NamedTuple):
    variance: float
    degrees: int


def _logs(times: Sequence[float]) -> list[float]:
    return [log(time) for time in times]


def _robust_deviation(values: Sequence[float]) -> float:
    centre = median(values)
    return _MAD_TO_DEVIATION * median(abs(value - centre) for value in values)


def _tamed(samples: Sequence[Sequence[float]]) -> list[list[float]]:
    """Each sample, with a scale between its own and the usual one: its own as it grows."""
    # The median deviation of n values falls short by about this factor.
    scales = [
        max(_robust_deviation(sample) * len(sample) / (len(sample) - 0.8), _LEAST_DEVIATION)
        for sample in samples
    ]
    usual = median(scales)
    return [
        _huber_values(sample, usual * (scale / usual) ** (len(sample) / (len(sample) + 4)))
        for sample, scale in zip(samples, scales, strict=True)
    ]


def _huber_values(sample: Sequence[float], scale: float) -> list[float]:
    """Values whose mean is Huber's estimate of the centre, and whose variance gives its error."""
    centre, reach = median(sample), _OUTLIER_DEVIATIONS * scale
    for _ in range(5):
        pulls = [min(max(value - centre, -reach), reach) for value in sample]
        centre += fmean(pulls)
    share_inside = max(sum(abs(pull) < reach for pull in pulls) / len(pulls), 0.5)
    mean = fmean(pulls)
    return [centre + (pull - mean) / share_inside for pull in pulls]


def _spread(*samples: Sequence[float]) -> _Spread:
    """The variance of one round, pooled over the samples."""
    degrees = sum(len(sample) - 1 for sample in samples)
    squares = 0.0
    for sample in samples:
        mean = fmean(sample)
        squares += sum((value - mean) ** 2 for value in sample)
    return _Spread(max(squares / degrees, _LEAST_DEVIATION**2), degrees)


def _log_bias(degrees: float) -> float:
    """How far, on average, the logarithm of a sample variance lies below the true one."""
    return 1 / degrees + 1 / (3 * degrees**2)


def _steadied(spreads: Sequence[_Spread]) -> list[_Spread]:
    """Draw each variance towards the usual one: the more alike the cases are, the further."""
    if len(spreads) < 2:
        return list(spreads)
    logs = [log(spread.variance) + _log_bias(spread.degrees) for spread in spreads]
    by_chance = fmean(2 / max(spread.degrees - 0.9, 0.4) for spread in spreads)
    unlike = max(variance(logs) - by_chance, 2 / _MOST_BORROWED_DEGREES)
    borrowed = min(round(1 + 2 / unlike), _MOST_BORROWED_DEGREES, len(spreads) - 1)
    usual = exp(fmean(logs) - _log_bias(borrowed))
    return [
        _Spread((own * degrees + usual * borrowed) / (degrees + borrowed), degrees + borrowed)
        for own, degrees in spreads
    ]


def _undisturbed(case: Rounds, centre: float) -> float:
    a, b = case
    return log(min(b) / min(a)) if min(len(a), len(b)) < _ROUNDS_BEYOND_BAD_LUCK else centre


def paired_estimates(cases: Sequence[Rounds]) -> list[Estimate]:
    """Round i of A and of B ran back to back, so their ratio is free of the machine's drift."""
    ratios = _tamed([[log(b / a) for a, b in zip(*case, strict=True)] for case in cases])
    spreads = _steadied([_spread(sample) for sample in ratios])
    estimates = []
    for case, sample, (of_round, degrees) in zip(cases, ratios, spreads, strict=True):
        centre, error = fmean(sample), sqrt(of_round / len(sample))
        estimates.append(Estimate(centre, error, degrees, _undisturbed(case, centre)))
    return estimates


def _wander(side: Sequence[Sequence[float]]) -> float:
    """How much the whole machine's pace varied from round to round within one run."""
    if len(side) < _CROWD:
        return 0.0
    offsets = [[value - median(sample) for value in sample] for sample in side]
    paces = [median(of_round) for of_round in zip(*offsets, strict=False)]
    return sqrt(variance(paces))


def _scatter(centres: Sequence[float], errors: Sequence[float]) -> float:
    """How much more the cases' ratios differ from each other than their rounds explain."""
    if len(centres) < _CROWD:
        return 0.0
    unexplained = _robust_deviation(centres) ** 2 - median(errors) ** 2
    return min(sqrt(max(unexplained, 0.0)), _MOST_SCATTER)


def separate_estimates(cases: Sequence[Rounds]) -> list[Estimate]:
    """Two runs at different times. Their drift does not average out, so it is added whole."""
    sides = [_tamed([_logs(case[side]) for case in cases]) for side in (0, 1)]
    samples = list(zip(*sides, strict=True))
    spreads = _steadied([_spread(a, b) for a, b in samples])
    centres = [log(median(b) / median(a)) for a, b in cases]
    # A median varies π/2 times as much as a mean.
    errors = [
        sqrt(spread.variance * (1 / len(a) + 1 / len(b)) * pi / 2)
        for (a, b), spread in zip(samples, spreads, strict=True)
    ]
    wander = _SHARED_WEIGHT * hypot(*map(_wander, sides))
    drift = hypot(_LEAST_DRIFT, _scatter(centres, errors), wander)
    estimates = []
    for case, centre, error, spread in zip(cases, centres, errors, spreads, strict=True):
        total = hypot(error, drift)
        # Satterthwaite's rule: the drift is known about as well as a borrowed variance.
        doubt = error**4 / spread.degrees + drift**4 / _MOST_BORROWED_DEGREES
        degrees = round(total**4 / doubt)
        estimates.append(Estimate(centre, total, degrees, _undisturbed(case, centre)))
    return estimates
