"""Cutting noisy series into level stretches. Values are the logarithms of times.

A run costs its squared distance from its level, but never more than being an outlier would, and
each cut has a price. The cheapest path through a grid of levels is found for many series at once.

`ruptures` does not serve: its quick cost is fooled by slow nights, and its robust one takes over a
second for a year of one series.
"""

from collections.abc import Sequence
from math import log

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from onnx_light.analysis.intervals import Logs

__all__ = ["SHORTEST", "cut_price", "deviation", "find_cuts", "residuals"]

# One or two slow nights are not a step.
SHORTEST = 3

_LEVELS = 64
_BATCH = 256
_MAD_TO_DEVIATION = 1.4826
_LEAST_DEVIATION = 0.003
_OUTLIER_DEVIATIONS = 3
# Even a history that shows no outlier may have this share of them.
_FEWEST_OUTLIERS = 0.01


def cut_price(runs_after: int, runs: int, risk: float) -> float:
    """Minus the log of the risk spent on one place. The newest get the most, to alert early."""
    return log(max(min(runs_after**2 / 4, runs), 2) / risk)


def residuals(values: Logs, cuts: Sequence[int]) -> Logs:
    return np.concatenate([part - np.median(part) for part in np.split(values, cuts)])


def deviation(errors: Logs, levels: int = 1) -> float:
    """Of runs from their levels, without the outliers."""
    rough = max(_MAD_TO_DEVIATION * float(np.median(np.abs(errors))), _LEAST_DEVIATION)
    kept = errors[np.abs(errors) < (_OUTLIER_DEVIATIONS + 1) * rough]
    return max(float(np.sqrt(kept @ kept / max(len(kept) - levels, 1))), _LEAST_DEVIATION)


def find_cuts(series: Sequence[Logs], risk: float) -> list[list[int]]:
    """For each series, where its levels after the first begin. `risk` is that of one series."""
    # Neighbours' differences tell the noise before the levels are known.
    scales = [deviation(np.diff(values) / np.sqrt(2), 0) for values in series]
    cuts = _cheapest_cuts(series, scales, [_FEWEST_OUTLIERS] * len(series), risk)
    errors = [residuals(*each) for each in zip(series, cuts, strict=True)]
    scales = [deviation(own, len(at) + 1) for own, at in zip(errors, cuts, strict=True)]
    shares = [_outlier_share(*each) for each in zip(series, cuts, scales, strict=True)]
    usual = max(float(np.mean(shares)), _FEWEST_OUTLIERS) if shares else 0
    return _cheapest_cuts(series, scales, [max(share, usual) for share in shares], risk)


def _outlier_share(values: Logs, cuts: Sequence[int], scale: float) -> float:
    outliers = np.abs(residuals(values, cuts)) > _OUTLIER_DEVIATIONS * scale
    return float(outliers.mean())


def _cheapest_cuts(
    series: Sequence[Logs], scales: Sequence[float], shares: Sequence[float], risk: float
) -> list[list[int]]:
    cuts: list[list[int]] = [[] for _ in series]
    by_length = sorted(range(len(series)), key=lambda index: len(series[index]))
    for first in range(0, len(series), _BATCH):
        batch = by_length[first : first + _BATCH]
        caps = np.array([1 - log(shares[index]) for index in batch])
        found = _viterbi([series[index] / scales[index] for index in batch], caps, risk)
        for index, at in zip(batch, found, strict=True):
            cuts[index] = at
    return cuts


def _levels(values: Logs) -> Logs:
    """Spread evenly over where the series dwells, however far apart those places are."""
    dwelt = np.sort(np.median(sliding_window_view(values, SHORTEST), axis=1))
    along = np.cumsum(np.minimum(np.diff(dwelt, prepend=dwelt[0]), 1))
    return dwelt[np.searchsorted(along, np.linspace(0, along[-1], _LEVELS))]


def _viterbi(series: Sequence[Logs], caps: Logs, risk: float) -> list[list[int]]:
    """The series are in units of their deviations, and aligned at their ends."""
    lengths = np.array([len(values) for values in series])
    width, rows = int(lengths.max()), np.arange(len(series))
    padded = np.full((width, len(series)), np.nan)
    for row, values in enumerate(series):
        padded[width - len(values) :, row] = values
    levels = np.array([_levels(values) for values in series])
    costs, since = np.zeros(levels.shape), np.zeros(levels.shape, int)
    # Where the last level began on the cheapest path up to each run.
    began = np.zeros(padded.shape, int)
    dearest = np.array([cut_price(length, length, risk) for length in lengths.tolist()])
    for run, values in enumerate(padded):
        prices = np.minimum(cut_price(width - run, width, risk), dearest)
        switched = (costs.min(axis=1) + prices)[:, None]
        since[switched < costs] = run
        misfit = np.minimum((values[:, None] - levels) ** 2 / 2, caps[:, None])
        costs = np.minimum(costs, switched) + np.nan_to_num(misfit, copy=False)
        began[run] = since[rows, costs.argmin(axis=1)]
    cuts: list[list[int]] = [[] for _ in series]
    for row, length in enumerate(lengths.tolist()):
        run = width
        while run := int(began[run - 1, row]):
            cuts[row].insert(0, run - (width - length))
    return cuts
