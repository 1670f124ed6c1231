"""Timing loops, and how long they may run."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from onnx_light.records.task import Limits

__all__ = ["Budget", "Subject", "take_turns"]

# Enough turns for drift to fall on all subjects alike, few enough for each to run warm.
_TURNS = 10
# What is kept of the time limit for verifying and exiting. Verifying reads the case's data as
# materialising wrote it, so that phase's time is added.
_RESERVED_SHARE = 0.15


class Subject(Protocol):
    """A model bound to its inputs."""

    def time(self, max_iterations: int, max_seconds: float) -> list[float]:
        """Run at least once; each sample covers all data sets."""


@dataclass(frozen=True)
class Budget:
    """Shares out the time before the process is killed, unless the user set the phases' limits."""

    limits: Limits
    deadline: float

    @classmethod
    def within(cls, limits: Limits, started: float, materialization_seconds: float) -> "Budget":
        if not limits.fit_timeout:
            return cls(limits, math.inf)
        reserve = limits.timeout * _RESERVED_SHARE + materialization_seconds / 2
        return cls(limits, started + limits.timeout - reserve)

    def left(self) -> float:
        return self.deadline - time.monotonic()

    def phase_seconds(self, share: float, iteration_seconds: float = 0.0) -> float:
        """A loop checks its time after each iteration, so it overruns by up to one."""
        return max(0.0, min(self.limits.max_repeat_time, self.left() * share - iteration_seconds))


def take_turns(
    subjects: Sequence[Subject], iterations: int, seconds: float, *, by_clock: bool = False
) -> list[list[float]]:
    """Each subject's samples; the limits hold for each. The order rotates from turn to turn.

    `by_clock` also counts what a subject does between its iterations.
    """
    if len(subjects) == 1:
        return [subjects[0].time(iterations, seconds)]
    samples: list[list[float]] = [[] for _ in subjects]
    spent = [0.0] * len(subjects)
    per_turn = max(1, iterations // _TURNS)
    order = list(range(len(subjects)))
    # All stop together, so that every subject has seen the same stretch of time.
    while True:
        for index in order:
            wanted = min(per_turn, iterations - len(samples[index]))
            start = time.perf_counter()
            turn = subjects[index].time(wanted, seconds / _TURNS)
            samples[index] += turn
            spent[index] += time.perf_counter() - start if by_clock else sum(turn)
        if max(map(len, samples)) >= iterations or max(spent) >= seconds:
            return samples
        order = order[1:] + order[:1]
