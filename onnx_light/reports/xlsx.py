"""XLSX: which sheets and charts a workbook has."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from onnx_light.records.comparison import Comparison
from onnx_light.records.report import Report
from onnx_light.reports import sheets
from onnx_light.reports.answer import opening
from onnx_light.reports.blocks import Faint, Section
from onnx_light.reports.charts import Source, add_source, bar_chart, line_chart, place_charts
from onnx_light.reports.columns import backend_grid, comparison_grid
from onnx_light.reports.grid import Grid, Value
from onnx_light.reports.outline import (
    failure_sections,
    setup_lines,
    summary_sections,
    warning_sections,
)
from onnx_light.reports.outline_comparison import comparison_sections, side_lines
from onnx_light.reports.outline_profiles import profile_sections
from onnx_light.reports.pivot import Pivot, make_pivot
from onnx_light.reports.sheet_overview import add_overview
from onnx_light.reports.sheet_profiles import Place, difference_grid, peer_places, profile_grid
from onnx_light.reports.sheet_summary import comparison_summary_grid, summary_grid
from onnx_light.reports.workbook import Book, open_workbook

__all__ = ["write_xlsx"]

_MOST_CURVES = 24
_SCREEN_ROWS, _MOST_ROWS_ABOVE_CHARTS = 20, 60


def write_xlsx(record: Report | Comparison, path: Path) -> None:
    title = f"Run {record.run_id}" if isinstance(record, Report) else "Comparison"
    with open_workbook(path, title) as book:
        if isinstance(record, Report):
            charts = list(_add_report(book, record))
        else:
            facts = Section("", [*map(Faint, side_lines(record))])
            add_overview(book, opening(record), [facts, *comparison_sections(record)])
            book.add("summary", comparison_summary_grid(record), prose=True)
            charts = list(_add_comparison(book, record))
        if charts:
            sheet = book.workbook.add_worksheet("charts")
            sheet.hide_gridlines(2)
            place_charts(sheet, charts)


def _add_report(book: Book, report: Report) -> Iterator[Any]:
    pivot = make_pivot(report)
    sections = [
        Section("", [*map(Faint, (f"Run {report.run_id}", *setup_lines(report)))]),
        *summary_sections(report, pivot),
        *profile_sections(report),
        *warning_sections(report),
        *failure_sections(report),
    ]
    add_overview(book, opening(report), sections)
    if pivot.lines and (pivot.among or pivot.axes.dims):
        source = add_source(book, "pivot", sheets.pivot_grid(pivot))
        below = len(source.rows) <= _MOST_ROWS_ABOVE_CHARTS
        corner = (len(source.rows) + 2, 0) if below else (1, len(source.header) + 1)
        place_charts(source.sheet, _pivot_charts(book, source, pivot), *corner)
        if len(source.rows) > _SCREEN_ROWS:
            # Those are out of view.
            yield from _pivot_charts(book, source, pivot)
    book.add("results", sheets.result_grid(report, pivot.axes))
    if any(row.profile for row in report.cases):
        book.add("profile", profile_grid(report))
    if places := peer_places(report):
        book.add("steps by peer", difference_grid(places))
    book.add("summary", summary_grid(report), prose=True)
    book.add("backend", _with_numeric_values(backend_grid(report)))
    if report.tuning_by_cpu:
        yield from _add_tuning(book, report)
    if report.build_comparison:
        yield from _add_comparison(book, report.build_comparison)
    if len(pivot.axes.runtimes) > 1:
        source = add_source(book, "peer", sheets.peer_grid(report))
        column = source.column("speedup_vs_peer")
        # Bars are named by the case alone.
        if len(report.peers) == 1 and (rows := range(report.peers[0].cases)):
            title = f"Speedup over {report.peers[0].runtime}, the worst first"
            yield bar_chart(book, source, title, column, rows)
    source = add_source(book, "case by descriptor", sheets.descriptor_grid(report))
    if source.rows and report.cpus:
        columns, rows = range(1, len(report.cpus) + 1), range(len(source.rows))
        title = f"Median latency with {report.subject}, in seconds"
        yield bar_chart(book, source, title, columns, rows, "General")


def _pivot_charts(book: Book, source: Source, pivot: Pivot) -> list[Any]:
    """A curve along the last dimension for each value of the other keys, or else bars."""
    keys = len(pivot.keys)
    columns = range(keys, keys + len(pivot.contenders))
    charts: list[Any] = []
    start = 0
    if keys and pivot.keys[-1].numeric:
        for others, run in itertools.groupby(source.rows, lambda row: row[: keys - 1]):
            rows = range(start, start := start + len(list(run)))
            if len(rows) > 1 and len(charts) < _MOST_CURVES:
                named = zip(source.header, others, strict=False)
                where = ", ".join(f"{key}={value}" for key, value in named if value is not None)
                title = f"Latency{' at ' if where else ''}{where}"
                charts.append(line_chart(book, source, title, keys - 1, columns, rows))
    rows = range(len(source.rows))
    return charts or [
        bar_chart(book, source, "Median latency, in seconds", columns, rows, "General")
    ]


def _with_numeric_values(grid: Grid) -> Grid:
    """One parameter's value is a number; only the joined values of several are text."""
    positions = [grid.header.index(name) for name in ("parameter_value", "baseline_value")]

    def convert(row: list[Value]) -> list[Value]:
        for position in positions:
            if isinstance(text := row[position], str) and text.isdecimal():
                row[position] = int(text)
        return row

    return replace(grid, rows=map(convert, grid.rows))


def _add_tuning(book: Book, report: Report) -> Iterator[Any]:
    source, start = add_source(book, "tuning", sheets.tuning_grid(report)), 0
    for cpu_id, tuning in report.tuning_by_cpu.items():
        if rows := range(start, start := start + len(tuning.values)):
            title = f"Speedup of each set by {tuning.criterion}, on {cpu_id}"
            yield bar_chart(book, source, title, source.column("criterion_speedup"), rows)
    book.add("case by set", sheets.set_grid(report))
    if (stretches := sheets.stretch_grid(report)).length:
        book.add("best by axis", stretches)


def _add_comparison(book: Book, comparison: Comparison) -> Iterator[Any]:
    source = add_source(book, "comparison", comparison_grid(comparison))
    places = [
        Place(comparison.title_of(case), case.cpu_id, comparison.a.label, comparison.b.label, work)
        for case in comparison.cases
        for work in case.steps
    ]
    if places:
        book.add("steps", difference_grid(places))
    if rows := range(len(comparison.cases)):
        title = "B's time ÷ A's, the largest changes first"
        yield bar_chart(book, source, title, source.column("ratio"), rows)
