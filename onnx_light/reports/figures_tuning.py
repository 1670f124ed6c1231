"""Speedup against the tuned values: a curve for one parameter, and a heat map for more."""

import math
from collections.abc import Iterable
from statistics import fmean, pstdev
from typing import NamedTuple

from onnx_light.records.report import Report, SetMetrics, TuningComparison
from onnx_light.records.wording import format_parameters
from onnx_light.reports.figures import Forest, Mark, RatioScale, speedup_strip
from onnx_light.reports.views import grouped, set_speedup, set_values, subject_rows

__all__ = ["Curve", "HeatMap", "tuning_figures"]

_MOST_CASE_LINES = 30
_MOST_AXIS_LABELS = 12
_BEST_SETS = 10


class Point(NamedTuple):
    """A set. It has no mark if it was pruned, or if a case failed under it."""

    metrics: SetMetrics
    mark: Mark | None
    baseline: bool

    @property
    def title(self) -> str:
        figure = f"{self.mark.text} {self.mark.range_text}" if self.mark else self.absence
        return f"{format_parameters(self.metrics.parameters)}: {figure}"

    @property
    def absence(self) -> str:
        if self.metrics.pruned:
            return "pruned"
        return "timeout" if self.metrics.timed_out else "no result"


class Curve(NamedTuple):
    parameter: str
    criterion: str
    scale: RatioScale
    # By position along the axis; the values are evenly spaced, whatever their sizes.
    points: dict[float, Point]
    label_every: int
    # Each case's own speedups, by position.
    cases: dict[str, list[tuple[float, float]]]
    confirmed: Mark | None


class HeatMap(NamedTuple):
    across: str
    down: str
    caption: str
    columns: list[int | str]
    rows: dict[int | str, list[Point | None]]
    # The logarithm of the speedup that gets the deepest colour.
    extreme: float

    def depth(self, mark: Mark) -> int:
        return round(60 * abs(math.log(mark.ratio)) / self.extreme)


def _points(tuning: TuningComparison) -> list[Point]:
    points = []
    for index, metrics in enumerate(tuning.values):
        speedup = set_speedup(metrics, tuning)
        mark = Mark(speedup, metrics.speedup_interval, "") if speedup else None
        points.append(Point(metrics, mark, baseline=index == 0))
    return points


def _curve(report: Report, cpu_id: str, parameter: str, points: list[Point]) -> Curve:
    tuning = report.tuning_by_cpu[cpu_id]
    order = sorted(range(len(points)), key=lambda i: points[i].metrics.parameters[parameter])
    places = {index: round(100 * (rank + 0.5) / len(order), 2) for rank, index in enumerate(order)}
    rows = [
        row for row in subject_rows(report) if row.cpu_id == cpu_id and row.uses_kernel is not False
    ]
    cases = {
        name: sorted((places[r.set_index], r.speedup) for r in of_case if r.speedup)
        for name, of_case in grouped(rows, lambda row: row.name).items()
    }
    if not 1 < len(cases) <= _MOST_CASE_LINES:
        cases = {}
    confirmed = None
    if (again := tuning.confirmation) and again.speedup and tuning.verdict != "baseline":
        confirmed = Mark(again.speedup, again.interval, "")
    marks = [mark for mark in (confirmed, *(point.mark for point in points)) if mark]
    ratios = [ratio for mark in marks for ratio in (mark.ratio, *(mark.interval or ()))]
    return Curve(
        parameter,
        tuning.criterion,
        RatioScale(ratios + [speedup for line in cases.values() for _, speedup in line]),
        {places[index]: points[index] for index in order},
        math.ceil(len(points) / _MOST_AXIS_LABELS),
        cases,
        confirmed,
    )


def _influence(parameter: str, points: list[Point]) -> float:
    measured = [(p.metrics.parameters[parameter], math.log(p.mark.ratio)) for p in points if p.mark]
    by_value = grouped(measured, lambda pair: pair[0]).values()
    return pstdev(fmean(gain for _, gain in pairs) for pairs in by_value)


def _in_order(values: Iterable[int | str]) -> list[int | str]:
    """Numbers by their size, then words as they were given."""
    return sorted(dict.fromkeys(values), key=lambda v: v if isinstance(v, int) else math.inf)


def _heat_map(criterion: str, varying: list[str], points: list[Point]) -> HeatMap:
    strongest = sorted(varying, key=lambda name: -_influence(name, points))[:2]
    down, across = (name for name in varying if name in strongest)
    cells = grouped(points, lambda p: (p.metrics.parameters[down], p.metrics.parameters[across]))
    best = {
        place: max(group, key=lambda p: (p.metrics.selected, p.mark.ratio if p.mark else 0))
        for place, group in cells.items()
    }
    columns, rows = _in_order(c for _, c in best), _in_order(row for row, _ in best)
    caption = f"Speedup over the default set, by {criterion}."
    if others := [name for name in varying if name not in strongest]:
        caption += f" Each cell shows its best set over {', '.join(others)}."
    return HeatMap(
        across,
        down,
        caption,
        columns,
        {row: [best.get((row, c)) for c in columns] for row in rows},
        max([0.15, *(abs(math.log(p.mark.ratio)) for p in best.values() if p.mark)]),
    )


def _best_sets(tuning: TuningComparison, points: list[Point]) -> Forest:
    strips = [
        speedup_strip(set_values(point.metrics), point.mark.ratio, point.mark.interval)
        for point in points
        if point.mark
    ]
    strips.sort(key=lambda strip: -strip.marks[0].ratio)
    return Forest("", f"The best sets of {', '.join(tuning.parameter_names)}.", strips[:_BEST_SETS])


def tuning_figures(report: Report, cpu_id: str) -> list[Curve | HeatMap | Forest]:
    tuning = report.tuning_by_cpu[cpu_id]
    points = _points(tuning)
    varying = [
        name
        for name in tuning.parameter_names
        if len({metrics.parameters[name] for metrics in tuning.values}) > 1
    ]
    if not varying or not any(point.mark for point in points):
        return []
    if len(varying) > 1:
        return [_heat_map(tuning.criterion, varying, points), _best_sets(tuning, points)]
    if any(isinstance(metrics.parameters[varying[0]], str) for metrics in tuning.values):
        # Words have no order for a curve to follow.
        return [_best_sets(tuning, points)]
    return [_curve(report, cpu_id, varying[0], points)]
