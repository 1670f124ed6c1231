"""HTML: one file that works offline. All but the table of rows is drawn without a script."""

import base64
import hashlib
from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import jinja2
import msgspec
from markupsafe import Markup

from onnx_light.records.comparison import Comparison
from onnx_light.records.report import Report
from onnx_light.records.wording import printable
from onnx_light.reports import figures, figures_axes
from onnx_light.reports.answer import opening
from onnx_light.reports.blocks import Section, tone_of
from onnx_light.reports.explorer import comparison_table, report_table
from onnx_light.reports.figures_maps import axis_maps
from onnx_light.reports.figures_profiles import operator_bars, roofline
from onnx_light.reports.figures_tuning import tuning_figures
from onnx_light.reports.outline import failure_sections, setup_lines, warning_sections
from onnx_light.reports.outline_cases import result_sections
from onnx_light.reports.outline_comparison import (
    comparison_warnings,
    membership_sections,
    side_lines,
)
from onnx_light.reports.outline_pivot import descriptor_sections, peer_sections, pivot_sections
from onnx_light.reports.outline_profiles import (
    profile_section,
    profiled_cases,
    step_change_sections,
)
from onnx_light.reports.outline_tuning import tuning_section
from onnx_light.reports.pivot import Pivot, make_pivot

__all__ = ["render_page", "write_html"]

_MOST_PROFILES = 12
_MOST_FORESTS = 8


class Card(NamedTuple):
    """A section of the page. Its parts are blocks, and the pictures that the template knows."""

    title: str
    parts: Sequence[object]
    folded: bool = False


def _card(section: Section, *pictures: object, folded: bool = False) -> Card:
    return Card(section.title, [*pictures, *section.blocks], folded)


def _sweep_cards(report: Report, pivot: Pivot) -> Iterator[Card]:
    pictures = [*axis_maps(pivot), *figures_axes.axis_curves(pivot, report.subject)]
    if pictures:
        yield Card(f"Along {', '.join(pivot.axes.dims)}", pictures)
    elif pivot.among == "model" or (pivot.among and len(pivot.lines) == 1):
        yield Card("Median latency", [figures.latency_bars(pivot)])
    elif not report.build_comparison:
        for peer in report.peers[:_MOST_FORESTS]:
            if (forest := figures.peer_forest(report, peer)).strips:
                yield Card(forest.title, [forest])
    if len(pivot.lines) > 1:
        yield from map(_card, pivot_sections(pivot))
    yield from map(_card, peer_sections(report, pivot))
    for section in descriptor_sections(pivot):
        scaling = figures_axes.thread_scaling(pivot)
        by_case = [] if scaling or pictures else [figures.descriptor_forest(report)]
        yield _card(section, *scaling, *by_case)


def _report_cards(report: Report) -> Iterator[Card]:
    pivot = make_pivot(report)
    for cpu_id in report.tuning_by_cpu:
        curves = figures_axes.set_curves(report, cpu_id, pivot.axes)
        section = tuning_section(report, cpu_id, pivot.axes)
        yield _card(section, *tuning_figures(report, cpu_id), *curves)
    if builds := report.build_comparison:
        yield from _change_cards(builds)
    yield from _sweep_cards(report, pivot)
    for section in result_sections(report, pivot):
        yield _card(section, folded=section.bulky and pivot.among is not None)
    for number, point in enumerate(profiled_cases(report)[:_MOST_PROFILES]):
        section = profile_section(report, point, whole=True)
        yield _card(section, operator_bars(point), *roofline(point), folded=number > 0)
    if (phases := figures.phase_bars(report)).bars:
        yield Card(
            "Where the run's time went", [phases], folded=len(pivot.lines) > 1 and bool(pivot.among)
        )


def _change_cards(comparison: Comparison) -> Iterator[Card]:
    if (forest := figures.comparison_forest(comparison)).strips:
        yield Card(forest.title, [forest])
    yield from map(_card, membership_sections(comparison))


def write_html(record: Report | Comparison, path: Path) -> None:
    if isinstance(record, Report):
        title, facts, rows = f"Run {record.run_id}", setup_lines(record), report_table(record)
        cards, notes = _report_cards(record), [*warning_sections(record), *failure_sections(record)]
    else:
        title, facts, rows = "Comparison", side_lines(record), comparison_table(record)
        cards, notes = (
            _change_cards(record),
            [*step_change_sections(record), *comparison_warnings(record)],
        )
    render_page(
        __package__,
        "page.html.jinja",
        _asset("sort.js") + (_asset("table.js") if record.cases else ""),
        path,
        data=rows if record.cases else None,
        title=title,
        answer=opening(record),
        facts=facts,
        cards=[*cards, *map(_card, notes)],
        failed=bool(record.exit_code),
    )


def render_page(
    package: str | None, template: str, script: str, path: Path, *, data: object, **context: object
) -> None:
    """Fill a template of the package's `page` folder, which may import those of ours."""
    script = f"{_asset('common.js')}{script}"
    loaders = [jinja2.PackageLoader(name, "page") for name in (package, __package__) if name]
    page = _template(jinja2.ChoiceLoader(loaders), template).generate(
        **context,
        data=data and _script_data(data),
        style=_asset("style.css"),
        script=Markup(script),
        # The page's policy lets this one script run, and nothing be fetched.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(page)


def _shown(value: object) -> object:
    is_text = isinstance(value, str) and not isinstance(value, Markup)
    return printable(str(value), keep="\n") if is_text else value


def _template(loader: jinja2.BaseLoader, name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=loader,
        autoescape=True,
        finalize=_shown,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["tone"] = tone_of
    environment.filters["kind"] = lambda block: type(block).__name__
    return environment.get_template(name)


def _asset(name: str) -> Markup:
    return Markup((files(__package__) / "page" / name).read_text(encoding="utf-8"))


def _script_data(value: object) -> Markup:
    """JSON that cannot end its script element, whatever the strings in it."""
    return Markup(msgspec.json.encode(value).decode().replace("<", "\\u003c"))
