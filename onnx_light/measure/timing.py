"""Timing loops, and how long they may run."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from onnx_light.cases.case import Value
from onnx_light.records.task import Limits

__all__ = ["Budget", "PythonCalls", "Subject", "take_turns"]

# Enough turns for drift to fall on all subjects alike, few enough for each to run warm.
_TURNS = 10
# What is kept of the time limit for verifying and exiting. Verifying reads the case's data as
# materialising wrote it, so that phase's time is added.
_RESERVED_SHARE = 0.15


class Subject(Protocol):
    """A model bound to its inputs."""

    def time(self, max_iterations: int, max_seconds: float) -> list[float]:
        """Run at least once; each sample covers all data sets."""

    def outputs(self) -> list[list[Value]]:
        """What the last iteration gave, per data set."""


class PythonCalls:
    """Times `run(None, feeds)` as a user's script calls it, ours and a peer's alike."""

    def __init__(
        self, run: Callable[[None, dict[str, Value]], list[Value]], feeds: list[dict[str, Value]]
    ) -> None:
        self._run = run
        self._feeds = feeds
        self._outputs: list[list[Value]] = []

    def time(self, max_iterations: int, max_seconds: float) -> list[float]:
        run, outputs, clock = self._run, self._outputs, time.perf_counter
        samples: list[float] = []
        spent = 0.0
        while not samples or (len(samples) < max_iterations and spent < max_seconds):
            start = clock()
            # Giving the previous outputs back is part of what a call costs.
            outputs.clear()
            for feeds in self._feeds:
                outputs.append(run(None, feeds))
            samples.append(clock() - start)
            spent += samples[-1]
        return samples

    def outputs(self) -> list[list[Value]]:
        return self._outputs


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


def take_turns(subjects: Sequence[Subject], iterations: int, seconds: float) -> list[list[float]]:
    """Each subject's samples; the limits hold for each. The order rotates from turn to turn."""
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
            turn = subjects[index].time(wanted, seconds / _TURNS)
            samples[index] += turn
            spent[index] += sum(turn)
        if max(map(len, samples)) >= iterations or max(spent) >= seconds:
            return samples
        order = order[1:] + order[:1]
