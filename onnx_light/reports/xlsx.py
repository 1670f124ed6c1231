"""XLSX: which sheets a workbook has, and their number formats, colours and charts."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from openpyxl.chart import BarChart, Reference
from openpyxl.chart.series import SeriesLabel
from openpyxl.chart.shapes import GraphicalProperties
from openpyxl.drawing.line import LineProperties
from openpyxl.drawing.text import CharacterProperties
from openpyxl.formatting.rule import FormulaRule
from openpyxl.styles import Font, PatternFill
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.worksheet import Worksheet

from onnx_light.records.comparison import Comparison
from onnx_light.records.report import Report
from onnx_light.records.wording import printable
from onnx_light.reports import sheets
from onnx_light.reports.blocks import NOTABLE_RATIO
from onnx_light.reports.columns import Grid, Value, backend_grid, comparison_grid
from onnx_light.reports.workbook import MAX_SHEET_ROWS, StreamedWorkbook

__all__ = ["write_xlsx"]

# Text and background.
_GREEN, _RED, _AMBER = ("FF0B5D1E", "FFCDEFD3"), ("FF9C0006", "FFFFD0D3"), ("FF7A5200", "FFFFEDB3")
_SERIES_COLOURS = ("2F6FD0", "E08A1E", "2A9D6F", "9561D1", "C8475B", "5B6675")
_WORD_COLOURS = {
    _GREEN: ("faster",),
    _RED: ("mismatch", "crashed", "error", "slower", "vanished"),
    _AMBER: ("timeout", "unsupported", "pending", "status_changed", "data_changed"),
}
_SET_LATENCIES = ("average", "sum", "median", "max_latency")
_BARS_PER_CHART = 32


def _number_format(title: str) -> str:
    if title in ("timeout_seconds", "iteration_seconds", "round_seconds"):
        return "General"
    if title.endswith(("_seconds", "(seconds)")) or title in _SET_LATENCIES:
        # Seconds, with a space between the microseconds and the nanoseconds.
        return r"0.000000\ 000"
    if "speedup" in title or title.endswith(("ratio", "_low", "_high")):
        return "0.000"
    return "#,##0" if title.endswith("_bytes") else "General"


def _colour_rules(title: str, cell: str) -> Iterator[tuple[str, tuple[str, str]]]:
    """Formulas about a column's first cell, and the colours they bring."""
    if "speedup" in title or title.endswith("ratio"):
        high, low = (_GREEN, _RED) if "speedup" in title else (_RED, _GREEN)
        yield f"AND(ISNUMBER({cell}),{cell}>={NOTABLE_RATIO})", high
        yield f"AND(ISNUMBER({cell}),{cell}<={1 / NOTABLE_RATIO:.4f})", low
    if title in ("selected", "regression"):
        yield f"{cell}=TRUE", _GREEN if title == "selected" else _RED
    if title.endswith(("status", "verdict", "(seconds)", "(speedup)")):
        for colours, words in _WORD_COLOURS.items():
            yield "OR({})".format(",".join(f'{cell}="{word}"' for word in words)), colours


def _add_table(workbook: StreamedWorkbook, title: str, grid: Grid) -> Worksheet:
    parts = workbook.add(title, grid, _number_format)
    last_row = min(max(grid.length, 1), MAX_SHEET_ROWS) + 1
    for sheet in parts:
        for column, name in enumerate(grid.header, start=1):
            letter = get_column_letter(column)
            for formula, (ink, paper) in _colour_rules(name, f"{letter}2"):
                fill = PatternFill("solid", start_color=paper, end_color=paper)
                rule = FormulaRule(formula=[formula], font=Font(color=ink), fill=fill)
                sheet.conditional_formatting.add(f"{letter}2:{letter}{last_row}", rule)
    return parts[0]


def _bar_chart(sheet: Worksheet, title: str, columns: range, rows: range, unit: str) -> BarChart:
    """Bars for `rows` of the table, counted from 0, named by the first column."""
    shown = rows[:_BARS_PER_CHART]
    first, last = shown[0] + 2, shown[-1] + 2
    chart = BarChart(barDir="bar", gapWidth=50, varyColors=False)
    chart.title = title + (f" (first {len(shown)} of {len(rows):,})" if shown != rows else "")
    chart.title.overlay = False
    chart.title.tx.rich.p[0].r[0].rPr = CharacterProperties(sz=1200, b=True)
    chart.roundedCorners = False
    for number, column in enumerate(columns):
        chart.add_data(Reference(sheet, min_col=column + 1, min_row=first, max_row=last))
        series = chart.series[-1]
        series.tx = SeriesLabel(v=sheet.cell(1, column + 1).value)
        series.graphicalProperties.solidFill = _SERIES_COLOURS[number % len(_SERIES_COLOURS)]
    chart.set_categories(Reference(sheet, min_col=1, min_row=first, max_row=last))
    chart.x_axis.delete = chart.y_axis.delete = False
    chart.x_axis.scaling.orientation = "maxMin"
    chart.y_axis.scaling.min = 0
    chart.y_axis.number_format = unit
    chart.y_axis.numFmt.sourceLinked = False
    chart.y_axis.majorGridlines.spPr = GraphicalProperties(ln=LineProperties(solidFill="DDE1E6"))
    if len(columns) > 1:
        chart.legend.position = "b"
    else:
        chart.legend = None
    chart.width, chart.height = 26, 4 + len(shown) * (0.3 + 0.25 * len(columns))
    return chart


def _column(grid: Grid, title: str) -> range:
    position = grid.header.index(title)
    return range(position, position + 1)


def _with_numeric_values(grid: Grid) -> Grid:
    """One parameter's value is a number; only the joined values of several are text."""
    positions = [grid.header.index(name) for name in ("parameter_value", "baseline_value")]

    def convert(row: list[Value]) -> list[Value]:
        for position in positions:
            if isinstance(text := row[position], str) and text.isdecimal():
                row[position] = int(text)
        return row

    return replace(grid, rows=map(convert, grid.rows))


def _add_tuning(workbook: StreamedWorkbook, report: Report) -> Iterator[BarChart]:
    grid = sheets.tuning_grid(report)
    sheet, start = _add_table(workbook, "tuning", grid), 0
    for cpu_id, tuning in report.tuning_by_cpu.items():
        rows = range(start, start + len(tuning.values))
        start = rows.stop
        title = printable(f"Speedup of each set by {tuning.criterion}, on {cpu_id}")
        if rows:
            yield _bar_chart(sheet, title, _column(grid, "criterion_speedup"), rows, '0.00"×"')
    _add_table(workbook, "case by set", sheets.set_grid(report))


def _add_comparison(workbook: StreamedWorkbook, comparison: Comparison) -> Iterator[BarChart]:
    grid = comparison_grid(comparison)
    sheet = _add_table(workbook, "comparison", grid)
    if rows := range(len(comparison.cases)):
        title = "B's time ÷ A's, the largest changes first"
        yield _bar_chart(sheet, title, _column(grid, "ratio"), rows, '0.00"×"')


def _add_report(workbook: StreamedWorkbook, report: Report) -> Iterator[BarChart]:
    _add_table(workbook, "backend", _with_numeric_values(backend_grid(report)))
    if report.tuning_by_cpu:
        yield from _add_tuning(workbook, report)
    if report.build_comparison:
        yield from _add_comparison(workbook, report.build_comparison)
    elif report.peers:
        grid = sheets.peer_grid(report)
        sheet = _add_table(workbook, "peer", grid)
        if rows := range(sum(peer.cases for peer in report.peers)):
            title = printable(f"Speedup over {report.peers[0].runtime}, the worst first")
            yield _bar_chart(sheet, title, _column(grid, "speedup_vs_peer"), rows, '0.00"×"')
    grid = sheets.descriptor_grid(report)
    sheet = _add_table(workbook, "case by descriptor", grid)
    if grid.length and report.cpus:
        columns = range(1, len(report.cpus) + 1)
        yield _bar_chart(
            sheet, "Median latency, in seconds", columns, range(grid.length), "General"
        )


def write_xlsx(record: Report | Comparison, path: Path) -> None:
    workbook = StreamedWorkbook()
    if isinstance(record, Report):
        summary, charts = sheets.summary_grid(record), _add_report(workbook, record)
    else:
        summary, charts = sheets.comparison_summary_grid(record), _add_comparison(workbook, record)
    workbook.add("summary", summary, _number_format, prose=True)
    _place_charts(workbook, list(charts))
    workbook.save(path)


def _place_charts(workbook: StreamedWorkbook, charts: list[BarChart]) -> None:
    if not charts:
        return
    sheet = workbook.book.create_sheet("charts")
    sheet.sheet_view.showGridLines = False
    row = 2
    for chart in charts:
        sheet.add_chart(chart, f"B{row}")
        # A row is half a centimetre high.
        row += round(chart.height * 2) + 1
