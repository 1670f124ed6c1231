"""Expanding cases × parameter sets × rounds into tasks."""

import hashlib
from collections.abc import Collection, Iterator, Sequence
from typing import TypeVar

import msgspec

from onnx_light.records.run import RunPlan, Target
from onnx_light.records.task import CaseRef, Cell, Limits, Task, Trial

__all__ = ["count_grid_tasks", "grid_tasks", "make_task"]

_Item = TypeVar("_Item")

# Enough for a median of each step.
_PROFILED_ROUNDS = 3


def make_task(
    plan: RunPlan,
    target: Target,
    case: CaseRef,
    cells: Sequence[Cell],
    *,
    limits: Limits | None = None,
    seed: int = 0,
    interleaved: bool = False,
) -> Task:
    digest = hashlib.blake2b(msgspec.json.encode(cells), digest_size=10).hexdigest()
    runtimes = {runtime.label: runtime for runtime in plan.runtimes}
    return Task(
        id=f"{plan.run_id}-{digest}",
        run_id=plan.run_id,
        case=case,
        trials=tuple(
            Trial(cell, target.sets[cell.set_index] if is_subject else {}, runtimes[cell.runtime])
            for cell in cells
            for is_subject in [cell.runtime == plan.subject]
        ),
        limits=limits or plan.limits(target, case),
        tuned=plan.tuned,
        tuning=target.tuning,
        baseline=target.sets[0],
        seed=seed,
        interleaved=interleaved,
        lineup=tuple(runtimes),
        time_python_call=not all(runtime.is_ours for runtime in plan.runtimes),
        profile=plan.options.profile
        and cells[0].stage == "grid"
        and cells[0].round < _PROFILED_ROUNDS,
        cold_cache=plan.options.cold_cache,
    )


def count_grid_tasks(plan: RunPlan, target: Target, pruned: Collection[int] = ()) -> int:
    return plan.options.rounds * len(plan.cases) * (len(target.sets) - len(pruned))


def grid_tasks(plan: RunPlan, target: Target, pruned: Collection[int] = ()) -> Iterator[Task]:
    """In an order that lets drift favour no set and no runtime.

    A case's sets run next to each other, and who goes first rotates. Rounds are the outer loop,
    so that they sample the whole length of the run.
    """
    sets = [index for index in range(len(target.sets)) if index not in pruned]
    for round_index in range(plan.options.rounds):
        for case_index, case in enumerate(plan.cases):
            turn = round_index + case_index
            for set_index in _rotated(sets, turn):
                cells = [
                    Cell(case.name, set_index, target.cpu.id, runtime.label, "grid", round_index)
                    for runtime in _rotated(plan.runtimes_of(set_index), turn + set_index)
                ]
                yield make_task(plan, target, case, cells)


def _rotated(items: Sequence[_Item], steps: int) -> list[_Item]:
    steps %= len(items)
    return [*items[steps:], *items[:steps]]
