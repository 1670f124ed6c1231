"""A workbook's first sheet, which is for reading: the answer and its tables, as a page has them."""

import textwrap
from collections.abc import Sequence
from typing import Any

from onnx_light.reports.blocks import Block, Command, Figure, Listing, Section, Table, tone_of
from onnx_light.reports.workbook import COLOURS, HEADER, Book

__all__ = ["add_overview"]

_MOST_ROWS = 60
_HEADING_POINTS = 21
_LINE_CHARACTERS, _ANSWER_CHARACTERS = 130, 95
_INKS = {tone: colours["font_color"] for tone, colours in COLOURS.items()} | {"faint": "#5F6978"}


def add_overview(book: Book, answer: Sequence[Block], sections: Sequence[Section]) -> None:
    page = _Page(book)
    for number, block in enumerate(answer):
        if number == 0 and isinstance(block, str):
            page.paragraph(block, _ANSWER_CHARACTERS, bold=True, font_size=14)
        else:
            page.block(block)
    for section in sections:
        page.row += 1
        if section.title:
            page.paragraph(section.title, bold=True, font_size=12)
        for block in section.blocks:
            page.block(block)
    page.finish()


class _Page:
    def __init__(self, book: Book) -> None:
        self.row = 0
        self._book = book
        self._sheet = book.workbook.add_worksheet("overview")
        self._widths: dict[int, int] = {}

    def _style(self, text: str, **look: object) -> Any:
        return self._book.style(font_color=_INKS.get(tone_of(text), "#1B2029"), **look)

    def paragraph(self, text: str, width: int = _LINE_CHARACTERS, **look: object) -> None:
        """A line to a row: text runs on over empty cells, but would wrap within its own."""
        for line in textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False):
            if "font_size" in look:
                self._sheet.set_row(self.row, _HEADING_POINTS)
            self._book.write(self._sheet, self.row, 0, line, self._style(text, **look))
            self.row += 1

    def block(self, block: Block) -> None:
        if isinstance(block, Table):
            self._table(block)
            self._rest(block.rows)
        elif isinstance(block, Listing):
            for item in block.items[:_MOST_ROWS]:
                self.paragraph(item.text)
                self.paragraph(item.detail, indent=2)
            self._rest(block.items)
        elif isinstance(block, Command):
            for line in block.split("\n"):
                self._book.write(
                    self._sheet, self.row, 0, line, self._style("", font_name="Consolas")
                )
                self.row += 1
        else:
            self.paragraph(block)

    def _rest(self, items: Sequence[object]) -> None:
        if len(items) > _MOST_ROWS:
            self.paragraph(f"… and {len(items) - _MOST_ROWS:,} more, in the other sheets.")

    def _table(self, table: Table) -> None:
        header = [title.replace("\n", " ") for title in table.header]
        for cells in (header, *table.rows[:_MOST_ROWS]):
            for column, cell in enumerate(cells):
                align = "right" if table.numeric[column] else "left"
                look = {"align": align, "indent": 1, "bottom": 1, "bottom_color": "#E0E3E8"}
                style = (
                    self._book.style(**look, **HEADER)
                    if cells is header
                    else self._style(cell, **look)
                )
                value = cell.value if isinstance(cell, Figure) and cell == str(cell.value) else cell
                self._book.write(self._sheet, self.row, column, value, style)
                if not (table.remarks and column == len(cells) - 1):
                    self._widths[column] = max(self._widths.get(column, 8), len(cell))
            self.row += 1
        self.row += 1

    def finish(self) -> None:
        for column, width in self._widths.items():
            self._sheet.set_column(column, column, min(width, 60) + 4)
        self._sheet.hide_gridlines(2)
        self._sheet.ignore_errors({"number_stored_as_text": "A1:XFD1048576"})
        self._sheet.set_landscape()
        self._sheet.fit_to_pages(1, 0)
