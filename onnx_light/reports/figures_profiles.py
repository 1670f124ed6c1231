"""Pictures of a profile: each runtime's time by operator, and the steps under the CPU's roof."""

from onnx_light.analysis.profiles import by_operator
from onnx_light.records.profile import Step
from onnx_light.records.wording import format_quantity, format_seconds, some_of
from onnx_light.reports.figures import Bar, Bars, Part
from onnx_light.reports.outline_profiles import Profiled
from onnx_light.reports.plots import Dot, Plot, Plots, Scale, Series, series_colour
from onnx_light.reports.views import grouped

__all__ = ["operator_bars", "roofline"]

_NAMED_OPERATORS = 8
_OTHERS = "others"
# Lesser steps are mostly the cost of a call, and would only stretch the axes.
_LEAST_SHARE = 0.0005


def _colours(point: Profiled) -> dict[str, str]:
    """For the costliest operators of any runtime."""
    totals = [
        total for row in (point.row, *point.peers) for total in by_operator(row.profile or ())
    ]
    names = list(dict.fromkeys(t.op for t in sorted(totals, key=lambda total: -total.seconds)))
    return {op: series_colour(n) for n, op in enumerate(names[:_NAMED_OPERATORS])} | {
        _OTHERS: "rest"
    }


def operator_bars(point: Profiled) -> Bars:
    colours, rows = _colours(point), (point.row, *point.peers)
    totals = [sum(step.seconds for step in row.profile or ()) for row in rows]
    bars = []
    used: set[str] = set()
    for row, total in zip(rows, totals, strict=True):
        groups = grouped(row.profile or (), lambda step: step.op if step.op in colours else _OTHERS)
        sums = {op: sum(step.seconds for step in groups[op]) for op in colours if op in groups}
        parts = [
            Part(100 * seconds / max(totals), colours[op], f"{op}: {format_seconds(seconds)}")
            for op, seconds in sums.items()
        ]
        bars.append(Bar(row.runtime, format_seconds(total), parts))
        used |= sums.keys()
    legend = [(colour, op) for op, colour in colours.items() if op in used]
    return Bars("One iteration, by operator.", legend, bars)


def roofline(point: Profiled) -> list[Plots]:
    peak, colours, total = point.peak, _colours(point), point.seconds
    steps = [
        step
        for step in point.steps
        if step.flops and step.bytes and step.seconds > total * _LEAST_SHARE
    ]
    if not (steps and peak and peak.flops_per_second and peak.bytes_per_second):
        return []

    def dot(step: Step) -> Dot:
        speed = (step.flops or 0) / step.seconds / 1e9
        title = f"{step.op} {some_of(step.nodes, 1)}: {format_seconds(step.seconds)}"
        title += f", {format_quantity(speed)} GFLOP/s"
        radius = round(2.5 + 14 * (step.seconds / total) ** 0.5, 1)
        return Dot((step.flops or 0) / (step.bytes or 1), speed, None, title, radius)

    steps = sorted(steps, key=lambda step: -step.seconds)
    groups = grouped(steps, lambda step: step.op if step.op in colours else _OTHERS)
    series = [Series(op, colours[op], [*map(dot, group)], "dots") for op, group in groups.items()]
    dots = [dot for each in series for dot in each.dots]
    ridge = peak.flops_per_second / peak.bytes_per_second
    xs = [min(ridge / 4, *(d.x for d in dots)), ridge, max(ridge * 4, *(d.x for d in dots))]
    roof = [Dot(x, min(peak.flops_per_second, x * peak.bytes_per_second) / 1e9) for x in xs]
    plot = Plot(
        "",
        "operations for each byte moved",
        Scale(xs),
        Scale(d.y for d in (*dots, *roof)),
        [Series("measured peak", "faint", roof, "guide"), *series],
    )
    caption = (
        "Roofline: each step's GFLOP/s. A large dot far below the roof is worth a better kernel."
    )
    return [Plots(caption, [plot])]
