"""95% intervals for ratios of times. An observation is a whole process, never one iteration."""

from collections.abc import Sequence
from math import comb, exp, log, sqrt
from statistics import fmean, median, stdev

from onnx_light.records.report import Interval

__all__ = ["geometric_median", "median_interval", "ratio_interval", "trimmed_range"]

# Two-sided 95% quantiles of Student's t, by the number of observations.
_STUDENT = {2: 12.7062, 3: 4.3027, 4: 3.1825, 5: 2.7765}


def ratio_interval(numerators: Sequence[float], denominators: Sequence[float]) -> Interval | None:
    """The interval of the typical ratio over paired rounds; None without two whole pairs."""
    if len(numerators) != len(denominators) or not all((*numerators, *denominators)):
        return None
    return median_interval([a / b for a, b in zip(numerators, denominators, strict=True)])


def median_interval(ratios: Sequence[float]) -> Interval | None:
    """From six ratios on it assumes no distribution; below that, a log-normal one."""
    count = len(ratios)
    if count < 2:
        return None
    if count not in _STUDENT:
        return trimmed_range(ratios, _sign_test_trim(count))
    logs = [log(ratio) for ratio in ratios]
    centre, margin = fmean(logs), _STUDENT[count] * stdev(logs) / sqrt(count)
    return exp(centre - margin), exp(centre + margin)


def trimmed_range(values: Sequence[float], trim: int) -> Interval:
    """The range that is left without the `trim` smallest and the `trim` largest values."""
    ordered = sorted(values)
    return ordered[trim], ordered[-1 - trim]


def geometric_median(ratios: Sequence[float]) -> float:
    """A median that treats a ratio and its inverse alike."""
    return exp(median(log(ratio) for ratio in ratios))


def _sign_test_trim(count: int) -> int:
    """The most values to drop at each end, so that each end misses the median 1 time in 40."""
    trim, outcomes = 0, 1
    while 40 * (outcomes := outcomes + comb(count, trim + 1)) <= 2**count:
        trim += 1
    return trim
