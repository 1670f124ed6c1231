"""Typed tables as sheets of a workbook, streamed through XlsxWriter."""

import itertools
import math
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import xlsxwriter
from xlsxwriter.exceptions import FileCreateError
from xlsxwriter.utility import xl_rowcol_to_cell

from onnx_light.records.wording import printable
from onnx_light.reports.blocks import NOTABLE_RATIO
from onnx_light.reports.grid import Grid, Unit, Value

__all__ = ["COLOURS", "HEADER", "MAX_CELL_CHARACTERS", "MAX_SHEET_ROWS", "Book", "open_workbook"]

# Excel's limits. The header takes one of its 1,048,576 rows.
MAX_SHEET_ROWS = 1_048_575
MAX_CELL_CHARACTERS = 32_767

COLOURS = {
    "good": {"font_color": "#0B5D1E", "bg_color": "#CDEFD3"},
    "bad": {"font_color": "#9C0006", "bg_color": "#FFD0D3"},
    "caution": {"font_color": "#7A5200", "bg_color": "#FFEDB3"},
}
HEADER = {"bold": True, "font_color": "#FFFFFF", "bg_color": "#1F3A5F", "valign": "top"}

_NUMBER_FORMATS = {
    # With a space between the microseconds and the nanoseconds.
    Unit.SECONDS: r"0.000000\ 000",
    **dict.fromkeys((Unit.SPEEDUP, Unit.SLOWDOWN, Unit.RATIO), "0.000"),
    Unit.COUNT: "#,##0",
    Unit.RATE: "#,##0.00",
    Unit.SHARE: "0.0%",
}
_WORDS = {
    "good": ("faster",),
    "bad": ("mismatch", "crashed", "error", "slower", "vanished"),
    "caution": ("timeout", "unsupported", "pending", "status_changed", "data_changed", "untimed"),
}
# With the General format, LibreOffice shows some booleans as 0 and 1.
_BOOLEAN_FORMAT = '"TRUE";"TRUE";"FALSE"'
_ROWS_THAT_SET_WIDTHS = 500
_WIDEST_COLUMN = 72
_LINE_POINTS, _TALLEST_ROW_POINTS = 15, 409


@contextmanager
def open_workbook(path: Path, title: str) -> Iterator["Book"]:
    # Rows wait in temporary files, which XlsxWriter removes only if all goes well.
    with tempfile.TemporaryDirectory() as scratch:
        options = {"constant_memory": True, "tmpdir": scratch, "use_zip64": True}
        book = xlsxwriter.Workbook(path, options)
        book.set_properties({"title": printable(title)})
        yield Book(book)
        try:
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None


class _Exact(float):
    """XlsxWriter writes 16 digits, and some floats need 17 to read back as they were."""

    def __format__(self, specification: str) -> str:
        return float.__repr__(self)


class Book:
    def __init__(self, workbook: xlsxwriter.Workbook) -> None:
        self.workbook = workbook
        self._styles: dict[frozenset[tuple[str, object]], Any] = {}

    def style(self, **properties: object) -> Any:
        key = frozenset(properties.items())
        if key not in self._styles:
            self._styles[key] = self.workbook.add_format(properties)
        return self._styles[key]

    def write(self, sheet: Any, row: int, column: int, value: Value, style: Any = None) -> None:
        """Text is never taken for a formula, a link or a number."""
        if isinstance(value, str):
            sheet.write_string(row, column, _fitted(value), style)
        elif isinstance(value, bool):
            sheet.write_boolean(row, column, value, self.style(num_format=_BOOLEAN_FORMAT))
        elif value is not None and math.isfinite(value):
            sheet.write_number(
                row, column, _Exact(value) if isinstance(value, float) else value, style
            )

    def add(self, title: str, grid: Grid, *, prose: bool = False) -> Any:
        """Add a table, going on in `title 2` and so on past Excel's last row; return its first.

        `prose` is wrapped and not filtered.
        """
        rows = iter(grid.rows)
        sample = list(itertools.islice(rows, _ROWS_THAT_SET_WIDTHS))
        rows = itertools.chain(sample, rows)
        wrapping = {"text_wrap": True, "align": "left", "valign": "top"} if prose else {}
        formats = [_NUMBER_FORMATS.get(unit, "General") for unit in grid.units]
        styles = [self.style(num_format=name, **wrapping) for name in formats]
        sheets = []
        for part, start in enumerate(range(0, max(grid.length, 1), MAX_SHEET_ROWS), start=1):
            sheet = self.workbook.add_worksheet(title if part == 1 else f"{title} {part}")
            length = min(MAX_SHEET_ROWS, grid.length - start)
            self._lay_out(sheet, grid.header, sample, formats)
            if not prose:
                sheet.autofilter(0, 0, length, len(grid.header) - 1)
                self._colour(sheet, grid.units, max(length, 1))
            for number, values in enumerate(itertools.islice(rows, length), start=1):
                if prose:
                    sheet.set_row(number, _height(values))
                for column, value in enumerate(values):
                    if value is not None and value != "":
                        self.write(sheet, number, column, value, styles[column])
            sheets.append(sheet)
        return sheets[0]

    def _lay_out(
        self, sheet: Any, header: Sequence[str], sample: list[list[Value]], formats: list[str]
    ) -> None:
        if any(" (" in title for title in header):
            sheet.set_row(0, 2 * _LINE_POINTS)
        for column, title in enumerate(header):
            values = [row[column] for row in sample if column < len(row)]
            sheet.set_column(column, column, _width(title, values, formats[column]))
            # Over its figures, and clear of the filter's button.
            numeric = formats[column] != "General" or all(isinstance(v, int) for v in values)
            place = {"align": "right", "indent": 2} if numeric else {}
            self.write(sheet, 0, column, title, self.style(text_wrap=True, **HEADER, **place))
        sheet.freeze_panes(1, 1)
        sheet.repeat_rows(0)
        sheet.set_landscape()

    def _colour(self, sheet: Any, units: Sequence[Unit], length: int) -> None:
        for column, unit in enumerate(units):
            for formula, tone in _colour_rules(unit, xl_rowcol_to_cell(1, column)):
                rule = {
                    "type": "formula",
                    "criteria": formula,
                    "format": self.style(**COLOURS[tone]),
                }
                sheet.conditional_format(1, column, length, column, rule)


def _colour_rules(unit: Unit, cell: str) -> Iterator[tuple[str, str]]:
    """Formulas about a column's first cell, and the tones they bring."""
    if unit in (Unit.SPEEDUP, Unit.SLOWDOWN):
        high, low = ("good", "bad") if unit is Unit.SPEEDUP else ("bad", "good")
        yield f"AND(ISNUMBER({cell}),{cell}>={NOTABLE_RATIO})", high
        yield f"AND(ISNUMBER({cell}),{cell}<={1 / NOTABLE_RATIO:.4f})", low
    if unit in (Unit.CHOSEN, Unit.ALARM):
        yield f"{cell}=TRUE", "good" if unit is Unit.CHOSEN else "bad"
    # In a pivot, a row that did not complete has its status in place of its figure.
    if unit in (Unit.OUTCOME, Unit.SECONDS, Unit.SPEEDUP):
        for tone, words in _WORDS.items():
            yield "OR({})".format(",".join(f'{cell}="{word}"' for word in words)), tone


def _fitted(text: str) -> str:
    """Excel counts UTF-16 units. A cut is made visible."""
    text = printable(text, keep="\n")
    if text.startswith("<r>") and text.endswith("</r>"):
        # XlsxWriter would pass it on as the markup of formatted text.
        text += " "
    if len(text) <= MAX_CELL_CHARACTERS // 2:
        return text
    units = text.encode("utf-16-le")
    if len(units) <= 2 * MAX_CELL_CHARACTERS:
        return text
    mark = f" … [truncated from {len(text):,} characters; the JSON report is complete]"
    return units[: 2 * (MAX_CELL_CHARACTERS - len(mark))].decode("utf-16-le", "ignore") + mark


def _height(values: list[Value]) -> int:
    cells = (str(value).split("\n") for value in values)
    lines = max(sum(len(line) // _WIDEST_COLUMN + 1 for line in cell) for cell in cells)
    return min(lines * _LINE_POINTS, _TALLEST_ROW_POINTS)


def _width(title: str, values: Iterable[Value], number_format: str) -> float:
    lengths = (
        max(len(number_format), 8) if isinstance(value, float) else len(str(value)) * 1.05
        for value in values
        if value is not None
    )
    # The header is bold, and shares its cell with the filter's button. A unit goes below.
    heading = max(map(len, title.split(" (")))
    return min(_WIDEST_COLUMN, max(heading * 1.1 + 4, max(lengths, default=0) + 2))
