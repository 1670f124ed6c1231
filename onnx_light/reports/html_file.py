"""HTML: one file that works offline. All but the table of rows is drawn without a script."""

import base64
import hashlib
from importlib.resources import files
from pathlib import Path

import jinja2
import msgspec
from markupsafe import Markup

from onnx_light.records.comparison import Comparison
from onnx_light.records.report import Report
from onnx_light.records.wording import printable
from onnx_light.reports import figures
from onnx_light.reports.blocks import tone_of
from onnx_light.reports.explorer import comparison_table, report_table
from onnx_light.reports.figures_tuning import tuning_figures
from onnx_light.reports.outline import failure_sections, opening, setup_lines, warning_sections
from onnx_light.reports.outline_cases import descriptor_sections
from onnx_light.reports.outline_comparison import (
    comparison_warnings,
    membership_sections,
    side_lines,
)
from onnx_light.reports.outline_tuning import tuning_sections

__all__ = ["write_html"]


def _shown(value: object) -> object:
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    return printable(str(value), keep="\n") if is_text else value


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "page"),
        autoescape=True,
        finalize=_shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["tone"] = tone_of
    environment.filters["kind"] = lambda block: type(block).__name__
    return environment.get_template("page.html.jinja")


def _asset(name: str) -> Markup:
    return Markup((files(__package__) / "page" / name).read_text(encoding="utf-8"))


def _script_data(value: object) -> Markup:
    """JSON that cannot end its script element, whatever the strings in it."""
    return Markup(msgspec.json.encode(value).decode().replace("<", "\\u003c"))


def _report_parts(report: Report) -> dict[str, object]:
    builds = report.build_comparison
    if builds:
        forests = [figures.comparison_forest(builds)]
    else:
        forests = [figures.peer_forest(report, peer) for peer in report.peers]
    tunings = [tuning_figures(report, cpu_id) for cpu_id in report.tuning_by_cpu]
    return {
        "title": f"Run {report.run_id}",
        "facts": setup_lines(report),
        "tunings": list(zip(tuning_sections(report), tunings, strict=True)),
        "descriptors": [
            (s, figures.descriptor_forest(report)) for s in descriptor_sections(report)
        ],
        "forests": forests,
        "phases": figures.phase_bars(report),
        "notes": [
            *(membership_sections(builds) if builds else ()),
            *warning_sections(report),
            *failure_sections(report),
        ],
        "data": _script_data(report_table(report)),
    }


def _comparison_parts(comparison: Comparison) -> dict[str, object]:
    return {
        "title": "Comparison",
        "facts": side_lines(comparison),
        "tunings": [],
        "descriptors": [],
        "forests": [figures.comparison_forest(comparison)],
        "phases": None,
        "notes": [*membership_sections(comparison), *comparison_warnings(comparison)],
        "data": _script_data(comparison_table(comparison)),
    }


def write_html(record: Report | Comparison, path: Path) -> None:
    parts = _report_parts(record) if isinstance(record, Report) else _comparison_parts(record)
    script = _asset("table.js")
    page = _template().generate(
        **parts,
        opening=opening(record),
        failed=bool(record.exit_code),
        has_rows=bool(record.cases),
        style=_asset("style.css"),
        script=script,
        # The page's policy lets this one script run, and nothing be fetched.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(page)
