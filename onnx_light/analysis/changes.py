"""Whether each of many cases changed from A to B. The arrays are those of `intervals`."""

from math import log
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from onnx_light.analysis.intervals import TAIL, Logs, log_bounds, rank_bounds

__all__ = ["FEWEST_ROUNDS", "LOOKS", "NOISE_FLOOR", "Evidence", "machine_drift", "weigh"]

_Flags: TypeAlias = NDArray[np.bool_]

# Fewer rounds may all fall on a case's second speed, so they show only changes beyond one.
FEWEST_ROUNDS, _SECOND_SPEED = 5, log(1.3)
# The numbers of further rounds after which a gate may look again.
LOOKS = (6, 16, 36, 76, 156, 316)
# Two builds of the same source differ by about this much, from where their code happens to lie.
NOISE_FLOOR = log(1.02)
# The chance of even one false claim of a change, over all the cases and looks of a comparison.
_RISK = 0.01
# A case is called unchanged only if a change of this size is ruled out.
_SMALL = log(1.05)
# How much of a shared shift may be the machine's: more when more cases share it, up to a limit.
_DRIFT_PER_CASE, _MOST_DRIFT = 0.03, 0.1


class Evidence(NamedTuple):
    """Where log(B ÷ A) lies. A claim of a change must get past the wider, `sure` bounds."""

    low: Logs
    high: Logs
    sure_low: Logs
    sure_high: Logs

    @property
    def slower(self) -> _Flags:
        return self.sure_low > NOISE_FLOOR

    @property
    def faster(self) -> _Flags:
        return self.sure_high < -NOISE_FLOOR

    @property
    def small(self) -> _Flags:
        return (self.low > -_SMALL) & (self.high < _SMALL)

    def beyond(self, threshold_percent: float) -> _Flags:
        return self.sure_low > log(1 + threshold_percent / 100)

    def within(self, threshold_percent: float) -> _Flags:
        """One unproven case keeps a gate shut, so the number of cases needs no allowance here."""
        return self.high <= max(log(1 + threshold_percent / 100), NOISE_FLOOR)


def machine_drift(shifts: Logs) -> Logs:
    """The most that the machine may have added to a case between two runs, from all cases' shifts.

    Some cases feel a change of pace twice as much as the typical one.
    """
    limit = min(_DRIFT_PER_CASE * shifts.shape[-1], _MOST_DRIFT)
    # The zero keeps one of two cases from passing for what they share.
    shared = np.median(np.insert(shifts, 0, 0, axis=-1), axis=-1)
    return np.clip(2 * shared, -limit, limit)


def weigh(a: Logs, b: Logs, *, cases: int, looks: int = 1, drift: Logs | None = None) -> Evidence:
    """For one of `cases` cases, at one of `looks` looks. Paired rounds have no `drift`."""
    paired, sure_tail = drift is None, _RISK / 2 / cases / looks
    low, high = log_bounds(b, a, TAIL / looks, paired=paired)
    student = log_bounds(b, a, sure_tail, paired=paired)
    # Student's interval alone is fooled by a case that has two speeds.
    ranks = rank_bounds(b, a, sure_tail, paired=paired)
    unseen = _SECOND_SPEED if min(a.shape[-1], b.shape[-1]) < FEWEST_ROUNDS else 0
    sure_low = np.min([low, student[0], ranks[0] - unseen], axis=0)
    sure_high = np.max([high, student[1], ranks[1] + unseen], axis=0)
    down, up = (0, 0) if drift is None else (np.maximum(drift, 0), np.maximum(-drift, 0))
    return Evidence(low - down, high + up, sure_low - down, sure_high + up)
