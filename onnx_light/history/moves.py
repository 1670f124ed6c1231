"""The steps and creeps of single series, in logarithms."""

from collections.abc import Iterator, Sequence
from itertools import combinations, groupby, pairwise
from math import exp, log, sqrt
from typing import NamedTuple

import numpy as np

from onnx_light.analysis.intervals import TAIL, Logs, estimate_ratio
from onnx_light.analysis.student import student_quantile
from onnx_light.history.segments import SHORTEST, cut_price, deviation, find_cuts, residuals

__all__ = ["LEAST_CHANGE", "Move", "Size", "find_moves", "fitted", "size_of"]

LEAST_CHANGE = log(1.03)
# Over fewer runs than this, a change is a step or several.
_SHORTEST_CREEP = 8
_KNOTS = 13
# How much better a creep must fit for each end that lies inside the series: a log likelihood.
_BEND_PRICE = 2.0
_CLIP_DEVIATIONS = 2.5


class Size(NamedTuple):
    """After − before, with its 95% interval."""

    value: float
    low: float
    high: float

    @property
    def notable(self) -> bool:
        return abs(self.value) > LEAST_CHANGE and self.low * self.high > 0


class Move(NamedTuple):
    """`start` is the first run off the old level and `end` the first on the new; a step's agree."""

    start: int
    end: int
    # The runs between its neighbours, from which it is measured.
    window: range
    size: float = 0.0

    def progress(self, runs: int) -> Logs:
        return np.clip((np.arange(runs) - self.start + 1) / (self.end - self.start + 1), 0, 1)


def fitted(moves: Sequence[Move], runs: int) -> Logs:
    """How far the moves have taken each run from the first level."""
    return sum((move.size * move.progress(runs) for move in moves), np.zeros(runs))


def find_moves(series: Sequence[Logs], risk: float) -> list[list[Move]]:
    """`risk` is the chance of a false move in one series."""
    long_enough = [values for values in series if len(values) >= 2 * SHORTEST]
    cuts = iter(find_cuts(long_enough, risk))
    return [
        _moves(values, next(cuts), risk) if len(values) >= 2 * SHORTEST else [] for values in series
    ]


def size_of(values: Logs, move: Move) -> Size:
    first, last = move.window.start, move.window.stop
    if move.start < move.end:
        slope, error, _ = _regress(values[first:last], move.progress(last)[first:])
        margin = student_quantile(TAIL, max(last - first - 2, 1)) * error
        return Size(slope, slope - margin, slope + margin)
    before, after = (np.exp(part).tolist() for part in np.split(values[:last], [move.start]))
    ratio = estimate_ratio(after, before[first:], paired=False)
    assert ratio
    low, high = map(log, ratio.interval) if ratio.interval else (-np.inf, np.inf)
    return Size(log(ratio.value), low, high)


def _moves(values: Logs, cuts: list[int], risk: float) -> list[Move]:
    steps = _sure_steps(values, cuts, risk)
    moves: list[Move] = []
    for _, group in groupby(steps, key=lambda step: step.size > 0):
        climb = list(group)
        window = range(climb[0].window.start, climb[-1].window.stop)
        creep = _creep_instead(values, window, [step.start for step in climb], risk)
        moves += [creep] if creep else climb
    if not moves and (creep := _creep_throughout(values, risk)):
        moves = [creep]
    return moves


def _steps(values: Logs, cuts: Sequence[int]) -> Iterator[Move]:
    edges = [0, *cuts, len(values)]
    levels = [float(np.median(values[first:last])) for first, last in pairwise(edges)]
    for number, cut in enumerate(cuts):
        window = range(edges[number], edges[number + 2])
        yield Move(cut, cut, window, levels[number + 1] - levels[number])


def _sure_steps(values: Logs, cuts: list[int], risk: float) -> list[Move]:
    """Merge away the weakest cut until each of the rest would be rare by chance."""
    while cuts:
        steps = list(_steps(values, cuts))
        scale = deviation(residuals(values, cuts), len(cuts) + 1)
        degrees = max(round(0.8 * len(values)) - len(cuts) - 1, 1)
        strengths = []
        for step in steps:
            before, after = step.start - step.window.start, step.window.stop - step.start
            tail = exp(-cut_price(len(values) - step.start, len(values), risk))
            margin = student_quantile(tail, degrees) * scale * sqrt(1 / before + 1 / after)
            strength = abs(step.size) / margin
            strengths.append(strength if min(before, after) >= SHORTEST else -1 / (1 + strength))
        if min(strengths) >= 1:
            return steps
        del cuts[int(np.argmin(strengths))]
    return []


def _regress(values: Logs, progress: Logs) -> tuple[float, float, Logs]:
    """Huber's fit of values to progress: the slope, its error, and what is left."""
    centred, tamed = progress - progress.mean(), values
    spread = float(centred @ centred)
    for _ in range(4):
        slope = float(centred @ tamed) / spread
        left = values - slope * centred
        left = left - np.median(left)
        reach = _CLIP_DEVIATIONS * deviation(left, 2)
        tamed = values - left + np.clip(left, -reach, reach)
    inside = max(float((np.abs(left) < reach).mean()), 0.5)
    return slope, float(np.clip(left, -reach, reach).std(ddof=2)) / inside / sqrt(spread), left


def _creep_throughout(values: Logs, risk: float) -> Move | None:
    runs = len(values)
    if runs <= _SHORTEST_CREEP:
        return None
    creep = Move(1, runs - 1, range(runs))
    slope, error, _ = _regress(values, creep.progress(runs))
    sure = abs(slope) > max(student_quantile(risk / 2, runs - 2) * error, LEAST_CHANGE)
    return creep._replace(size=slope) if sure else None


def _creep_instead(values: Logs, window: range, cuts: list[int], risk: float) -> Move | None:
    """The ramp that explains steps in one direction better than they do, if there is one."""
    part = values[window.start : window.stop]
    left_by_steps = residuals(part, [cut - window.start for cut in cuts])
    scale = deviation(left_by_steps, len(cuts) + 1)
    knots = sorted(set(np.linspace(1, len(part) - 1, _KNOTS).round().astype(int).tolist()))
    ramps = [Move(a, b, window) for a, b in combinations(knots, 2) if b - a >= _SHORTEST_CREEP]
    if not ramps:
        return None
    reach = _CLIP_DEVIATIONS * scale
    tamed = part - left_by_steps + np.clip(left_by_steps, -reach, reach)
    shapes = np.array([ramp.progress(len(part)) for ramp in ramps])
    shapes -= shapes.mean(axis=1, keepdims=True)
    gains = (shapes @ tamed) ** 2 / (shapes**2).sum(axis=1) / 2 / scale**2
    bends = np.array([(ramp.start > knots[0]) + (ramp.end < knots[-1]) for ramp in ramps])
    choice = int(np.argmax(gains - _BEND_PRICE * bends))
    best = ramps[choice]
    slope, _, left_by_ramp = _regress(part, best.progress(len(part)))
    of_steps, of_ramp = (
        np.minimum(left**2, reach**2).sum() / 2 / scale**2 for left in (left_by_steps, left_by_ramp)
    )
    further_cuts = (len(cuts) - 1) * cut_price(len(values), len(values), risk) / 2
    if of_ramp + _BEND_PRICE * bends[choice] > of_steps + further_cuts:
        return None
    return Move(best.start + window.start, best.end + window.start, window, slope)
