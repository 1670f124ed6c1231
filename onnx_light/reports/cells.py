"""Numbers as cells of a table: text for the reader, with the value to sort by."""

from collections.abc import Callable

from onnx_light.records.report import Interval, Row
from onnx_light.records.wording import (
    MISSING,
    format_bytes,
    format_estimate,
    format_interval,
    format_quantity,
    format_seconds,
)
from onnx_light.reports.blocks import Caution, Figure, speedup_cell, tone_of

__all__ = [
    "bytes_cell",
    "count_cell",
    "interval_cell",
    "latency_cell",
    "quantity_cell",
    "ranged_speedup_cell",
    "seconds_cell",
    "share_cell",
]


def _cell(value: float | None, wording: Callable[..., str], tone: str = "") -> str:
    return MISSING if value is None else Figure(wording(value), value, tone)


def seconds_cell(seconds: float | None, tone: str = "") -> str:
    return _cell(seconds, format_seconds, tone)


def bytes_cell(count: int | None) -> str:
    return _cell(count, format_bytes)


def count_cell(count: int | None) -> str:
    return _cell(count, str)


def quantity_cell(value: float | None) -> str:
    return _cell(value, format_quantity)


def share_cell(share: float | None) -> str:
    return _cell(share, lambda value: f"{value:.{0 if value >= 0.0995 else 1}%}")


def interval_cell(interval: Interval | None) -> str:
    return Figure(format_interval(interval), interval[0], "faint") if interval else ""


def ranged_speedup_cell(speedup: float | None, interval: Interval | None) -> str:
    text, tone = format_estimate(speedup, interval), tone_of(speedup_cell(speedup, interval))
    return text if speedup is None else Figure(text, speedup, tone)


def latency_cell(row: Row | None) -> str:
    """A row that did not complete shows its status instead."""
    if row is None:
        return MISSING
    if row.status != "completed":
        return Caution(row.status)
    return seconds_cell(row.median_seconds)
