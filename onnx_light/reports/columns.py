"""The flat tables that CSV and XLSX share. Values stay typed; lists and objects become JSON."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import msgspec

from onnx_light.records.comparison import CaseChange, Comparison
from onnx_light.records.report import Report, Row, TuningComparison
from onnx_light.records.task import NATIVE
from onnx_light.reports.views import metrics_of

__all__ = ["SET_METRICS", "Grid", "Value", "backend_grid", "comparison_grid", "flat"]

Value: TypeAlias = str | int | float | bool | None

SET_METRICS = (
    *("average", "sum", "median", "max_latency"),
    *("average_speedup", "median_speedup", "max_speedup"),
)
_TUNING_COLUMNS = (
    *SET_METRICS,
    *("selected", "criterion", "verdict", "confirmed_speedup", "confirmed_interval"),
)
_BUILD_COLUMNS = ("build_ratio", "build_interval", "build_verdict", "regression")
_RUN_COLUMNS = ("run_id", "exit_code", "problems")
_COMPARISON_COLUMNS = (
    *("name", "verdict", "regression", "ratio", "interval_low", "interval_high"),
    *("a_seconds", "b_seconds", "rounds", "a_status", "b_status", "error", "cpu_id"),
)
_NOT_A_CASE = (None,) * len(_BUILD_COLUMNS)


@dataclass(frozen=True)
class Grid:
    """`rows` may be a generator, so that a large report is never held twice."""

    header: list[str]
    rows: Iterable[list[Value]]
    length: int


def flat(value: object) -> Value:
    if value is None or isinstance(value, str | int | float):
        return value
    return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()


def _tuning_values(row: Row, report: Report) -> list[object]:
    metrics = metrics_of(row, report)
    if metrics is None:
        return [None] * len(_TUNING_COLUMNS)
    tuning: TuningComparison = report.tuning_by_cpu[row.cpu_id]
    confirmed = tuning.confirmation if metrics.selected else None
    return [
        *(getattr(metrics, name) for name in SET_METRICS),
        metrics.selected,
        tuning.criterion,
        tuning.verdict if metrics.selected else None,
        confirmed and confirmed.speedup,
        confirmed and confirmed.interval,
    ]


def _build_values(row: Row, changes: dict[tuple[str, str], CaseChange]) -> tuple[object, ...]:
    change = changes.get((row.name, row.cpu_id))
    if change is None or row.runtime != NATIVE or row.set_index:
        return _NOT_A_CASE
    return change.ratio, change.interval, change.verdict, change.regression


def _backend_rows(report: Report) -> Iterator[list[Value]]:
    builds = report.build_comparison
    changes = {(case.name, case.cpu_id): case for case in builds.cases} if builds else {}
    run: list[Value] = [report.run_id, report.exit_code, " ".join(report.problems) or None]
    for row in report.cases:
        values = list(msgspec.structs.astuple(row))
        if report.tuning_by_cpu:
            values += _tuning_values(row, report)
        if builds:
            values += _build_values(row, changes)
        yield [*map(flat, values), *run]


def backend_grid(report: Report) -> Grid:
    header = [
        *Row.__struct_fields__,
        *(_TUNING_COLUMNS if report.tuning_by_cpu else ()),
        *(_BUILD_COLUMNS if report.build_comparison else ()),
        *_RUN_COLUMNS,
    ]
    return Grid(header, _backend_rows(report), len(report.cases))


def comparison_grid(comparison: Comparison) -> Grid:
    """The compared cases, then those that could not be; `verdict` tells which is which."""
    entries = []
    for case in comparison.cases:
        low, high = case.interval or (None, None)
        entries.append(
            msgspec.structs.asdict(case)
            | {"interval_low": low, "interval_high": high}
            | {"a_status": "completed", "b_status": "completed"}
        )
    entries += [
        msgspec.structs.asdict(change) | {"verdict": "status_changed"}
        for change in comparison.status_changed
    ]
    for kind in ("vanished", "appeared", "data_changed"):
        entries += [{"name": name, "verdict": kind} for name in getattr(comparison, kind)]
    gate: list[Value] = [comparison.exit_code, " ".join(comparison.problems) or None]
    rows = [[*map(entry.get, _COMPARISON_COLUMNS), *gate] for entry in entries]
    return Grid([*_COMPARISON_COLUMNS, "exit_code", "problems"], rows, len(rows))
