"""Spots parameters whose values could not have changed how any measured case ran."""

from collections import defaultdict

from onnx_light.analysis.grid import Grid
from onnx_light.records.cpu import CpuDescriptor

__all__ = ["is_threshold", "relevance_warnings"]


def is_threshold(name: str) -> bool:
    """Whether a kernel splits its work over threads from this value on."""
    return name.startswith("parallel.minimum_")


def relevance_warnings(grid: Grid, cpu: CpuDescriptor) -> list[str]:
    warnings = []
    for name in grid.sets[0]:
        if not grid.counted or len({parameters[name] for parameters in grid.sets}) == 1:
            continue
        if name.startswith("parallel.") and cpu.threads == 1:
            warnings.append(
                f"{name} could not have mattered: with one thread nothing runs in parallel."
                " Run with --threads 2 or more."
            )
        elif is_threshold(name) and (warning := _one_sided(name, grid)):
            warnings.append(warning)
    return warnings


def _one_sided(name: str, grid: Grid) -> str | None:
    """A warning if no case changed between one thread and several with this threshold."""
    groups = _splits(name, grid)
    if not groups or any(0 in tasks and len(tasks) > 1 for tasks in groups):
        return None
    if all(tasks == {0} for tasks in groups):
        reason = (
            "every input is below all the values tried, so every set ran on one thread."
            " Use --mode benchmark or lower values"
        )
    elif not any(0 in tasks for tasks in groups):
        reason = (
            "every input reaches all the values tried, so every set ran in parallel."
            " Add smaller cases or higher values"
        )
    else:
        reason = (
            "no input's size lies between the values tried, so every set ran the same cases in"
            " parallel. Add cases of such sizes"
        )
    # Just above it, a threshold also decides into how many pieces the work is cut.
    cuts_differ = any(len(tasks) > 1 for tasks in groups)
    effect = (
        "changed only how finely the work was cut" if cuts_differ else "could not have mattered"
    )
    return f"{name} {effect}: {reason}, or let `onnx-light kernel --tune` choose the sizes."


def _splits(name: str, grid: Grid) -> list[set[int]]:
    """The task counts of rows that differ only in this parameter; none unless all are known."""
    groups: dict[tuple[object, ...], set[int]] = defaultdict(set)
    for rows in grid.counted:
        for row in rows:
            if row.parallel_tasks is None:
                return []
            others = (value for other, value in row.parameters.items() if other != name)
            groups[row.name, *others].add(row.parallel_tasks)
    return list(groups.values())
