"""Where the best parameter set changes along an axis."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import prod

from onnx_light.analysis.grid import Grid, latency
from onnx_light.analysis.intervals import estimate_ratio, mean_ratio
from onnx_light.records.report import BestAlong, BestRange, Row

__all__ = ["best_along_axes"]

# What two processes may differ by, for want of rounds that would tell.
_UNKNOWN_NOISE = 1.1

# A case's row under each set.
_Point = list[Row]


def best_along_axes(grid: Grid, noise_floor: float) -> list[BestAlong]:
    """A stretch ends only where its set is surely beaten, so noise alone draws no boundary."""
    lines: dict[tuple[str, str, tuple[tuple[str, int], ...]], list[_Point]] = defaultdict(list)
    for point in grid.counted:
        row = point[0]
        for axis in row.dims if latency(row, row) else ():
            fixed = tuple(item for item in row.dims.items() if item[0] != axis)
            lines[row.family, axis, fixed].append(point)
    return [
        BestAlong(
            base_name=name,
            axis=axis,
            fixed=dict(fixed),
            ranges=list(_stretches(points, axis, 1 + noise_floor / 100)),
        )
        for (name, axis, fixed), points in lines.items()
        if len(points) > 1 and len(grid.sets) > 1
    ]


def _stretches(points: list[_Point], axis: str, floor: float) -> Iterator[BestRange]:
    stretch: list[_Point] = []
    common: set[int] = set()
    for point in sorted(points, key=lambda point: point[0].dims[axis]):
        unbeaten = _unbeaten(point, floor)
        if stretch and common.isdisjoint(unbeaten):
            yield _range(stretch, common, axis)
            stretch = []
        common = common & unbeaten if stretch else unbeaten
        stretch.append(point)
    yield _range(stretch, common, axis)


def _unbeaten(point: _Point, floor: float) -> set[int]:
    rows = [row for row in point if latency(row, point[0])]
    best = min(rows, key=lambda row: row.median_seconds or 0.0)
    ratios = ((row, estimate_ratio(row.round_seconds, best.round_seconds)) for row in rows)
    return {best.set_index} | {
        row.set_index
        for row, ratio in ratios
        if ratio and (ratio.interval or [ratio.value / _UNKNOWN_NOISE])[0] <= floor
    }


def _range(stretch: Sequence[_Point], sets: set[int], axis: str) -> BestRange:
    def gain(index: int) -> float:
        return prod(point[index].speedup or 1.0 for point in stretch)

    # The current values stay unless they are beaten.
    chosen = 0 if 0 in sets else max(sorted(sets), key=gain)
    ratio = mean_ratio([(p[0].round_seconds, p[chosen].round_seconds) for p in stretch])
    return BestRange(
        first=stretch[0][0].dims[axis],
        last=stretch[-1][0].dims[axis],
        parameters=stretch[0][chosen].parameters,
        speedup=ratio.value if ratio else None,
        interval=ratio.interval if ratio and chosen else None,
    )
