"""Timing loops, and how long they may run."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from onnx_light.adapters.harness.bench import Bench
from onnx_light.records.task import Limits

__all__ = ["Budget", "Subject", "Timer", "take_turns"]

# Enough turns for drift to fall on all subjects alike, few enough for each to run warm.
_TURNS = 10
# What is kept of the time limit for verifying and exiting. Verifying reads the case's data as
# materialising wrote it, so that phase's time is added.
_RESERVED_SHARE = 0.15
_WARMUP_SHARE = 0.2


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


class Timer:
    """The warm-up and the measurement of benches that take turns. `cold` ones empty the caches."""

    def __init__(self, benches: Sequence[Bench], budget: Budget, *, cold: bool) -> None:
        self._benches, self._budget, self._cold = benches, budget, cold
        self._warmups: list[list[float]] = [[] for _ in benches]
        # What the harness does between the phases makes the next iteration of a quick case several
        # times slower, and that one would be its p99. So the last of the warm-up waits until then.
        self._leads_in = len(benches) == 1 and budget.limits.warmup > 1 and not cold
        self._is_late = False
        # Of each bench.
        self.warmup_seconds = 0.0

    def warm_up(self) -> None:
        if not (count := self._budget.limits.warmup - self._leads_in):
            return
        allowed = self._budget.phase_seconds(_WARMUP_SHARE / len(self._benches))
        start = time.perf_counter()
        self._warmups = take_turns(self._benches, count, allowed)
        self.warmup_seconds = (time.perf_counter() - start) / len(self._benches)
        self._leads_in &= sum(self._warmups[0]) < allowed

    def measure(self) -> list[list[float]]:
        """Each bench's samples."""
        benches, budget, repeat = self._benches, self._budget, self._budget.limits.repeat
        iteration = max(samples[-1] if samples else 0.0 for samples in self._warmups)
        # The last of several can stand in for the measurement. A cold first one is no latency.
        is_warm = min(map(len, self._warmups)) > 1 and not self._cold
        self._is_late = is_warm and budget.left() < iteration * len(benches)
        if self._is_late:
            return [samples[-1:] for samples in self._warmups]
        allowed = budget.phase_seconds(1 / len(benches), iteration * (1 + self._leads_in))
        if not self._leads_in:
            return take_turns(benches, repeat, allowed, by_clock=self._cold)
        lead_in, samples = benches[0].time_with_lead_in(repeat, allowed)
        self.warmup_seconds += lead_in
        return [samples]

    def iterations_behind(self, samples: Sequence[float]) -> int:
        """How many `measure` ran for these samples."""
        return 0 if self._is_late else len(samples) + self._leads_in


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
