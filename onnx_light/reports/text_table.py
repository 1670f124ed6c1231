"""A table within a terminal's width. Nothing is cut: what does not fit moves down."""

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Protocol

from rich.cells import cell_len

from onnx_light.records.wording import printable
from onnx_light.reports.blocks import Faint, Table, tone_of

__all__ = ["table_lines"]

_GAP = "  "


class Pen(Protocol):
    width: int

    def paint(self, text: str, tone: str) -> str: ...

    def paragraph(self, text: str, *, first: str = "", rest: str = "") -> Iterator[str]: ...


def _cells(text: str) -> int:
    return len(text) if text.isascii() and text.isprintable() else cell_len(printable(text))


def _typical(lengths: Iterable[int]) -> int:
    """The length that four in five do not exceed."""
    ordered = sorted(lengths) or [0]
    return ordered[len(ordered) * 4 // 5]


def _halved(title: str) -> str:
    """On two lines, broken at the space, or else the mark, that is nearest to its middle."""
    breaks = [mark.end() for mark in re.finditer(" " if " " in title else r"[_.-](?=.)", title)]
    if "\n" in title or not breaks:
        return title
    middle = min(breaks, key=lambda position: abs(2 * position - len(title)))
    return f"{title[:middle].rstrip()}\n{title[middle:]}"


def table_lines(table: Table, pen: Pen) -> Iterator[str]:
    """Columns that do not fit go on in a further panel, under the same keys."""
    count = len(table.header) - table.remarks
    figures = [max((_cells(row[at]) for row in table.rows), default=0) for at in range(count)]
    if not table.numeric[0]:
        # A name that is longer than this may go on a line of its own.
        figures[0] = min(_typical(_cells(row[0]) for row in table.rows), pen.width // 3)

    def widths(header: Sequence[str]) -> list[int]:
        titles = (max(map(_cells, title.split("\n"))) for title in header)
        return [max(pair) for pair in zip(figures, titles, strict=False)]

    header = list(table.header)
    short = [_halved(title) for title in header[:count]] + header[count:]
    remark = len(_GAP) + _typical(_cells(row[-1]) for row in table.rows) if table.remarks else 0
    long_span, short_span = _span(widths(header)), _span(widths(short))
    if long_span > pen.width or short_span + remark <= pen.width < long_span + remark:
        gains = [long - less for long, less in zip(widths(header), widths(short), strict=True)]
        header[:count] = [(short if gain > 2 else header)[at] for at, gain in enumerate(gains)]
    panels = _panels(table, widths(header), pen.width)
    for number, columns in enumerate(panels):
        yield from [""] if number else []
        last = columns is panels[-1]
        yield from _panel(table, header, columns, widths(header), pen, table.remarks and last)


def _span(widths: Sequence[int]) -> int:
    return sum(widths) + len(_GAP) * (len(widths) - 1)


def _panels(table: Table, widths: Sequence[int], room: int) -> list[list[int]]:
    keys = list(range(table.keys))
    groups = {group.start: group for group in table.groups}
    panels = [list(keys)]
    for column in range(table.keys, len(widths)):
        needed = groups.get(column, [column])
        full = _span([widths[at] for at in (*panels[-1], *needed)]) > room
        if full and panels[-1] != keys:
            panels.append(list(keys))
        panels[-1].append(column)
    return panels


def _panel(
    table: Table,
    header: Sequence[str],
    columns: Sequence[int],
    widths: list[int],
    pen: Pen,
    remarks: bool,
) -> Iterator[str]:
    room = pen.width - _span([0, *(widths[at] for at in columns[1:])])
    widest = max((_cells(row[0]) for row in table.rows), default=0)
    widths[0] = max(min(max(widths[0], widest), room), 0)
    remark_room = room - widths[0] - len(_GAP)
    # Remarks that mostly find no room after the figures take what short names leave before them.
    early = remarks and table.keys == 1 and not table.numeric[0]
    if early := early and _typical(_cells(row[-1]) for row in table.rows) > remark_room:
        widths[0], remark_room = max(room, 0), 0

    def painted(cell: str) -> str:
        return pen.paint(printable(cell), tone_of(cell))

    def padded(cell: str, column: int) -> str:
        padding = " " * (widths[column] - _cells(cell))
        return padding + painted(cell) if table.numeric[column] else painted(cell) + padding

    heading = _header_rows(header)
    for number, row in enumerate((*heading, *table.rows)):
        name, remark = row[0], row[-1] if remarks else ""
        both = _cells(name) + len(_GAP) + _cells(remark)
        label = padded(name, 0)
        if early and remark and both <= widths[0]:
            label, remark = painted(name) + _GAP + painted(remark) + " " * (widths[0] - both), ""
        elif _cells(name) > widths[0]:
            beside = _GAP + painted(remark) if remark and both <= pen.width else ""
            yield painted(name) + beside
            label, remark = padded("", 0), "" if beside else remark
        line = _GAP.join([label, *(padded(row[at], at) for at in columns[1:])])
        if _cells(remark) <= remark_room:
            yield (line + _GAP + painted(remark)).rstrip()
        else:
            yield line.rstrip()
            if remark and number >= len(heading):
                yield from pen.paragraph(remark, first=_GAP * 2, rest=_GAP * 2)


def _header_rows(header: Sequence[str]) -> list[list[str]]:
    """Titles may have two lines; the shorter ones sit at the bottom."""
    upper, _, lower = zip(*(title.rpartition("\n") for title in header), strict=True)
    return [[Faint(title) for title in line] for line in (upper, lower) if any(line)]
