"""Ranks the parameter sets of a report, from its rows alone."""

from collections.abc import Mapping

from onnx_light.analysis.advice import advise, persist_command
from onnx_light.analysis.criteria import Metrics, select_index, set_metrics
from onnx_light.analysis.grid import Grid, arrange, latency
from onnx_light.analysis.intervals import median_interval, ratio_interval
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
    report: Report, tuned: TunedKernel, criterion: str, confirmations: Mapping[str, Confirmation]
) -> None:
    """Fill in the rows' speedups and one comparison for each descriptor."""
    comparisons = {}
    for cpu in report.cpus:
        grid = arrange(report.cases, cpu.id, tuned.kernel)
        if not grid.sets:
            continue
        for rows in grid.cases:
            _fill_speedups(rows)
        comparison = _compare(grid, tuned, criterion)
        _attach_verdict(comparison, confirmations.get(cpu.id))
        comparison.warnings = [*relevance_warnings(grid, cpu), *_data_warnings(grid)]
        comparison.advice = advise(comparison, grid)
        if comparison.verdict == "faster":
            comparison.persist_command = persist_command(comparison, cpu, report)
        comparisons[cpu.id] = comparison
    report.tuning_by_cpu = comparisons
    report.tuning_comparison = next(iter(comparisons.values())) if len(comparisons) == 1 else None


def _fill_speedups(rows: list[Row]) -> None:
    baseline = rows[0]
    reference = latency(baseline, baseline)
    for row in rows:
        row.speedup = row.speedup_interval = None
        if reference and (own := latency(row, baseline)):
            row.speedup = reference / own
            interval = ratio_interval(baseline.round_seconds, row.round_seconds)
            row.speedup_interval = _including(interval, row.speedup)


def _including(interval: Interval | None, value: float) -> Interval | None:
    """A ratio of medians can lie just outside the interval of the paired ratios."""
    return interval and (min(interval[0], value), max(interval[1], value))


def _compare(grid: Grid, tuned: TunedKernel, criterion: str) -> TuningComparison:
    latencies = [
        [latency(rows[index], rows[0]) for rows in grid.counted] for index in range(len(grid.sets))
    ]
    metrics = [set_metrics(of_set, latencies[0]) for of_set in latencies]
    selected = select_index(metrics, criterion)
    values = [_describe_set(grid, index, of_set, criterion) for index, of_set in enumerate(metrics)]
    if selected is not None:
        values[selected].selected = True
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
    described = SetMetrics(
        parameters=grid.sets[index],
        timed_out=any(row.status == "timeout" for row in grid.column(index)),
        pruned=any(rows[index].status == "pruned" for rows in grid.cases),
    )
    for name, value in metrics.items():
        setattr(described, name, value)
    if described.median_speedup is not None:
        described.speedup_interval = _set_interval(grid.column(0), grid.column(index), criterion)
    return described


def _set_interval(baseline: list[Row], rows: list[Row], criterion: str) -> Interval | None:
    if any(row.speedup_interval is None for row in rows):
        return None
    old, new = (zip(*(r.round_seconds for r in side), strict=False) for side in (baseline, rows))
    rounds = [PairedRound(*pair) for pair in zip(old, new, strict=True)]
    overall = PairedRound(*([r.median_seconds or 0.0 for r in side] for side in (baseline, rows)))
    interval = median_interval(round_speedups(criterion, rounds))
    return _including(interval, round_speedups(criterion, [overall])[0])


def _attach_verdict(comparison: TuningComparison, confirmation: Confirmation | None) -> None:
    selection = comparison.selected_parameters, comparison.criterion
    if comparison.values[0].selected:
        comparison.verdict = "baseline"
    elif confirmation and (confirmation.parameters, confirmation.criterion) == selection:
        comparison.verdict = confirmation.verdict
        comparison.confirmation = confirmation


def _data_warnings(grid: Grid) -> list[str]:
    return [
        f"{rows[0].name} had other data under some sets than under the baseline, so those cannot"
        " be compared. Install the same numpy and onnx on every worker."
        for rows in grid.counted
        if len({row.case_hash for row in rows if row.status == "completed"}) > 1
    ]
