"""The tables with a line for each case: what it costs, and where its process's time went."""

import re
from collections.abc import Sequence
from typing import Any

from onnx_light.records.report import Report, Row
from onnx_light.records.wording import format_shapes
from onnx_light.reports.blocks import Block, Column, Faint, Section, tabulate
from onnx_light.reports.cells import (
    bytes_cell,
    count_cell,
    latency_cell,
    quantity_cell,
    seconds_cell,
)
from onnx_light.reports.outline_pivot import pivot_rate
from onnx_light.reports.pivot import RATES, Pivot, Rate
from onnx_light.reports.views import grouped, one_setup

__all__ = ["phase_sections", "result_sections"]

# Beyond this many rows the peers' stay in the pivot, and in the files.
_MOST_ROWS_WITH_PEERS = 24
_MOST_BYSTANDERS = 10
_MOST_INPUTS = 8
_SAMPLES_FOR_A_TAIL = 100

_MEDIAN = Column[Row]("median", latency_cell)
_PHASES = (
    Column[Row]("materialize", lambda row: seconds_cell(row.materialization_seconds)),
    Column[Row]("setup", lambda row: seconds_cell(row.setup_seconds)),
    Column[Row]("warm-up", lambda row: seconds_cell(row.warmup_seconds)),
    Column[Row]("measured", lambda row: seconds_cell(row.run_seconds)),
)
_FOOTPRINT = (
    Column[Row]("set-up", lambda row: seconds_cell(one_setup(row))),
    Column[Row]("peak\nmemory", lambda row: bytes_cell(row.peak_rss_bytes)),
)


def _completed(pivot: Pivot) -> list[Row]:
    return sorted((row for row in pivot.rows if row.status == "completed"), key=pivot.axes.order)


def _has_models(rows: Sequence[Row]) -> bool:
    return any(row.source == "user" or row.kind == "model" for row in rows)


def _rate_column(rate: Rate) -> Column[Row]:
    return Column(rate.unit, lambda row: quantity_cell(rate.of(row)))


def _wants_results(report: Report, pivot: Pivot) -> bool:
    """Checking our own cases has no use for them, and a pivot of kernels says enough."""
    rows = pivot.rows
    if any(row.source == "user" for row in rows):
        return True
    if report.tuning_by_cpu or pivot_rate(pivot):
        return False
    has_rates = any(rate.of(row) for row in rows for rate in RATES)
    return bool(pivot.axes.dims) or (report.mode == "benchmark" and has_rates)


def result_sections(report: Report, pivot: Pivot) -> list[Section]:
    rows = _completed(pivot)
    whose = ""
    if len(rows) > _MOST_ROWS_WITH_PEERS and len(pivot.axes.runtimes) > 1:
        rows = [row for row in rows if row.runtime == report.subject]
        whose = f" with {report.subject}"
    if not (rows and _wants_results(report, pivot)):
        return []
    keys = pivot.axes.keys(rows)
    columns = [*(key.column for key in keys), _MEDIAN]
    columns.append(Column("p99", lambda row: seconds_cell(row.p99_seconds)))
    columns += [_rate_column(rate) for rate in RATES if any(map(rate.of, rows))]
    notes = []
    if _has_models(rows):
        columns += _FOOTPRINT
        notes.append("Set-up and peak memory are one process's, Python included.")
    if any(len(row.iteration_seconds) < _SAMPLES_FOR_A_TAIL for row in rows):
        notes.append(f"With under {_SAMPLES_FOR_A_TAIL} samples, p99 is about the slowest one.")
    blocks: list[Block] = [tabulate(rows, columns, keys=len(keys)), *map(Faint, notes)]
    title = f"Results{pivot.axes.subject_of(keys)}{whose}"
    return [Section(title, blocks, bulky=len(rows) > _MOST_ROWS_WITH_PEERS)]


def _inputs(row: Row) -> str:
    """A decoder has an input for each layer's keys and values: those alike are named once."""

    def folded(shapes: dict[str, Any]) -> str:
        words = [format_shapes([{name: shape}]) for name, shape in shapes.items()]
        if len(words) <= _MOST_INPUTS:
            return " ".join(words)
        alike = grouped(words, lambda word: re.sub(r"\d+(?=.*\[)", "*", word))
        words = [
            same[0] if len(same) == 1 else f"{len(same)}× {key}" for key, same in alike.items()
        ]
        more = len(words) - _MOST_INPUTS
        return " ".join(words[:_MOST_INPUTS]) + (f" and {more} more" if more > 0 else "")

    return Faint(" | ".join(map(folded, row.input_shapes or ())))


def phase_sections(report: Report, pivot: Pivot) -> list[Section]:
    rows = [row for row in _completed(pivot) if row.runtime == report.subject]
    notes: list[Block] = []
    if len(idle := {row.name for row in rows if row.uses_kernel is False}) > _MOST_BYSTANDERS:
        rows = [row for row in rows if row.name not in idle]
        notes.append(
            Faint(f"The files also have the {len(idle):,} cases that do not use the kernel.")
        )
    if not rows:
        return []
    keys = pivot.axes.keys(rows)
    columns = [key.column for key in keys]
    if not (pivot.among or _wants_results(report, pivot)):
        columns.append(_MEDIAN)
    count = "samples" if pivot.axes.dims else "n"
    columns.append(Column(count, lambda row: count_cell(len(row.iteration_seconds))))
    # A case has the same inputs on every descriptor.
    first = {row.name: row for row in reversed(rows)}
    columns += [
        *_PHASES,
        Column("inputs", lambda r: _inputs(r) if first[r.name] is r else "", False),
    ]
    title = f"Phases{pivot.axes.subject_of(keys)}"
    title += f" with {report.subject}" if len(pivot.axes.runtimes) > 1 else ""
    title += " at the default values" if report.tuning_by_cpu else ""
    title += f", summed over {report.rounds} rounds" if report.rounds > 1 else ""
    table = tabulate(rows, columns, keys=len(keys), remarks=True)
    return [Section(title, [table, *notes], bulky=True)]
