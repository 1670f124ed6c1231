"""Ranks the parameter sets of a report, from its rows alone."""

from collections.abc import Mapping

from msgspec.structs import replace

from onnx_light.analysis.advice import advise, persist_command
from onnx_light.analysis.along import best_along_axes
from onnx_light.analysis.criteria import Metrics, select_index, set_metrics
from onnx_light.analysis.grid import Grid, arrange, latency
from onnx_light.analysis.intervals import estimate_ratio
from onnx_light.analysis.relevance import relevance_warnings
from onnx_light.analysis.verdicts import PairedRound, round_speedups
from onnx_light.records.report import (
    Confirmation,
    Interval,
    Report,
    Row,
    SetMetrics,
    TuningComparison,
)
from onnx_light.records.task import TunedKernel

__all__ = ["rank_sets"]


def rank_sets(
    report: Report,
    tuned: TunedKernel | None,
    criterion: str,
    confirmations: Mapping[str, Confirmation],
    noise_floor: float = 2.0,
) -> Report:
    """The report with its rows' speedups and one comparison for each descriptor.

    `tuned` is None where the sets are options of the subject.
    """
    tuned = tuned or TunedKernel("", "", "")
    subject = report.subject
    baselines = {(r.name, r.cpu_id, r.runtime): r for r in report.cases if not r.set_index}
    rows = [
        _with_speedup(row, baselines[row.name, row.cpu_id, subject])
        if row.runtime == subject
        else row
        for row in report.cases
    ]
    report = replace(report, cases=rows)
    comparisons = {}
    for cpu in report.cpus:
        grid = arrange(report, cpu.id, tuned.kernel)
        if not grid.sets:
            continue
        comparison = _with_verdict(_compare(grid, tuned, criterion), confirmations.get(cpu.id))
        gain = comparison.confirmation if comparison.verdict == "faster" else None
        comparisons[cpu.id] = replace(
            comparison,
            runtime=subject,
            warnings=[*relevance_warnings(grid, cpu), *_data_warnings(grid)],
            advice=advise(comparison, grid),
            persist_command=persist_command(comparison, cpu, report)
            if gain and tuned.kernel
            else None,
            apply_code=gain.code if gain else None,
            best_along=best_along_axes(grid, noise_floor),
        )
    only = next(iter(comparisons.values())) if len(comparisons) == 1 else None
    return replace(report, tuning_by_cpu=comparisons, tuning_comparison=only)


def _with_speedup(row: Row, baseline: Row) -> Row:
    comparable = latency(baseline, baseline) and latency(row, baseline)
    ratio = estimate_ratio(baseline.round_seconds, row.round_seconds) if comparable else None
    speedup, interval = ratio or (None, None)
    if interval and row is baseline:
        interval = 1.0, 1.0
    return replace(row, speedup=speedup, speedup_interval=interval)


def _compare(grid: Grid, tuned: TunedKernel, criterion: str) -> TuningComparison:
    latencies = [
        [latency(rows[index], rows[0]) for rows in grid.counted] for index in range(len(grid.sets))
    ]
    metrics = [set_metrics(of_set, latencies[0]) for of_set in latencies]
    selected = select_index(metrics, criterion)
    values = [
        replace(_describe_set(grid, index, of_set, criterion), selected=index == selected)
        for index, of_set in enumerate(metrics)
    ]
    return TuningComparison(
        kernel=tuned.kernel,
        element_type=tuned.element_type,
        implementation=tuned.implementation,
        criterion=criterion,
        parameter_names=list(grid.sets[0]),
        baseline_parameters=grid.sets[0],
        selected_parameters=None if selected is None else grid.sets[selected],
        values=values,
        cases_using_kernel=len(grid.counted),
    )


def _describe_set(grid: Grid, index: int, metrics: Metrics, criterion: str) -> SetMetrics:
    rows, comparable = grid.column(index), metrics["median_speedup"] is not None
    described = SetMetrics(
        parameters=grid.sets[index],
        timed_out=any(row.status == "timeout" for row in rows),
        pruned=any(of_case[index].status == "pruned" for of_case in grid.cases),
        speedup_interval=_set_interval(grid.column(0), rows, criterion) if comparable else None,
    )
    return replace(described, **metrics)


def _set_interval(baseline: list[Row], rows: list[Row], criterion: str) -> Interval | None:
    if any(row.speedup_interval is None for row in rows):
        return None
    old, new = (zip(*(r.round_seconds for r in side), strict=False) for side in (baseline, rows))
    rounds = [PairedRound(*pair) for pair in zip(old, new, strict=True)]
    overall = PairedRound(*([r.median_seconds or 0.0 for r in side] for side in (baseline, rows)))
    speedups = round_speedups(criterion, rounds)
    ratio = estimate_ratio(speedups, [1.0] * len(speedups))
    (value,) = round_speedups(criterion, [overall])
    if not (ratio and ratio.interval):
        return None
    if rows == baseline:
        return 1.0, 1.0
    # A ratio of medians can lie just outside the interval of the paired ratios.
    return min(ratio.interval[0], value), max(ratio.interval[1], value)


def _with_verdict(
    comparison: TuningComparison, confirmation: Confirmation | None
) -> TuningComparison:
    selection = comparison.selected_parameters, comparison.criterion
    if comparison.values[0].selected:
        return replace(comparison, verdict="baseline")
    if confirmation and (confirmation.parameters, confirmation.criterion) == selection:
        return replace(comparison, verdict=confirmation.verdict, confirmation=confirmation)
    return comparison


def _data_warnings(grid: Grid) -> list[str]:
    return [
        f"{rows[0].name} had other data under some sets than under the baseline, so those cannot"
        " be compared. Install the same numpy and onnx on every worker."
        for rows in grid.counted
        if len({row.case_hash for row in rows if row.status == "completed"}) > 1
    ]
