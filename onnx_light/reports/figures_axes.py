"""Pictures of a sweep: curves along an axis, and scaling with threads."""

from collections.abc import Callable, Sequence

from onnx_light.analysis.intervals import estimate_ratio
from onnx_light.analysis.overall import descriptor_speedup
from onnx_light.analysis.winners import contender
from onnx_light.records.report import Interval, Report, Row
from onnx_light.records.wording import (
    format_quantity,
    format_ratio,
    format_seconds,
)
from onnx_light.reports.axes import Axes, free_dims
from onnx_light.reports.facets import MOST_PICTURES, facet_title, sweeps
from onnx_light.reports.pivot import Line, Pivot, Rate, main_rate
from onnx_light.reports.plots import Dot, Plot, Plots, Scale, Series, series_colour
from onnx_light.reports.views import best_sets, grouped, set_label, subject_rows

__all__ = ["axis_curves", "set_curves", "thread_scaling"]

_MOST_SERIES = 8


def _plots(
    groups: dict[str, list[Series]], axis: str, y_scale: Callable[[list[float]], Scale]
) -> list[Plot]:
    """All on the same scales, so that they can be compared by eye."""
    dots = [dot for group in groups.values() for series in group for dot in series.dots]
    if not dots:
        return []
    sizes = sorted({dot.x for dot in dots})
    x = Scale(sizes, marks=sizes, wording=lambda size: f"{size:.0f}")
    # A wild interval runs off the edge, rather than squeezing the curves.
    ends = [min(max(end, d.y / 1.3), d.y * 1.3) for d in dots for end in d.interval or (d.y,)]
    y = y_scale(ends)
    return [Plot(title, axis, x, y, group) for title, group in groups.items()]


def _limited(caption: str, plots: Sequence[Plot]) -> list[Plots]:
    if len(plots) > MOST_PICTURES:
        caption += f" The first {MOST_PICTURES} of {len(plots):,} are drawn."
    if any(dot.interval for plot in plots for series in plot.series for dot in series.dots):
        caption += " Whiskers are 95% intervals."
    return [Plots(caption, plots[:MOST_PICTURES])] if plots else []


def _speed_dot(row: Row, axis: str, rate: Rate | None) -> Dot:
    latency = row.median_seconds or 0.0
    spread = estimate_ratio(row.round_seconds, [1.0] * len(row.round_seconds))
    interval: Interval | None = spread.interval if spread else None
    title = f"{row.name}, {row.runtime}: {format_seconds(latency)}"
    if rate and (speed := rate.of(row)):
        interval = interval and (speed * latency / interval[1], speed * latency / interval[0])
        return Dot(
            row.dims[axis], speed, interval, f"{title}, {format_quantity(speed)} {rate.unit}"
        )
    return Dot(row.dims[axis], latency, interval, title)


def _speed_plots(pivot: Pivot, lines: list[Line], dims: list[str]) -> list[Plots]:
    """A curve for each contender, or if there is only one, for each value of another dimension."""
    among, (*others, axis) = pivot.among, dims
    rows = [row for line in lines for row in line.rows.values() if row.is_timed]
    rate = main_rate(rows)
    rate = rate if rate and all(map(rate.of, rows)) else None
    values = {row.dims[others[-1]] for row in rows} if others else ()
    by_dim = others.pop() if not among and 0 < len(values) <= _MOST_SERIES else None

    def label(row: Row) -> str:
        if among:
            return pivot.contenders[contender(row, among)]
        return f"{by_dim}={row.dims[by_dim]}" if by_dim else ""

    labels = list(pivot.contenders.values() if among else dict.fromkeys(map(label, rows)))
    groups = {
        title: [
            Series(
                name,
                series_colour(labels.index(name)),
                sorted(_speed_dot(r, axis, rate) for r in curve),
            )
            for name, curve in grouped(facet, label).items()
        ]
        for title, facet in grouped(
            rows, lambda r: facet_title(r, pivot.axes, others, without=among)
        ).items()
    }
    if rate:
        plots = _plots(groups, axis, lambda ys: Scale(ys, log=False))
        return _limited(f"{rate.unit}: higher is better.", plots)
    plots = _plots(groups, axis, lambda ys: Scale(ys, wording=format_seconds))
    return _limited("Median latency, on logarithmic scales: lower is better.", plots)


def _peer_plots(pivot: Pivot, lines: list[Line], dims: list[str], subject: str) -> list[Plots]:
    """Ratios show what curves that span decades hide."""
    *others, axis = dims

    def series(number: int, peer: str, rows: list[Row]) -> Series:
        dots = [
            Dot(
                row.dims[axis],
                ratio,
                row.speedups_vs_peers_intervals.get(peer),
                f"{row.name}, {peer}: {format_ratio(ratio)}",
            )
            for row in rows
            if (ratio := 1.0 if peer == subject else row.speedups_vs_peers.get(peer))
        ]
        return Series(peer, series_colour(number), sorted(dots), "line" if number else "guide")

    ours = [line.rows[subject] for line in lines if subject in line.rows]
    facets = grouped(
        (r for r in ours if r.speedups_vs_peers), lambda r: facet_title(r, pivot.axes, others)
    )
    groups = {
        title: [series(number, peer, rows) for number, peer in enumerate(pivot.contenders)]
        for title, rows in facets.items()
    }
    caption = f"Each runtime's time ÷ that of {subject}: lower is better."
    return _limited(caption, _plots(groups, axis, _ratio_scale))


def axis_curves(pivot: Pivot, subject: str) -> list[Plots]:
    figures = []
    for lines, dims in sweeps(pivot):
        figures += [*_speed_plots(pivot, lines, dims), *_peer_plots(pivot, lines, dims, subject)]
    return figures[:MOST_PICTURES]


def _ratio_scale(values: list[float]) -> Scale:
    return Scale([*values, 1.0], wording=lambda value: f"{value:.3g}×")


def set_curves(report: Report, cpu_id: str, axes: Axes) -> list[Plots]:
    """Where the best set changes, the curves of their speedups cross."""
    shown = [0, *best_sets(report.tuning_by_cpu[cpu_id], _MOST_SERIES - 1)]
    rows = [r for r in subject_rows(report) if r.cpu_id == cpu_id and r.set_index in shown]
    figures = []
    for of_case in grouped(rows, axes.case).values():
        dims = sorted(free_dims(of_case), key=lambda n: len({r.dims.get(n) for r in of_case}))
        if dims and any(row.uses_kernel is not False for row in of_case):
            figures += _set_plots(of_case, dims, shown, axes)
    return figures[:MOST_PICTURES]


def _set_plots(rows: list[Row], dims: list[str], shown: list[int], axes: Axes) -> list[Plots]:
    *others, axis = dims

    def series(index: int, curve: list[Row]) -> Series:
        dots = sorted(
            Dot(
                r.dims[axis],
                r.speedup,
                r.speedup_interval if index else None,
                f"{r.name}: {format_ratio(r.speedup)}",
            )
            for r in curve
            if r.speedup
        )
        colour = series_colour(shown.index(index) - 1) if index else "faint"
        return Series(set_label(curve[0]), colour, dots, "line" if index else "guide")

    facets = grouped(rows, lambda row: facet_title(row, axes, others, without="descriptor"))
    groups = {
        title: [series(*curve) for curve in grouped(facet, lambda row: row.set_index).items()]
        for title, facet in facets.items()
    }
    return _limited("Each set's speedup over the default.", _plots(groups, axis, _ratio_scale))


def thread_scaling(pivot: Pivot) -> list[Plots]:
    """A curve for each runtime, or for each of one runtime's few points."""
    axes, rows = pivot.axes, pivot.rows
    few = len(axes.runtimes) == 1 and len({row.name for row in rows}) <= _MOST_SERIES
    curves = grouped(rows, lambda row: row.name if few else row.runtime)
    groups = {}
    for (model, isa), cpus in grouped(axes.cpus, lambda cpu: (cpu.model_name, cpu.isa)).items():
        if len({cpu.threads for cpu in cpus}) < 2:
            continue
        ideal = [Dot(cpu.threads, cpu.threads / cpus[0].threads) for cpu in cpus]
        series = [Series("ideal", "faint", ideal, "guide")]
        for number, (label, curve) in enumerate(curves.items()):
            dots = [Dot(cpus[0].threads, 1.0)]
            for cpu in cpus[1:]:
                if gain := descriptor_speedup(curve, cpu.id, cpus[0].id):
                    dots.append(Dot(cpu.threads, *gain, f"{label}: {format_ratio(gain.value)}"))
            series.append(Series(label, series_colour(number), dots))
        groups[f"{model}, {isa}"] = series
    return _limited("How each scales with threads.", _plots(groups, "threads", _ratio_scale))
