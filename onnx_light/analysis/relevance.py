"""Spots parameters whose values could not have changed how any measured case ran."""

from onnx_light.analysis.grid import Grid
from onnx_light.records.cpu import CpuDescriptor

__all__ = ["is_threshold", "relevance_warnings"]


def is_threshold(name: str) -> bool:
    """Whether a kernel splits its work over threads from this value on."""
    return name.startswith("parallel.minimum_")


def relevance_warnings(grid: Grid, cpu: CpuDescriptor) -> list[str]:
    warnings = []
    for name in grid.sets[0]:
        values = {parameters[name] for parameters in grid.sets}
        if len(values) > 1 and grid.counted and (reason := _why_not(name, values, grid, cpu)):
            warnings.append(f"{name} could not have mattered: {reason}.")
    return warnings


def _why_not(name: str, values: set[int], grid: Grid, cpu: CpuDescriptor) -> str | None:
    if name.startswith("parallel.") and cpu.threads == 1:
        return "with one thread nothing runs in parallel. Run with --threads 2 or more"
    sizes = _work_sizes(grid)
    lowest, highest = min(values), max(values)
    if not is_threshold(name) or not sizes or any(lowest <= size < highest for size in sizes):
        return None
    unit = name.removeprefix("parallel.minimum_")
    tune = "let `onnx-light kernel --tune` choose the sizes"
    if max(sizes) < lowest:
        return (
            f"every input is below all the values tried (the largest has {max(sizes):,} {unit}),"
            f" so every set ran on one thread. Use --mode benchmark or lower values, or {tune}"
        )
    if min(sizes) >= highest:
        return (
            f"every input reaches all the values tried (the smallest has {min(sizes):,} {unit}),"
            f" so every set ran in parallel. Add smaller cases or higher values, or {tune}"
        )
    return (
        f"no input has between {lowest:,} and {highest:,} {unit}, so every set ran each case"
        f" alike. Add cases of such sizes, or {tune}"
    )


def _work_sizes(grid: Grid) -> set[int]:
    """All that the kernel compared with its threshold; empty unless known for every case."""
    by_case = [{size for row in rows for size in row.work_sizes} for rows in grid.counted]
    return set().union(*by_case) if all(by_case) else set()
