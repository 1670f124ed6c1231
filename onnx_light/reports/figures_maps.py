"""Heat maps of two axes: who is the fastest at each point, or how fast the only one is."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

from onnx_light.records.report import Row
from onnx_light.records.wording import (
    format_interval,
    format_quantity,
    format_ratio,
    format_seconds,
)
from onnx_light.reports.facets import MOST_PICTURES, facet_title, sweeps
from onnx_light.reports.pivot import Line, Pivot, main_rate
from onnx_light.reports.plots import series_colour
from onnx_light.reports.views import grouped

__all__ = ["Maps", "axis_maps"]


class Tile(NamedTuple):
    text: str
    note: str
    title: str
    # The variable of its colour, and how much of that it has, in percent.
    hue: str = "wash"
    depth: int = 0


class Map(NamedTuple):
    title: str
    across: str
    down: str
    columns: list[int]
    rows: dict[int, list[Tile | None]]


class Maps(NamedTuple):
    caption: str
    legend: list[tuple[str, str]]
    maps: list[Map]


def _winner_tile(line: Line, pivot: Pivot) -> Tile:
    if (winner := line.winner) is None:
        return Tile("", "nothing to compare", line.point.name)
    name, lead = pivot.contenders[winner.fastest], format_ratio(winner.lead)
    title = f"{name}: {lead} the speed of {pivot.contenders[winner.runner_up]}"
    note = f"{name}\n{format_interval(winner.interval)}"
    if winner.beyond_noise is False:
        return Tile(f"{lead} ?", note, f"{title}, within noise")
    hue = series_colour(list(pivot.contenders).index(winner.fastest))
    return Tile(lead, note, title, hue, round(18 + 32 * min(math.log2(max(winner.lead, 1)), 1)))


def _speed_tiles(lines: list[Line]) -> Callable[[Line], Tile]:
    rows = [line.point for line in lines if line.point.is_timed]
    rate = main_rate(rows)

    def level(row: Row) -> float:
        return (rate.of(row) or 0.0) if rate else math.log(row.median_seconds or 1)

    low, high = min(map(level, rows), default=0), max(map(level, rows), default=0)

    def tile(line: Line) -> Tile:
        if not (row := line.point).is_timed:
            return Tile("", row.status, row.name)
        latency, depth = (
            format_seconds(row.median_seconds),
            50 * (level(row) - low) / (high - low or 1),
        )
        text, note = (
            (f"{format_quantity(rate.of(row))} {rate.unit}", latency) if rate else (latency, "")
        )
        return Tile(text, note, row.name, series_colour(0 if rate else 1), round(depth))

    return tile


def _maps(pivot: Pivot, lines: list[Line], dims: list[str]) -> Iterator[Map]:
    *others, down, across = dims
    tile = (lambda line: _winner_tile(line, pivot)) if pivot.among else _speed_tiles(lines)
    facets = grouped(lines, lambda x: facet_title(x.point, pivot.axes, others, without=pivot.among))
    for title, facet in facets.items():
        tiles = {(x.point.dims[down], x.point.dims[across]): tile(x) for x in facet}
        columns, rows = sorted({c for _, c in tiles}), sorted({r for r, _ in tiles})
        yield Map(
            title, across, down, columns, {r: [tiles.get((r, c)) for c in columns] for r in rows}
        )


def axis_maps(pivot: Pivot) -> list[Maps]:
    maps = [m for lines, dims in sweeps(pivot) if len(dims) > 1 for m in _maps(pivot, lines, dims)]
    caption, legend = "A deeper colour is a higher figure.", []
    if pivot.among:
        caption = f"The fastest {pivot.among} at each point, and its lead over the next."
        if any(line.winner and line.winner.interval for line in pivot.lines):
            caption += (
                " Ranges are 95% intervals. ? marks a lead that may be noise, allowing for the"
                " other rivals and points."
            )
        legend = [(series_colour(n), name) for n, name in enumerate(pivot.contenders.values())]
    if len(maps) > MOST_PICTURES:
        caption += f" The first {MOST_PICTURES} of {len(maps):,} are drawn."
    return [Maps(caption, legend, maps[:MOST_PICTURES])] if maps else []
