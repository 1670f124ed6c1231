"""The one estimator of a ratio of times, and of its interval.

An observation is a round: a whole process, never one iteration. A case's noise is judged from its
own rounds alone, and each side's from its own. The arrays hold logarithms, with the rounds on the
last axis.
"""

from collections.abc import Sequence
from functools import lru_cache
from math import comb, exp, log, sqrt
from statistics import median
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from onnx_light.analysis.student import student_quantile
from onnx_light.records.report import Interval

__all__ = [
    "TAIL",
    "Bounds",
    "Logs",
    "Ratio",
    "estimate_ratio",
    "geometric_median",
    "log_bounds",
    "mean_ratio",
    "rank_bounds",
    "trimmed_range",
]

Logs: TypeAlias = NDArray[np.float64]
Bounds: TypeAlias = tuple[Logs, Logs]

# Each end of a 95% interval.
TAIL = 0.025
# Equal readings of a coarse clock do not prove that there is no noise.
_LEAST_DEVIATION = 0.002


class Ratio(NamedTuple):
    value: float
    # None from a single round, which says nothing about its noise.
    interval: Interval | None


class _Mean(NamedTuple):
    centre: Logs
    variance: Logs
    degrees: int


def estimate_ratio(
    numerators: Sequence[float], denominators: Sequence[float], *, paired: bool = True
) -> Ratio | None:
    """From each side's rounds; `paired` if those of one number ran back to back.

    None without a positive time for every round.
    """
    if not (numerators and denominators) or min(*numerators, *denominators) <= 0:
        return None
    value = median(numerators) / median(denominators)
    if min(len(numerators), len(denominators)) < 2:
        return Ratio(value, None)
    paired = paired and len(numerators) == len(denominators)
    top, bottom = np.log(numerators), np.log(denominators)
    low, high = map(exp, log_bounds(top, bottom, TAIL, paired=paired))
    if paired and not low <= value <= high:
        # The machine changed pace, and the two medians come from unlike moments.
        value = exp(np.median(top - bottom))
    return Ratio(value, (min(low, value), max(high, value)))


def mean_ratio(pairs: Sequence[tuple[Sequence[float], Sequence[float]]]) -> Ratio | None:
    """The geometric mean of several cases' ratios, from each one's paired rounds."""
    ratios = [ratio.value for pair in pairs if (ratio := estimate_ratio(*pair))]
    if len(ratios) < len(pairs) or len({len(side) for pair in pairs for side in pair}) != 1:
        return None
    value = exp(np.log(ratios).mean())
    by_round = estimate_ratio(*np.exp(np.log(pairs).mean(axis=0)).tolist())
    if not (by_round and by_round.interval):
        return Ratio(value, None)
    return Ratio(value, (min(by_round.interval[0], value), max(by_round.interval[1], value)))


def log_bounds(top: Logs, bottom: Logs, tail: float, *, paired: bool) -> Bounds:
    """Student's interval of top − bottom, each end of which is wrong with probability `tail`.

    Few rounds say most when all count, and disturbed ones when only their middle half does. Both
    intervals are made at half the risk, so that the narrower may be taken.
    """
    samples = [np.sort(top - bottom)] if paired else [np.sort(top), np.sort(-bottom)]
    if max(sample.shape[-1] for sample in samples) < 4:
        centre, margin = _interval(samples, 0, tail)
    else:
        whole, middle = _interval(samples, 0, tail / 2), _interval(samples, 0.25, tail / 2)
        centre, margin = np.where(middle[1] < whole[1], middle, whole)
    return centre - margin, centre + margin


def rank_bounds(top: Logs, bottom: Logs, tail: float, *, paired: bool) -> Bounds:
    """The sign test's interval, which assumes no distribution; of too few rounds, their range."""
    if paired:
        return _median_bounds(top - bottom, tail)
    # To mislead, both sides must.
    (top_low, top_high), (low, high) = (_median_bounds(side, sqrt(tail)) for side in (top, bottom))
    return top_low - high, top_high - low


def trimmed_range(values: Sequence[float], trim: int) -> Interval:
    """The range that is left without the `trim` smallest and the `trim` largest values."""
    ordered = sorted(values)
    return ordered[trim], ordered[-1 - trim]


def geometric_median(ratios: Sequence[float]) -> float:
    """A median that treats a ratio and its inverse alike."""
    return exp(median(log(ratio) for ratio in ratios))


def _trimmed_mean(ordered: Logs, share: float) -> _Mean:
    """Without `share` of the values at each end. Its variance is Yuen's."""
    count = ordered.shape[-1]
    trim = int(count * share)
    kept, size = ordered[..., trim : count - trim], count - 2 * trim
    squares = count * np.clip(ordered, kept[..., :1], kept[..., -1:]).var(axis=-1)
    variance = np.maximum(squares / (size - 1), _LEAST_DEVIATION**2) / size
    return _Mean(kept.mean(axis=-1), variance, size - 1)


def _interval(samples: Sequence[Logs], share: float, tail: float) -> tuple[Logs, Logs]:
    """The centre and the margin of the sum of the samples' means."""
    means = [_trimmed_mean(sample, share) for sample in samples]
    variance = np.sum([mean.variance for mean in means], axis=0)
    welch = variance**2 / sum(mean.variance**2 / mean.degrees for mean in means)
    # A short side that happens to look steady must not borrow a long side's certainty.
    most = len(means) * min(mean.degrees for mean in means)
    degrees = np.minimum(welch + 1e-9, most).astype(int)
    quantiles = np.zeros(most + 1)
    for value in set(degrees.ravel().tolist()):
        quantiles[value] = student_quantile(tail, value)
    return np.sum([mean.centre for mean in means], axis=0), quantiles[degrees] * np.sqrt(variance)


def _median_bounds(values: Logs, tail: float) -> Bounds:
    ordered, trim = np.sort(values), _sign_test_trim(values.shape[-1], tail)
    return ordered[..., trim], ordered[..., -1 - trim]


@lru_cache(maxsize=256)
def _sign_test_trim(count: int, tail: float) -> int:
    """The most values to drop at each end, so that each misses the median with chance `tail`."""
    trim, outcomes = 0, 1
    while (outcomes := outcomes + comb(count, trim + 1)) / 2**count <= tail:
        trim += 1
    return trim
