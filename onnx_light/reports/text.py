"""Reports for the terminal. Nothing is ever cut: what does not fit moves to a line of its own."""

import sys
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from rich.cells import cell_len

from onnx_light.records.comparison import Comparison
from onnx_light.records.report import Report
from onnx_light.records.wording import printable
from onnx_light.reports.blocks import Block, Command, Faint, Listing, Section, Table, tone_of
from onnx_light.reports.outline import body_sections, headline, setup_lines, verdicts
from onnx_light.reports.outline_comparison import (
    comparison_sections,
    comparison_verdict,
    side_lines,
)

__all__ = ["render_sections", "render_text"]

_COLOURS = {"good": "32", "bad": "31", "caution": "33", "faint": "2"}
_BOLD = "1"
_GAP = "  "
# In a pipe, one very long name does not push every other row's figures aside.
_WIDEST_PIPED_NAME = 64


def render_text(
    record: Report | Comparison, *, width: int | None = None, color: bool = False
) -> str:
    """With no `width`, as for a pipe, every row and every sentence is one line."""
    if isinstance(record, Report):
        head = Section(f"Run {record.run_id}", [*map(Faint, setup_lines(record))])
        body, outcome = body_sections(record), [headline(record), *verdicts(record)]
    else:
        head = Section("", [*side_lines(record)])
        body, outcome = comparison_sections(record), comparison_verdict(record)
    return render_sections(head, *body, Section("", outcome), width=width, color=color)


def render_sections(*sections: Section, width: int | None = None, color: bool = False) -> str:
    """Any command's paragraphs and tables, in the look of a report."""
    return _Page(width, color).render(*sections)


def _cells(text: str) -> int:
    return len(text) if text.isascii() else cell_len(text)


def _typical(lengths: Iterable[int]) -> int:
    """The length that four in five do not exceed."""
    ordered = sorted(lengths)
    return ordered[len(ordered) * 4 // 5]


class _Page:
    def __init__(self, width: int | None, color: bool) -> None:
        self._width = width and max(width, 40)
        self._color = color

    def render(self, *sections: Section) -> str:
        return "\n\n".join("\n".join(self._section(section)) for section in sections) + "\n"

    def _paint(self, text: str, tone: str, bold: bool = False) -> str:
        if not (self._color and text and (tone or bold)):
            return text
        codes = ";".join(filter(None, (_BOLD if bold else "", _COLOURS.get(tone))))
        return f"\x1b[{codes}m{text}\x1b[0m"

    def _section(self, section: Section) -> Iterator[str]:
        if section.title:
            yield from self._paragraph(section.title, bold=True)
        for block in section.blocks:
            yield from self._block(block)

    def _block(self, block: Block) -> Iterator[str]:
        if isinstance(block, Table):
            yield from self._table(block)
        elif isinstance(block, Listing):
            for item in block.items:
                yield from self._paragraph(item.text, first="- ", rest=_GAP)
                if item.detail:
                    yield from self._paragraph(Faint(item.detail), first=_GAP * 2, rest=_GAP * 2)
        elif isinstance(block, Command):
            yield _GAP + self._paint(printable(block), "", bold=True)
        else:
            yield from self._paragraph(block)

    def _paragraph(
        self, text: str, *, first: str = "", rest: str = "", bold: bool = False
    ) -> Iterator[str]:
        lines = [first + printable(text)]
        if self._width and len(lines[0]) > self._width:
            lines = textwrap.wrap(
                printable(text),
                self._width,
                initial_indent=first,
                subsequent_indent=rest,
                break_long_words=False,
                break_on_hyphens=False,
            )
        return (self._paint(line, tone_of(text), bold) for line in lines)

    def _name_width(self, table: Table, figures_width: int) -> tuple[int, bool]:
        """The room before the figures, and whether remarks must share it with the names."""
        names = [_cells(printable(row[0])) for row in table.rows]
        widest = max(*names, _cells(table.header[0]))
        if not self._width:
            return min(widest, max(_WIDEST_PIPED_NAME, _typical(names))), False
        room = max(self._width - figures_width, 0)
        if not table.remarks:
            return min(widest, room), False
        beside_remarks = room - len(_GAP) - _typical(len(row[-1]) for row in table.rows)
        if _typical(names) <= beside_remarks:
            return min(widest, beside_remarks), False
        return room, True

    def _figures(self, cells: Sequence[str], widths: list[int], numeric: Sequence[bool]) -> str:
        parts = []
        for cell, width, right in zip(cells, widths, numeric, strict=False):
            text = printable(cell)
            padding, text = " " * (width - len(text)), self._paint(text, tone_of(cell))
            parts.append(_GAP + (padding + text if right else text + padding))
        return "".join(parts)

    def _table(self, table: Table) -> Iterator[str]:
        header = _header_rows(table.header)
        figures = slice(1, len(table.header) - table.remarks)
        widths = [
            max(len(printable(row[column])) for rows in (header, table.rows) for row in rows)
            for column in range(figures.start, figures.stop)
        ]
        figures_width = sum(widths) + len(_GAP) * len(widths)
        name_width, remarks_first = self._name_width(table, figures_width)
        remark_room = self._width - name_width - figures_width if self._width else sys.maxsize
        if self._width and len(header[-1][0]) > name_width:
            # A title that needs a line of its own goes above the others, not between them.
            header[0][0], header[-1][0] = header[-1][0], header[0][0]
        previous = None
        for row in (*header, *table.rows):
            name = printable(row[0])
            remark = _GAP + printable(row[-1]) if table.remarks and row[-1] else ""
            before, after = (remark, "") if remarks_first else ("", remark)
            spare = name_width - _cells(name + before)
            body = self._figures(row[figures], widths, table.numeric[figures])
            if (spare >= 0 or not self._width) and len(after) <= max(remark_room, 0):
                label = self._paint(name, tone_of(row[0])) + self._paint(before, "faint")
                yield (label + " " * spare + body + self._paint(after, "faint")).rstrip()
            else:
                if previous != (name, remark):
                    yield from self._heading(row[0], remark.lstrip())
                yield (" " * name_width + body).rstrip()
            previous = (name, remark)

    def _heading(self, name: str, remark: str) -> Iterator[str]:
        """The name of the rows that follow, on a line of its own."""
        if remark and len(printable(name) + _GAP + remark) <= (self._width or 0):
            yield self._paint(printable(name), tone_of(name)) + _GAP + self._paint(remark, "faint")
            return
        yield from self._paragraph(name)
        if remark:
            yield from self._paragraph(Faint(remark), first=_GAP, rest=_GAP)


def _header_rows(header: Sequence[str]) -> list[list[str]]:
    """Titles may have two lines; the shorter ones sit at the bottom."""
    upper, _, lower = zip(*(title.rpartition("\n") for title in header), strict=True)
    return [[Faint(title) for title in line] for line in (upper, lower) if any(line)]
