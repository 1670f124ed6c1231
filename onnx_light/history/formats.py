"""The files that `history -o` writes."""

from pathlib import Path

import msgspec

from onnx_light.history.outline import facts, history_sections, opening
from onnx_light.records.history import History
from onnx_light.reports.blocks import Bad, Item, Listing, Section
from onnx_light.reports.markdown import render_sections

__all__ = ["WRITERS", "write_json", "write_markdown"]

WRITERS = {
    ".html": "history.html_file:write_html",
    ".md": "history.formats:write_markdown",
    ".xlsx": "history.sheets:write_xlsx",
    ".csv": "history.sheets:write_csv",
    ".json": "history.formats:write_json",
}


def write_json(history: History, path: Path) -> None:
    path.write_bytes(msgspec.json.encode(history) + b"\n")


def write_markdown(history: History, path: Path) -> None:
    problems = [Listing([Item(Bad(text)) for text in history.problems])] if history.problems else []
    head = Section("History", [*opening(history), *problems, *facts(history)])
    path.write_text(render_sections(head, *history_sections(history)), encoding="utf-8")
