"""A workbook whose rows are streamed.

openpyxl lays out the sheets: headers, widths, filters, colours and charts. Its cell writer is
too slow for two million cells, so the rows are spliced into each sheet's XML as it is packed.
"""

import io
import itertools
import math
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from xml.sax.saxutils import escape

import openpyxl
from openpyxl.cell import Cell
from openpyxl.styles import Alignment, Font, PatternFill
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.worksheet import Worksheet

from onnx_light.records.wording import printable
from onnx_light.reports.columns import Grid, Value

__all__ = ["MAX_CELL_CHARACTERS", "MAX_SHEET_ROWS", "StreamedWorkbook"]

# Excel's limits. The header takes one of its 1,048,576 rows.
MAX_SHEET_ROWS = 1_048_575
MAX_CELL_CHARACTERS = 32_767

_ROWS_THAT_SET_WIDTHS = 500
_WIDEST_COLUMN = 72
_LINE_POINTS, _TALLEST_ROW_POINTS = 15, 409
# With the General format, LibreOffice shows some booleans as 0 and 1.
_BOOLEAN_FORMAT = '"TRUE";"TRUE";"FALSE"'
_HEADER_FILL = PatternFill("solid", start_color="FF1F3A5F")
# Excel reads _x0041_ as "A", unless the first underscore is itself spelt that way.
_EXCEL_ESCAPE = re.compile(r"_(?=x[0-9A-Fa-f]{4}_)")


@dataclass(frozen=True)
class _Body:
    rows: Iterable[list[Value]]
    letters: list[str]
    styles: list[int]
    boolean_style: int
    extent: str
    # Wrapped text, whose rows need their heights set.
    prose: bool


def _fitted(text: str) -> str:
    """Excel counts UTF-16 units. A cut is made visible."""
    text = printable(text, keep="\n")
    if len(text) <= MAX_CELL_CHARACTERS // 2:
        return text
    units = text.encode("utf-16-le")
    if len(units) <= 2 * MAX_CELL_CHARACTERS:
        return text
    mark = f" … [truncated from {len(text):,} characters; the JSON report is complete]"
    return units[: 2 * (MAX_CELL_CHARACTERS - len(mark))].decode("utf-16-le", "ignore") + mark


def _height(values: list[Value]) -> str:
    lines = max(len(str(value)) for value in values) // _WIDEST_COLUMN + 1
    return f' ht="{min(lines * _LINE_POINTS, _TALLEST_ROW_POINTS)}" customHeight="1"'


def _row_xml(number: int, values: list[Value], body: _Body) -> str:
    cells = [f'<row r="{number}"{_height(values) if body.prose else ""}>']
    for value, letter, style in zip(values, body.letters, body.styles, strict=False):
        if value is None or value == "":
            continue
        style = body.boolean_style if isinstance(value, bool) else style
        opening = f'<c r="{letter}{number}" s="{style}"'
        if isinstance(value, str):
            text = escape(_EXCEL_ESCAPE.sub("_x005F_", _fitted(value)))
            cells.append(f'{opening} t="inlineStr"><is><t xml:space="preserve">{text}</t></is></c>')
        elif isinstance(value, bool):
            cells.append(f'{opening} t="b"><v>{value:d}</v></c>')
        elif math.isfinite(value):
            cells.append(f"{opening}><v>{value}</v></c>")
    return "".join(cells) + "</row>"


def _spliced(sheet_xml: str, body: _Body) -> Iterator[str]:
    head, closing, tail = sheet_xml.partition("</sheetData>")
    yield re.sub(r'<dimension ref="[^"]*"', f'<dimension ref="{body.extent}"', head, count=1)
    for number, values in enumerate(body.rows, start=2):
        yield _row_xml(number, values, body)
    yield closing + tail


def _width(title: str, values: Iterable[Value], number_format: str) -> float:
    lengths = (
        max(len(number_format), 8) if isinstance(value, float) else len(str(value))
        for value in values
        if value is not None
    )
    # The header is bold, and shares its cell with the filter's button. A unit goes below.
    heading = max(map(len, title.split(" (")))
    return min(_WIDEST_COLUMN, max(heading * 1.1 + 4, max(lengths, default=0) + 2))


class StreamedWorkbook:
    def __init__(self) -> None:
        self.book = openpyxl.Workbook()
        self.book.remove(self.book.active)
        self._bodies: dict[str, _Body] = {}

    def add(
        self, title: str, grid: Grid, number_format: Callable[[str], str], *, prose: bool = False
    ) -> list[Worksheet]:
        """Add a table, going on in `title 2` and so on past Excel's last row.

        `number_format` maps a column's title to its format. `prose` is wrapped and not filtered.
        """
        rows = iter(grid.rows)
        sample = list(itertools.islice(rows, _ROWS_THAT_SET_WIDTHS))
        rows = itertools.chain(sample, rows)
        formats = [number_format(name) for name in grid.header]
        sheets = []
        for part, start in enumerate(range(0, max(grid.length, 1), MAX_SHEET_ROWS), start=1):
            sheet = self.book.create_sheet(title if part == 1 else f"{title} {part}")
            length = min(MAX_SHEET_ROWS, grid.length - start)
            extent = f"A1:{get_column_letter(len(grid.header))}{length + 1}"
            _lay_out(sheet, grid.header, sample, formats)
            sheet.auto_filter.ref = None if prose else extent
            self._bodies[sheet.title] = _Body(
                rows=itertools.islice(rows, length),
                letters=[cell.column_letter for cell in sheet[1]],
                styles=[_style(sheet, number_format, prose) for number_format in formats],
                boolean_style=_style(sheet, _BOOLEAN_FORMAT, prose),
                extent=extent,
                prose=prose,
            )
            sheets.append(sheet)
        return sheets

    def save(self, path: Path) -> None:
        skeleton = io.BytesIO()
        self.book.save(skeleton)
        bodies = {self.book[title].path.lstrip("/"): body for title, body in self._bodies.items()}
        with (
            zipfile.ZipFile(skeleton) as source,
            zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=3) as target,
        ):
            for name in source.namelist():
                if name not in bodies:
                    target.writestr(name, source.read(name))
            # In the sheets' order, since the parts of a long table draw on one iterator.
            for name, body in bodies.items():
                with io.TextIOWrapper(target.open(name, "w"), "utf-8", newline="") as part:
                    part.writelines(_spliced(source.read(name).decode(), body))


def _style(sheet: Worksheet, number_format: str, prose: bool) -> int:
    cell = Cell(sheet)
    cell.number_format = number_format
    if prose:
        cell.alignment = Alignment(horizontal="left", vertical="top", wrap_text=True)
    return cell.style_id


def _lay_out(
    sheet: Worksheet, header: list[str], sample: list[list[Value]], formats: list[str]
) -> None:
    for column, title in enumerate(header):
        cell = sheet.cell(1, column + 1, _fitted(title))
        cell.data_type = "s"
        cell.font = Font(name="Calibri", size=11, bold=True, color="FFFFFFFF")
        cell.fill = _HEADER_FILL
        cell.alignment = Alignment(vertical="top", wrap_text=True)
        values = (row[column] for row in sample if column < len(row))
        sheet.column_dimensions[cell.column_letter].width = _width(title, values, formats[column])
    if any(" (" in title for title in header):
        sheet.row_dimensions[1].height = 2 * _LINE_POINTS
    sheet.freeze_panes = "B2"
    sheet.print_title_rows = "1:1"
    sheet.page_setup.orientation = "landscape"
