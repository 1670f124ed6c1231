"""Which cases and values a calibration tries, given what a pilot run found and the time it has."""

from collections.abc import Sequence
from math import prod
from typing import TypeVar

from onnx_light.analysis.relevance import is_threshold
from onnx_light.records.report import Row
from onnx_light.runtime.registry import TuningParameter, TuningSchema

__all__ = ["choose_axes", "choose_cases", "evenly", "tunable_parameters"]

_Item = TypeVar("_Item")

# Waking a thread takes some microseconds on any machine, so the crossover lies between these.
_SHORTEST_SECONDS = 0.7e-6
_LONGEST_SECONDS = 300e-6
# A case slower than this would use up the time without telling more.
_LONGEST_SHAPE_SECONDS = 0.02
_FEWEST_CASES = 3
_MOST_CASES = 10
# The processes that a case needs: the search's heats, the finalists' grid and the confirmation.
_PROCESSES_PER_CASE = 24
_DISPATCH_SECONDS = 0.015
# What a set costs in all heats together, per case: setting up and verifying, and iterations.
_SCREENING_SECONDS = 0.006
_SCREENING_ITERATIONS = 10
_SEARCH_SHARE = 0.3
_MOST_SETS = 256
# Powers of two around the compiled default, most promising first.
_THRESHOLD_STEPS = (0, -2, 2, -4, 4, -1, 1, -3, 3, -6, -5, 5, 6, -8)
_OTHER_STEPS = (0, 1, -2, -1, -3, 2, 3, -4)


def tunable_parameters(schema: TuningSchema, threads: int) -> list[TuningParameter]:
    return [p for p in schema.parameters if threads > 1 or not p.name.startswith("parallel.")]


def choose_cases(
    ladder: Sequence[Row], shapes: Sequence[Row], names: Sequence[str], seconds: float, wide: bool
) -> list[Row]:
    """`names` are the parameters to vary. `wide` keeps sizes far above the crossover too."""
    around = [row for row in ladder if _SHORTEST_SECONDS <= _latency(row) <= _LONGEST_SECONDS]
    above = [row for row in ladder if _LONGEST_SECONDS < _latency(row) <= _LONGEST_SHAPE_SECONDS]
    others = [row for row in shapes if _latency(row) <= _LONGEST_SHAPE_SECONDS]
    if all(map(is_threshold, names)):
        # The nearest larger size guards against a threshold so high that nothing is parallel.
        useful = (above if wide else above[-1:]) + around + others
    else:
        useful = above + others + (around[::2] if any(map(is_threshold, names)) else around[:2])
    if len(useful) < _FEWEST_CASES:
        rest = sorted((r for r in (*ladder, *shapes) if r not in useful), key=_latency)
        useful += rest[: _FEWEST_CASES - len(useful)]
    useful.sort(key=_latency)
    count = min(len(useful), _MOST_CASES)
    while count > _FEWEST_CASES and sum(map(_cost, evenly(useful, count))) > seconds:
        count -= 1
    return evenly(useful, count)


def choose_axes(
    parameters: Sequence[TuningParameter], cases: Sequence[Row], seconds: float
) -> dict[str, tuple[int, ...]]:
    """Values from the schema's ranges. The axes grow in turn while the search has time for them."""
    per_set = sum(_SCREENING_SECONDS + _SCREENING_ITERATIONS * _latency(row) for row in cases)
    most_sets = min(_MOST_SETS, seconds * _SEARCH_SHARE / per_set)
    values = {parameter.name: _around_default(parameter) for parameter in parameters}
    lengths = dict.fromkeys(values, 1)
    for length in range(2, len(_THRESHOLD_STEPS) + 1):
        for name in lengths:
            if length <= 3 or prod((lengths | {name: length}).values()) <= most_sets:
                lengths[name] = min(length, len(values[name]))
    return {name: tuple(sorted(values[name][:length])) for name, length in lengths.items()}


def evenly(items: Sequence[_Item], count: int) -> list[_Item]:
    """At most `count` items, with both ends among them."""
    if len(items) <= count:
        return list(items)
    return [items[round(step * (len(items) - 1) / (count - 1))] for step in range(count)]


def _around_default(parameter: TuningParameter) -> list[int]:
    steps = _THRESHOLD_STEPS if is_threshold(parameter.name) else _OTHER_STEPS
    scaled = (int(max(parameter.default, 1) * 2.0**step) for step in steps)
    within = (min(max(value, parameter.minimum), parameter.maximum) for value in scaled)
    return list(dict.fromkeys((parameter.default, *within)))


def _latency(row: Row) -> float:
    return row.median_seconds or 0.0


def _cost(row: Row) -> float:
    timed = min(0.06, 700 * _latency(row))
    return _PROCESSES_PER_CASE * ((row.total_seconds or 0) + _DISPATCH_SECONDS) + 14 * timed
