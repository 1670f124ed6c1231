"""What moved in series that share a machine: each on its own, or all together."""

from collections.abc import Iterator, Sequence
from math import log
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from onnx_light.analysis.intervals import Logs
from onnx_light.history.moves import LEAST_CHANGE, Move, Size, find_moves, fitted, size_of
from onnx_light.history.segments import SHORTEST

__all__ = ["CROWD", "Shift", "Stretch", "find_shifts"]

# The nominal chance of any false change in a history, for single cases and for machines.
_RISK, _SHARED_RISK = 0.005, 0.002
# Fewer cases than this do not tell the machine's pace.
CROWD = 5
# Machines wander by less than this for weeks on end.
_LEAST_SHARED = log(1.05)
# The share of the cases that must show a move for it to be the machine's.
_QUORUM = 0.7
# A case may feel a change of the machine this many times as much as the typical one.
_MOST_FELT = 2


class Stretch(NamedTuple):
    """A series' log times on the same data, and the numbers of their runs."""

    runs: NDArray[np.int_]
    values: Logs


class Shift(NamedTuple):
    """A move, by its positions in a stretch."""

    move: Move
    size: Size
    shared: bool


class _Machine(NamedTuple):
    # The runs that tell its pace, and its moves by their positions among those.
    runs: NDArray[np.int_]
    moves: list[Move]
    # By run: the part of the pace that is no move, and the part that is.
    jitter: Logs
    trend: Logs


def find_shifts(groups: Sequence[Sequence[Stretch]]) -> list[list[list[Shift]]]:
    """Of each stretch of each group. A group has one descriptor and one runtime."""
    risk = _RISK / max(sum(len(s.runs) >= 2 * SHORTEST for group in groups for s in group), 1)
    return [_group_shifts(group, risk, _SHARED_RISK / len(groups)) for group in groups]


def _group_shifts(group: Sequence[Stretch], risk: float, shared_risk: float) -> list[list[Shift]]:
    witnesses = group
    # Cases that move pull the pace their way, so it is taken again without their moves.
    for _ in range(2):
        machine = _machine(witnesses, shared_risk)
        values = [own - machine.jitter[runs] - machine.trend[runs] for runs, own in group]
        moves = find_moves(values, risk)
        if not (any(moves) and len(machine.runs)):
            break
        witnesses = [
            Stretch(runs, own - fitted(found, len(runs)))
            for (runs, own), found in zip(group, moves, strict=True)
        ]
    shifts = []
    for (runs, _), own, found in zip(group, values, moves, strict=True):
        shared = [*_localised(machine.moves, machine.runs, runs)]
        shifts.append([*_shifts(own, machine.jitter[runs], found, shared)])
    return shifts


def _machine(group: Sequence[Stretch], risk: float) -> _Machine:
    runs, pace = _pace(group)
    large = [
        move
        for move in find_moves([pace], risk)[0]
        if abs(move.size) > _LEAST_SHARED and size_of(pace, move).notable
    ]
    shared = [move for move in large if _has_quorum(move, runs, group)]
    count = max((int(stretch.runs[-1]) + 1 for stretch in group), default=0)
    jitter, trend = np.zeros((2, count))
    if len(runs):
        jitter[runs] = pace - fitted(large, len(pace))
        # A run with too few cases to tell its pace is taken to have the trend's.
        jitter[runs] -= np.median(jitter[runs])
        trend = np.interp(np.arange(count), runs, fitted(shared, len(pace)))
    return _Machine(runs, shared, jitter, trend)


def _pace(group: Sequence[Stretch]) -> tuple[NDArray[np.int_], Logs]:
    """How slow the typical case was in each run that has a crowd: Tukey's median polish."""
    telling = [stretch for stretch in group if len(stretch.runs) >= SHORTEST]
    if len(telling) < CROWD:
        return np.zeros(0, int), np.zeros(0)
    at = np.concatenate([stretch.runs for stretch in telling])
    counts = np.bincount(at)
    crowded = np.flatnonzero(counts >= CROWD)
    by_run = np.split(np.argsort(at, kind="stable"), np.cumsum(counts))
    pace = np.zeros(len(counts))
    for _ in range(3):
        offsets = np.concatenate([v - np.median(v - pace[runs]) for runs, v in telling])
        pace[crowded] = [np.median(offsets[by_run[run]]) for run in crowded]
    return crowded, pace[crowded]


def _has_quorum(shared: Move, runs: NDArray[np.int_], group: Sequence[Stretch]) -> bool:
    votes = []
    for at, values in group:
        for move in _localised([shared], runs, at):
            middle = (move.start + move.end) // 2
            before, after = values[move.window.start : middle], values[middle : move.window.stop]
            # The halves of a creep differ by half of it.
            votes.append((np.median(after) - np.median(before)) / shared.size > 1 / 4)
    return bool(votes) and np.mean(votes).item() >= _QUORUM


def _localised(
    shared: Sequence[Move], runs: NDArray[np.int_], own_runs: NDArray[np.int_]
) -> Iterator[Move]:
    """The shared moves that a stretch saw both sides of, by its own positions."""
    for move in shared:
        start, end, first = np.searchsorted(own_runs, runs[[move.start, move.end, move.window[0]]])
        stop = np.searchsorted(own_runs, runs[move.window[-1]], side="right")
        if first < start < stop and stop - first >= 2 * SHORTEST:
            yield Move(int(start), int(min(end, stop - 1)), range(first, stop), move.size)


def _coincide(own: Move, shared: Move) -> bool:
    """Whether the own move may only say that this case felt the shared one more, or less."""
    near = own.start - SHORTEST < shared.end and shared.start - SHORTEST < own.end
    alike = (own.start < own.end) == (shared.start < shared.end)
    return near and (alike or own.size * shared.size < 0)


def _shifts(values: Logs, jitter: Logs, own: list[Move], shared: list[Move]) -> Iterator[Shift]:
    """`values` are free of the machine's pace, of which `jitter` is the part that is no move."""
    noise = values - fitted(own, len(values))
    for together in shared:
        parts = [move for move in own if _coincide(move, together)]
        own = [move for move in own if move not in parts]
        size = size_of(noise + fitted([together, *parts], len(values)), together)
        if size.notable:
            yield Shift(together, size, shared=0 < size.value / together.size < _MOST_FELT)
    for move in own:
        alone = noise + fitted([move], len(values))
        size = size_of(alone, move)
        # When many cases step, the pace leans their way, and the rest seem to step back.
        as_measured = size_of(alone + jitter, move).value
        if size.notable and as_measured * np.sign(size.value) > LEAST_CHANGE:
            yield Shift(move, size, shared=False)
