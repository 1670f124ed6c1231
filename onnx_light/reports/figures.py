"""The geometry of the page's pictures. Positions are percentages; the template draws them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from onnx_light.analysis.overall import descriptor_speedup
from onnx_light.records.comparison import Comparison
from onnx_light.records.report import Interval, PeerSummary, Report, Row
from onnx_light.records.wording import format_interval, format_ratio, format_seconds
from onnx_light.reports.blocks import speedup_cell, tone_of
from onnx_light.reports.pivot import Pivot
from onnx_light.reports.plots import series_colour
from onnx_light.reports.views import (
    across_descriptors,
    compared_seconds,
    on_descriptor,
    subject_rows,
)

__all__ = [
    "Bar",
    "Bars",
    "Forest",
    "Mark",
    "Part",
    "RatioScale",
    "Strip",
    "comparison_forest",
    "descriptor_forest",
    "latency_bars",
    "peer_forest",
    "phase_bars",
    "speedup_strip",
]

_MOST_STRIPS = 40
_MOST_PHASE_BARS = 12
_PHASE_COLOURS = {
    "materialize": "rest",
    "setup": "series-1",
    "warm-up": "series-2",
    "measured": "series-0",
}
# The finest of these that gives no more than `_MOST_TICKS` labels the axis.
_TICK_LADDERS = (
    [round(0.5 + step * 0.02, 2) for step in range(76)],
    [round(0.5 + step * 0.05, 2) for step in range(31)],
    [round(0.5 + step * 0.1, 1) for step in range(16)],
    [0.25, 0.35, 0.5, 0.7, 1, 1.5, 2, 3, 4],
    [2.0**power for power in range(-8, 9)],
    [10.0**power for power in range(-3, 4)],
)
_MOST_TICKS = 9


class RatioScale:
    """A logarithmic axis that holds 1, so that half and double lie equally far from it."""

    def __init__(self, ratios: Iterable[float]) -> None:
        logs = [-0.03, 0.03, *(math.log(min(max(ratio, 1e-3), 1e3)) for ratio in ratios)]
        margin = (max(logs) - min(logs)) * 0.07
        self._low, self._high = min(logs) - margin, max(logs) + margin

    def __call__(self, ratio: float) -> float:
        share = (math.log(max(ratio, 1e-300)) - self._low) / (self._high - self._low)
        return round(100 * min(max(share, 0), 1), 2)

    @property
    def ticks(self) -> list[float]:
        low, high = math.exp(self._low), math.exp(self._high)
        for ladder in _TICK_LADDERS:
            ticks = [tick for tick in ladder if low <= tick <= high]
            if ladder[0] <= low and high <= ladder[-1] and len(ticks) <= _MOST_TICKS:
                break
        return ticks


class Mark(NamedTuple):
    ratio: float
    interval: Interval | None
    # A tone, or a series: the class that colours it.
    colour: str

    @property
    def text(self) -> str:
        return format_ratio(self.ratio)

    @property
    def range_text(self) -> str:
        return format_interval(self.interval)


class Strip(NamedTuple):
    label: str
    marks: list[Mark]


@dataclass
class Forest:
    """Ratios with their intervals, a strip for each name, around the line of no change."""

    title: str
    caption: str
    strips: list[Strip]
    legend: list[tuple[str, str]] = field(default_factory=list)

    def __post_init__(self) -> None:
        if len(self.strips) > _MOST_STRIPS:
            half = _MOST_STRIPS // 2
            self.caption += f" Of {len(self.strips):,}, the {half} at each end are drawn."
            self.strips = self.strips[:half] + self.strips[-half:]
        marks = [mark for strip in self.strips for mark in strip.marks]
        ratios = [mark.ratio for mark in marks]
        # A wild interval runs off the edge, rather than squeezing all the others.
        low, high = min(ratios, default=1) / 1.5, max(ratios, default=1) * 1.5
        ends = [min(max(end, low), high) for mark in marks for end in mark.interval or ()]
        self.scale = RatioScale(ratios + ends)


def speedup_strip(label: str, speedup: float, interval: Interval | None) -> Strip:
    return Strip(label, [Mark(speedup, interval, tone_of(speedup_cell(speedup, interval)))])


def _ascending(strips: Iterable[Strip]) -> list[Strip]:
    return sorted((strip for strip in strips if strip.marks), key=lambda s: s.marks[0].ratio)


def peer_forest(report: Report, peer: PeerSummary) -> Forest:
    where = on_descriptor(report, peer.cpu_id)
    return Forest(
        f"Against {peer.runtime}{where}",
        f"The time of {peer.runtime} ÷ that of {report.subject}, which is faster to the right.",
        _ascending(
            speedup_strip(row.name, speedup, row.speedups_vs_peers_intervals.get(peer.runtime))
            for row in subject_rows(report)
            if row.cpu_id == peer.cpu_id and not row.set_index
            if (speedup := row.speedups_vs_peers.get(peer.runtime))
        ),
    )


def descriptor_forest(report: Report) -> Forest:
    first, *others = (cpu.id for cpu in report.cpus)
    legend = [(series_colour(number), cpu_id) for number, cpu_id in enumerate(others)]

    def strip(rows: list[Row]) -> Strip:
        ratios = ((descriptor_speedup(rows, cpu_id, first), colour) for colour, cpu_id in legend)
        return Strip(rows[0].name, [Mark(*ratio, colour) for ratio, colour in ratios if ratio])

    strips = _ascending(map(strip, across_descriptors(report)))
    return Forest("Descriptors side by side", f"Speedup over {first}, by case.", strips, legend)


def comparison_forest(comparison: Comparison) -> Forest:
    tones = {"faster": "good", "slower": "bad"}
    strips = _ascending(
        Strip(
            comparison.title_of(case),
            [Mark(case.ratio, case.interval, tones.get(case.verdict, ""))],
        )
        for case in comparison.cases
    )
    a, b = (comparison.a.label, comparison.b.label) if comparison.paired else ("A", "B")
    caption = f"The time of {b} ÷ that of {a}, with 95% intervals: to the right is slower."
    return Forest("Change by case", caption, strips[::-1])


class Part(NamedTuple):
    width: float
    colour: str
    title: str


class Bar(NamedTuple):
    label: str
    total: str
    parts: list[Part]


class Bars(NamedTuple):
    caption: str
    legend: list[tuple[str, str]]
    bars: list[Bar]


def latency_bars(pivot: Pivot) -> Bars:
    """The contenders of a single point."""
    rows = pivot.lines[0].rows
    longest = max(compared_seconds(row) or 0.0 for row in rows.values())
    bars = []
    for number, (contender, name) in enumerate(pivot.contenders.items()):
        if (row := rows.get(contender)) and row.is_timed and (seconds := compared_seconds(row)):
            text = format_seconds(seconds)
            part = Part(100 * seconds / longest, series_colour(number), text)
            bars.append(Bar(name, text, [part]))
        else:
            bars.append(Bar(name, row.status if row else "", []))
    return Bars("Shorter is better.", [], bars)


def _phase_times(row: Row) -> list[float]:
    times = (row.materialization_seconds, row.setup_seconds, row.warmup_seconds, row.run_seconds)
    return [time or 0.0 for time in times]


def _phase_bar(label: str, times: Sequence[float]) -> Bar:
    parts = [
        Part(100 * time / sum(times), colour, f"{name}: {format_seconds(time)}")
        for (name, colour), time in zip(_PHASE_COLOURS.items(), times, strict=True)
    ]
    return Bar(label, format_seconds(sum(times)), parts)


def phase_bars(report: Report) -> Bars:
    """The whole run, then its longest cases at their default values."""

    def label(row: Row) -> str:
        return row.name + on_descriptor(report, row.cpu_id)

    rows = [row for row in subject_rows(report) if sum(_phase_times(row)) > 0]
    longest = sorted((r for r in rows if not r.set_index), key=lambda r: -sum(_phase_times(r)))
    bars = [_phase_bar(label(row), _phase_times(row)) for row in longest[:_MOST_PHASE_BARS]]
    if len(rows) > 1:
        totals = [sum(times) for times in zip(*map(_phase_times, rows), strict=True)]
        bars.insert(0, _phase_bar(f"All {len(rows):,} rows", totals))
    legend = [(colour, name) for name, colour in _PHASE_COLOURS.items()]
    return Bars("Each phase's share, in the longest cases.", legend, bars)
