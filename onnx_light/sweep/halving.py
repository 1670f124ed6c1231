"""Successive halving: short heats weed out sets, and only the finalists get the full grid.

A heat is one task per case, in which the baseline and a group of sets take turns. Sets are
compared only within their heat, so neither drift nor the choice of host can favour one.
"""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from math import ceil, inf

from onnx_light.analysis.criteria import cost, set_metrics
from onnx_light.records.run import RunPlan, Target
from onnx_light.records.task import FAILURES, CaseRef, Cell, Measurement, Task
from onnx_light.sweep.collector import Collector
from onnx_light.sweep.matrix import make_task
from onnx_light.sweep.stages import Outcomes, Steps, latency_of, run_steps, shared_limits

__all__ = ["search_by_halving"]

_FINALISTS = 3
_ONE_KEPT_IN = 4
# A set that costs this many times its heat's best goes, however few are left.
_CLEAR_LOSS = 1.5
_LARGEST_HEAT = 32
# Each set has buffers of its own, which for large cases limits a heat.
_HEAT_BYTES = 2**32
# A set's measured time per case in the first heats; it grows as the field shrinks.
_FIRST_SECONDS = 0.002
_FEWEST_ITERATIONS = 2
_MOST_ITERATIONS = 50
_GROWTH = 3


class _NoBaselineError(Exception):
    """There is nothing to rank the sets against."""


@dataclass(frozen=True)
class _Entrant:
    """A case that uses the tuned kernel, as the baseline ran it."""

    case: CaseRef
    latency: float
    peak_bytes: int


def search_by_halving(collector: Collector) -> None:
    """Record, for each descriptor, the sets that are not worth a place in the grid."""
    findings = collector.findings
    steps = {
        target.cpu.id: _Search(collector.plan, target).steps()
        for target in collector.plan.targets
        if target.cpu.id not in findings.pruned
    }
    for cpu_id, (pruned, warnings) in run_steps(collector, steps, "screen", "Searching"):
        findings.pruned[cpu_id] = pruned
        for warning in warnings:
            collector.warn(warning)
        collector.save_findings()


class _Search:
    def __init__(self, plan: RunPlan, target: Target) -> None:
        self._plan = plan
        self._target = target
        # The baseline runs in every heat, so each task needs a round number of its own.
        self._numbers = count()
        self._random = random.Random(0)
        # Sets that failed go on to the grid: `pruned` must not hide a wrong result or a crash.
        self._failed: set[int] = set()

    def steps(self) -> Steps[tuple[list[int], list[str]]]:
        candidates = list(range(1, len(self._target.sets)))
        if len(candidates) < 2:
            return [], []
        outcomes = yield [self._task(case, [0], 3, _FIRST_SECONDS) for case in self._plan.cases]
        try:
            entrants = list(self._entrants([outcome[0] for outcome in outcomes]))
        except _NoBaselineError as error:
            return [], [f"The search pruned nothing on {self._target.cpu.id}, because {error}."]
        effort = 1.0
        field = yield from self._run_heats(candidates, entrants, effort)
        while len(field) > _FINALISTS:
            effort *= _GROWTH
            field = yield from self._run_heats(field, entrants, effort)
        return sorted(set(candidates) - set(field) - self._failed), []

    def _entrants(self, baselines: list[Measurement]) -> Iterator[_Entrant]:
        counted = [
            (case, measurement)
            for case, measurement in zip(self._plan.cases, baselines, strict=True)
            if (measurement.uses_kernel or not self._plan.tuned)
            and measurement.status != "unsupported"
        ]
        if not counted:
            raise _NoBaselineError("no supported case uses what is tuned")
        for case, measurement in counted:
            if not (latency := latency_of(measurement)):
                raise _NoBaselineError(f"the baseline did not complete {case.name}")
            yield _Entrant(case, latency, measurement.peak_rss_bytes or 1)

    def _run_heats(
        self, field: list[int], entrants: list[_Entrant], effort: float
    ) -> Steps[list[int]]:
        """The sets that go on."""
        heats = self._draw(field, entrants)
        tasks = [self._heat_task(entrant, heat, effort) for heat in heats for entrant in entrants]
        outcomes = yield tasks
        outcomes = yield from self._separate_the_broken(tasks, outcomes)
        starts = range(0, len(outcomes), len(entrants))
        by_heat = [outcomes[start : start + len(entrants)] for start in starts]
        fewest = _FINALISTS if len(heats) == 1 else 1
        return [
            index
            for heat, by_case in zip(heats, by_heat, strict=True)
            for index in self._best(heat, by_case, max(fewest, len(heat) // _ONE_KEPT_IN))
        ]

    def _draw(self, field: list[int], entrants: list[_Entrant]) -> list[list[int]]:
        """By lot, since neighbours in the grid are alike and the best would all meet at once."""
        fitting = _HEAT_BYTES // max(entrant.peak_bytes for entrant in entrants)
        heats = ceil(len(field) / max(_FINALISTS + 1, min(fitting, _LARGEST_HEAT)))
        drawn = self._random.sample(field, len(field))
        return [drawn[first::heats] for first in range(heats)]

    def _separate_the_broken(self, tasks: list[Task], outcomes: Outcomes) -> Steps[Outcomes]:
        """One set that hangs, crashes or is refused takes its heat along; find out which it was."""
        broken = [
            position
            for position, outcome in enumerate(outcomes)
            if any(m.status not in ("completed", "mismatch") for m in outcome.values())
        ]
        if not broken:
            return outcomes
        repeated = yield [self._one_by_one(tasks[position]) for position in broken]
        replaced = dict(enumerate(outcomes)) | dict(zip(broken, repeated, strict=True))
        return list(replaced.values())

    def _best(self, heat: list[int], by_case: Outcomes, places: int) -> list[int]:
        self._failed |= {i for i in heat for of in by_case if of[i].status in FAILURES}
        baseline = [latency_of(outcome[0]) for outcome in by_case]
        # Should the baseline fail here, the sets can still be told apart by their total time.
        criterion = self._plan.options.criterion if all(baseline) else "sum"
        costs = {
            index: cost(set_metrics([latency_of(of[index]) for of in by_case], baseline), criterion)
            or inf
            for index in heat
        }
        ranked = sorted(heat, key=lambda index: (costs[index], index))[:places]
        return [index for index in ranked if costs[index] < _CLEAR_LOSS * costs[ranked[0]]]

    def _heat_task(self, entrant: _Entrant, heat: list[int], effort: float) -> Task:
        fitting = _FIRST_SECONDS / entrant.latency
        repeat = round(effort * max(_FEWEST_ITERATIONS, min(fitting, _MOST_ITERATIONS)))
        order = self._random.sample([0, *heat], len(heat) + 1)
        # All stop when the slowest has used this, so it allows for some very slow sets.
        return self._task(entrant.case, order, repeat, 20 * repeat * entrant.latency)

    def _one_by_one(self, task: Task) -> Task:
        cells = self._cells(task.case, [trial.cell.set_index for trial in task.trials])
        limits = shared_limits(
            self._plan.limits(self._target, task.case),
            1,
            task.limits.repeat,
            task.limits.max_repeat_time,
        )
        return make_task(self._plan, self._target, task.case, cells, limits=limits)

    def _task(self, case: CaseRef, sets: Sequence[int], repeat: int, seconds: float) -> Task:
        seconds = min(seconds, self._target.limits.max_repeat_time)
        limits = shared_limits(self._plan.limits(self._target, case), len(sets), repeat, seconds)
        cells = self._cells(case, sets)
        return make_task(self._plan, self._target, case, cells, limits=limits, interleaved=True)

    def _cells(self, case: CaseRef, sets: Sequence[int]) -> list[Cell]:
        number = next(self._numbers)
        return [
            Cell(case.name, i, self._target.cpu.id, self._plan.subject, "screen", number)
            for i in sets
        ]
