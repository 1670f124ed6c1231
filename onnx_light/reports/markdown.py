"""Markdown that fits a pull-request comment: the verdict first, and long lists cut short."""

import html
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from onnx_light.records.comparison import Comparison
from onnx_light.records.report import Report
from onnx_light.records.wording import printable
from onnx_light.reports.answer import opening
from onnx_light.reports.blocks import Block, Command, Listing, Section, Table, tone_of
from onnx_light.reports.outline import body_sections, setup_lines
from onnx_light.reports.outline_comparison import comparison_sections, side_lines

__all__ = ["MAX_CHARACTERS", "render_markdown", "render_sections", "write_markdown"]

# GitHub refuses a comment over 65,536 characters; the rest is room for a line or two of the bot's.
MAX_CHARACTERS = 60_000
_ROW_LIMITS = (100, 40, 15, 5, 1)
_LONGEST_TEXT = 600
_ELSEWHERE = "the JSON, XLSX and HTML reports have them all"

# An underscore between two letters, or a bracket that opens no link, is plain text already.
_MARKUP = re.compile(r"[\\`*|~$]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])|^[-+](?=[ -])|^#")
# Where a zero-width space stops a mention, an issue reference or a bare link.
_AUTOLINK = re.compile(r"@|#(?=\d)|:(?=//)|\bwww(?=\.)")


def _escaped(text: str) -> str:
    shown = printable(text).strip()
    if len(shown) > _LONGEST_TEXT:
        shown = shown[:_LONGEST_TEXT] + "…"
    shown = _MARKUP.sub(r"\\\g<0>", html.escape(shown, quote=False))
    return _AUTOLINK.sub(r"\g<0>&#8203;", shown)


def _inline(text: str) -> str:
    return f"**{_escaped(text)}**" if tone_of(text) in ("good", "bad") else _escaped(text)


def _table_row(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _rest(items: Sequence[object], limit: int) -> Iterator[str]:
    if len(items) > limit:
        yield f"\n… and {len(items) - limit:,} more; {_ELSEWHERE}."


def _block(block: Block, limit: int) -> Iterator[str]:
    if isinstance(block, Table):
        yield _table_row([_escaped(title.replace("\n", " ")) for title in block.header])
        yield _table_row(["--:" if numeric else ":--" for numeric in block.numeric])
        yield from (_table_row([*map(_inline, row)]) for row in block.rows[:limit])
        yield from _rest(block.rows, limit)
    elif isinstance(block, Listing):
        for item in block.items[:limit]:
            yield f"- {_inline(item.text)}" + (f" — {_escaped(item.detail)}" if item.detail else "")
        yield from _rest(block.items, limit)
    elif isinstance(block, Command):
        fence = "```" + max(re.findall("`+", block), key=len, default="")
        yield from (fence + block.language, printable(block, keep="\n"), fence)
    else:
        yield _inline(block)


def _section(section: Section, limit: int) -> str:
    body = "\n\n".join("\n".join(_block(block, limit)) for block in section.blocks)
    if section.bulky:
        title = html.escape(printable(section.title))
        return f"<details><summary>{title}</summary>\n\n{body}\n\n</details>"
    return f"### {_escaped(section.title)}\n\n{body}"


def _urgency(section: Section) -> int:
    return 0 if tone_of(section.title) == "bad" else 2 if section.bulky else 1


def render_markdown(record: Report | Comparison) -> str:
    if isinstance(record, Report):
        title, facts, body = f"Run {record.run_id}", setup_lines(record), body_sections(record)
    else:
        title, facts, body = "Comparison", side_lines(record), comparison_sections(record)
    return render_sections(Section(title, [*opening(record), *facts]), *sorted(body, key=_urgency))


def render_sections(*sections: Section) -> str:
    for limit in _ROW_LIMITS:
        text = "\n\n".join(_section(section, limit) for section in sections) + "\n"
        if len(text.encode()) <= MAX_CHARACTERS:
            return text
    kept = text.encode()[: MAX_CHARACTERS - 100].decode(errors="ignore").rpartition("\n\n")[0]
    return f"{kept}\n\n… and more; {_ELSEWHERE}.\n"


def write_markdown(record: Report | Comparison, path: Path) -> None:
    path.write_text(render_markdown(record), encoding="utf-8")
