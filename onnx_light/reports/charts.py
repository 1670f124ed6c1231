"""A workbook's native charts. They refer to cells, so they follow whatever a user edits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from onnx_light.records.wording import printable
from onnx_light.reports.grid import Grid, Value
from onnx_light.reports.workbook import Book

__all__ = ["Source", "add_source", "bar_chart", "line_chart", "place_charts"]

_COLOURS = ("#2F6FD0", "#E08A1E", "#2A9D6F", "#9561D1", "#C8475B", "#5B6675", "#17A2B8", "#8A7A1E")
_RULE = {"visible": True, "line": {"color": "#DDE1E6"}}
_BARS_PER_CHART = 32
_ROW_PIXELS = 20


@dataclass(frozen=True)
class Source:
    """A sheet with its values, which a chart carries too, for viewers that compute nothing."""

    sheet: Any
    header: Sequence[str]
    rows: Sequence[Sequence[Value]]

    def column(self, title: str) -> range:
        return range(position := self.header.index(title), position + 1)

    def series(self, names: int, column: int, rows: range) -> dict[str, Any]:
        first, last, lines = rows[0] + 1, rows[-1] + 1, self.rows[rows.start : rows.stop]
        return {
            "name": [self.sheet.name, 0, column],
            "name_data": [printable(self.header[column])],
            "categories": [self.sheet.name, first, names, last, names],
            "categories_data": [printable(str(line[names])) for line in lines],
            "values": [self.sheet.name, first, column, last, column],
            "values_data": [x if isinstance(x := line[column], float) else None for line in lines],
        }


def add_source(book: Book, title: str, grid: Grid) -> Source:
    rows = list(grid.rows)
    return Source(book.add(title, replace(grid, rows=rows)), grid.header, rows)


def _title(text: str, size: int = 10) -> dict[str, Any]:
    # XlsxWriter takes a name like `x!A1` for a reference.
    name = printable(text).replace("!", "\N{FULLWIDTH EXCLAMATION MARK}")
    return {"name": name, "name_font": {"size": size}}


def bar_chart(
    book: Book, source: Source, title: str, columns: range, rows: range, unit: str = '0.00"×"'
) -> Any:
    """Bars for `rows` of the table, counted from 0, named by the first column."""
    shown = rows[:_BARS_PER_CHART]
    chart = book.workbook.add_chart({"type": "bar"})
    for number, column in enumerate(columns):
        look = {"fill": {"color": _COLOURS[number % len(_COLOURS)]}, "gap": 50}
        chart.add_series(source.series(0, column, shown) | look)
    part = f" (first {len(shown)} of {len(rows):,})" if shown != rows else ""
    chart.set_title(_title(title + part, 12))
    chart.set_y_axis({"reverse": True})
    chart.set_x_axis({"min": 0, "num_format": unit, "major_gridlines": _RULE})
    chart.set_legend({"position": "bottom"} if len(columns) > 1 else {"none": True})
    chart.set_size({"width": 980, "height": 150 + len(shown) * (12 + 9 * len(columns))})
    return chart


def line_chart(
    book: Book, source: Source, title: str, axis: int, columns: range, rows: range
) -> Any:
    """Latencies along the dimension that column number `axis` holds."""
    chart = book.workbook.add_chart({"type": "line"})
    for number, column in enumerate(columns):
        colour = {"color": _COLOURS[number % len(_COLOURS)]}
        marker = {"type": "circle", "size": 6, "fill": colour, "border": colour}
        chart.add_series(source.series(axis, column, rows) | {"line": colour, "marker": marker})
    chart.set_title(_title(title, 12))
    chart.set_x_axis(_title(source.header[axis]) | {"label_position": "low"})
    look = {"log_base": 10, "num_format": "General", "major_gridlines": _RULE, "crossing": "min"}
    chart.set_y_axis(_title("median latency, in seconds") | look)
    chart.set_legend({"position": "bottom"})
    chart.set_size({"width": 720, "height": 380})
    return chart


def place_charts(sheet: Any, charts: Sequence[Any], row: int = 1, column: int = 1) -> None:
    for chart in charts:
        sheet.insert_chart(row, column, chart)
        row += chart.height // _ROW_PIXELS + 2
