"""Reports for the terminal, the answer first."""

from functools import partial

from onnx_light.records.comparison import Comparison
from onnx_light.records.report import Report
from onnx_light.reports.answer import answer
from onnx_light.reports.blocks import Faint, Section
from onnx_light.reports.outline import body_sections, setup_lines
from onnx_light.reports.outline_comparison import comparison_sections, side_lines
from onnx_light.reports.terminal import render_sections

__all__ = ["render_text"]

_SCREEN_LINES = 50


def render_text(
    record: Report | Comparison, *, width: int | None = None, color: bool = False
) -> str:
    if isinstance(record, Report):
        facts, body = [f"Run {record.run_id}", *setup_lines(record)], body_sections(record)
        facts[:2] = [": ".join(facts[:2])]
    else:
        facts, body = side_lines(record), comparison_sections(record)
    blocks, render = answer(record), partial(render_sections, width=width, color=color)
    text = render(Section("", blocks), Section("", [*map(Faint, facts)]), *body)
    if text.count("\n") > _SCREEN_LINES:
        # The top has scrolled away by now.
        text += "\n" + render(Section("", blocks[:1]))
    return text
