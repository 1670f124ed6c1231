"""The files that `history -o` writes."""

import pkgutil
from collections.abc import Iterable
from pathlib import Path

import msgspec

from onnx_light.errors import UsageError
from onnx_light.history.outline import facts, history_sections, opening
from onnx_light.records.history import History
from onnx_light.reports.blocks import Bad, Item, Listing, Section
from onnx_light.reports.markdown import render_sections
from onnx_light.reports.outputs import Output

__all__ = ["history_outputs", "write_json", "write_markdown"]

# By name, so that only the libraries of the formats that are written get loaded.
_WRITERS = {
    ".html": "html_file:write_html",
    ".md": "formats:write_markdown",
    ".xlsx": "sheets:write_xlsx",
    ".csv": "sheets:write_csv",
    ".json": "formats:write_json",
}


def history_outputs(paths: Iterable[Path]) -> list[Output]:
    outputs = []
    for path in paths:
        name = _WRITERS.get(path.suffix.lower())
        if name is None:
            raise UsageError(f"Cannot write {path}. A history is one of {', '.join(_WRITERS)}.")
        outputs.append(Output(path, pkgutil.resolve_name(f"{__package__}.{name}")))
    return outputs


def write_json(history: History, path: Path) -> None:
    path.write_bytes(msgspec.json.encode(history) + b"\n")


def write_markdown(history: History, path: Path) -> None:
    problems = [Listing([Item(Bad(text)) for text in history.problems])] if history.problems else []
    head = Section("History", [*opening(history), *problems, *facts(history)])
    path.write_text(render_sections(head, *history_sections(history)), encoding="utf-8")
