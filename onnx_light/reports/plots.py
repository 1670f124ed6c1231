"""Pictures with two axes. Positions are percentages; the page's template draws them."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from onnx_light.records.report import Interval

__all__ = ["Dot", "Plot", "Plots", "Scale", "Series", "series_colour"]

_SERIES_COLOURS = 8
_MOST_TICKS = 7


def series_colour(position: int) -> str:
    return f"series-{position % _SERIES_COLOURS}"


def _short(value: float) -> str:
    return f"{value:,.0f}" if value >= 1000 else f"{value:.3g}"


class Scale:
    """A linear one starts at zero. `marks` are where its ticks go, in place of round numbers."""

    def __init__(
        self,
        values: Iterable[float],
        *,
        log: bool = True,
        marks: Sequence[float] = (),
        wording: Callable[[float], str] = _short,
    ) -> None:
        values = list(values)
        self._log, self._marks, self._wording = log and min(values) > 0, marks, wording
        low, high = self._place(min(values)) if self._log else 0.0, self._place(max(values))
        margin = (high - low) * 0.06 or 0.1
        self._low, self._high = low - margin * self._log, high + margin

    def _place(self, value: float) -> float:
        return math.log10(max(value, 1e-300)) if self._log else value

    def __call__(self, value: float) -> float:
        share = (self._place(value) - self._low) / (self._high - self._low)
        return round(100 * min(max(share, 0), 1), 2)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """Positions and labels, far enough apart to be read."""
        ticks: list[tuple[float, str]] = []
        for value in sorted(self._marks) or self._round_numbers():
            if not ticks or self(value) - ticks[-1][0] >= 9:
                ticks.append((self(value), self._wording(value)))
        return ticks

    def _round_numbers(self) -> list[float]:
        low, high = (10**self._low, 10**self._high) if self._log else (self._low, self._high)
        if self._log and high > 6 * low:
            powers = range(math.floor(self._low), math.ceil(self._high))
            for digits in ((1, 2, 5), (1, 3), (1,)):
                values = [x for p in powers for d in digits if low <= (x := d * 10.0**p) <= high]
                if len(values) <= _MOST_TICKS:
                    break
            return values
        decade = 10.0 ** math.floor(math.log10((high - low) / _MOST_TICKS))
        step = next(d * decade for d in (1, 2, 5, 10) if high - low <= d * decade * _MOST_TICKS)
        return [n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1)]


class Dot(NamedTuple):
    x: float
    y: float
    interval: Interval | None = None
    title: str = ""
    radius: float = 3.5


class Series(NamedTuple):
    label: str
    colour: str
    dots: Sequence[Dot]
    # `line` has dots too, `dots` has no line, and a `guide` is a dashed line alone.
    style: str = "line"


class Plot(NamedTuple):
    title: str
    x_title: str
    x: Scale
    y: Scale
    series: Sequence[Series]


@dataclass(frozen=True)
class Plots:
    """Small plots side by side, under one legend."""

    caption: str
    plots: Sequence[Plot] = field(default_factory=list)

    @property
    def across(self) -> int:
        """How many stand in a row of a wide page."""
        count = len(self.plots)
        return count if count <= 4 else 3 if count in (5, 6, 9) else 4

    @property
    def legend(self) -> list[tuple[str, str]]:
        keys = ((series.colour, series.label) for plot in self.plots for series in plot.series)
        return [key for key in dict.fromkeys(keys) if key[1]]
