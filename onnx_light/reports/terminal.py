"""Any command's paragraphs and tables, within the terminal's width."""

import textwrap
from collections.abc import Iterator

from onnx_light.records.wording import printable
from onnx_light.reports.blocks import Block, Command, Faint, Listing, Section, Table, tone_of
from onnx_light.reports.text_table import table_lines

__all__ = ["WIDTH", "render_sections", "wrapped"]

# Of a pipe or a file.
WIDTH = 100

_COLOURS = {"good": "32", "bad": "31", "caution": "33", "faint": "2"}
_BOLD = "1"
_INDENT = "  "


def render_sections(*sections: Section, width: int | None = None, color: bool = False) -> str:
    return _Page(width, color).render(*sections)


def wrapped(text: str, width: int, *, first: str = "", rest: str = "") -> list[str]:
    """Paths and flags stay whole."""
    if len(first + text) <= width:
        return [first + text]
    return textwrap.wrap(
        text,
        width,
        initial_indent=first,
        subsequent_indent=rest,
        break_long_words=False,
        break_on_hyphens=False,
    )


class _Page:
    def __init__(self, width: int | None, color: bool) -> None:
        self.width = max(width or WIDTH, 40)
        self._color = color

    def render(self, *sections: Section) -> str:
        return "\n\n".join("\n".join(self._section(section)) for section in sections) + "\n"

    def paint(self, text: str, tone: str, bold: bool = False) -> str:
        if not (self._color and text and (tone or bold)):
            return text
        codes = ";".join(filter(None, (_BOLD if bold else "", _COLOURS.get(tone))))
        return f"\x1b[{codes}m{text}\x1b[0m"

    def paragraph(
        self, text: str, *, first: str = "", rest: str = "", bold: bool = False
    ) -> Iterator[str]:
        lines = wrapped(printable(text), self.width, first=first, rest=rest)
        return (self.paint(line, tone_of(text), bold) for line in lines)

    def _section(self, section: Section) -> Iterator[str]:
        if section.title:
            yield from self.paragraph(section.title, bold=True)
        tables = 0
        for block in section.blocks:
            tables += isinstance(block, Table)
            yield from [""] if isinstance(block, Table) and tables > 1 else []
            yield from self._block(block)

    def _block(self, block: Block) -> Iterator[str]:
        if isinstance(block, Table):
            yield from table_lines(block, self)
        elif isinstance(block, Listing):
            for item in block.items:
                yield from self.paragraph(item.text, first="- ", rest=_INDENT)
                if item.detail:
                    yield from self.paragraph(
                        Faint(item.detail), first=_INDENT * 2, rest=_INDENT * 2
                    )
        elif isinstance(block, Command):
            for line in block.split("\n"):
                yield _INDENT + self.paint(printable(line), "", bold=True)
        else:
            yield from self.paragraph(block)
