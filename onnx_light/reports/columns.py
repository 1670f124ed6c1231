"""The tables that CSV and XLSX share."""

from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from typing import Any

import msgspec

from onnx_light.analysis.profiles import by_operator
from onnx_light.records.comparison import Comparison
from onnx_light.records.report import Report, Row, TuningComparison
from onnx_light.reports.grid import Field, Grid, Unit, make_grid
from onnx_light.reports.outline_profiles import steps_behind
from onnx_light.reports.pivot import make_pivot
from onnx_light.reports.views import metrics_of

__all__ = ["SET_METRICS", "WINNER_COLUMNS", "backend_grid", "comparison_grid", "fields_of"]

SET_METRICS = {
    **dict.fromkeys(("average", "sum", "median", "max_latency"), Unit.SECONDS),
    **dict.fromkeys(("average_speedup", "median_speedup", "max_speedup"), Unit.SPEEDUP),
}
WINNER_COLUMNS = {"fastest": Unit.PLAIN, "lead": Unit.RATIO, "beyond_noise": Unit.CHOSEN}
_TIMES = (
    *("collection", "materialization", "setup", "warmup", "run", "total", "call"),
    *("mean", "min", "max", "median", "p95", "p99", "stdev"),
)
_ROW_UNITS = {
    **{f"{name}_seconds": Unit.SECONDS for name in _TIMES},
    **dict.fromkeys(("speedup", "speedup_vs_peer"), Unit.SPEEDUP),
    **dict.fromkeys(("peak_rss_bytes", "flops", "bytes"), Unit.COUNT),
    **dict.fromkeys(("gflops_per_second", "gbytes_per_second", "items_per_second"), Unit.RATE),
    "status": Unit.OUTCOME,
}
_COMPARISON_COLUMNS = {
    "name": Unit.PLAIN,
    "verdict": Unit.OUTCOME,
    "regression": Unit.ALARM,
    "ratio": Unit.SLOWDOWN,
    **dict.fromkeys(("interval_low", "interval_high"), Unit.RATIO),
    **dict.fromkeys(("a_seconds", "b_seconds"), Unit.SECONDS),
    "rounds": Unit.PLAIN,
    **dict.fromkeys(("a_status", "b_status"), Unit.OUTCOME),
    **dict.fromkeys(
        ("error", "cpu_id", "peer", "settled", "steps", "exit_code", "problems"), Unit.PLAIN
    ),
}


def fields_of(
    find: Callable[[Any], object], units: dict[str, Unit], prefix: str = ""
) -> list[Field[Any]]:
    """Attributes of the record that `find` gives for an item; empty where it gives none."""

    def field(name: str) -> Field[Any]:
        return Field(prefix + name, lambda item: getattr(find(item), name, None), units[name])

    return [*map(field, units)]


def _constant(title: str, value: object) -> Field[Any]:
    return Field(title, lambda _: value)


def _operator_times(row: Row) -> list[dict[str, object]] | None:
    """A model's steps are too many for a cell."""
    return (row.profile and [total._asdict() for total in by_operator(row.profile)]) or None


def _row_fields() -> Iterator[Field[Row]]:
    for name in Row.__struct_fields__:
        value = _operator_times if name == "profile" else attrgetter(name)
        yield Field(name, value, _ROW_UNITS.get(name, Unit.PLAIN))


def _is_best_here(row: Row, tuning: TuningComparison) -> bool | None:
    """By the first axis that has the row's point."""
    for along in tuning.best_along:
        if along.base_name == row.base_name and along.fixed.items() <= row.dims.items():
            for stretch in along.ranges:
                if stretch.first <= row.dims.get(along.axis, -1) <= stretch.last:
                    return stretch.parameters == row.parameters
    return None


def _tuning_fields(report: Report) -> Iterator[Field[Row]]:
    def tuning(row: Row) -> TuningComparison | None:
        return report.tuning_by_cpu[row.cpu_id] if metrics_of(row, report) else None

    def if_selected(row: Row) -> TuningComparison | None:
        return tuning(row) if getattr(metrics_of(row, report), "selected", False) else None

    yield from fields_of(
        lambda row: metrics_of(row, report), SET_METRICS | {"selected": Unit.CHOSEN}
    )
    yield from fields_of(tuning, {"criterion": Unit.PLAIN})
    yield from fields_of(if_selected, {"verdict": Unit.OUTCOME})
    yield from fields_of(
        lambda row: getattr(if_selected(row), "confirmation", None),
        {"speedup": Unit.SPEEDUP, "interval": Unit.PLAIN},
        "confirmed_",
    )
    if any(tuned.apply_code for tuned in report.tuning_by_cpu.values()):
        yield from fields_of(if_selected, {"apply_code": Unit.PLAIN})
    if any(tuned.best_along for tuned in report.tuning_by_cpu.values()):
        yield Field("best_here", lambda r: (t := tuning(r)) and _is_best_here(r, t), Unit.CHOSEN)


def _build_fields(report: Report, builds: Comparison) -> Iterator[Field[Row]]:
    changes = {(case.name, case.cpu_id, report.subject, 0): case for case in builds.cases}

    def change(row: Row) -> object:
        return changes.get((row.name, row.cpu_id, row.runtime, row.set_index))

    units = {"ratio": Unit.SLOWDOWN, "interval": Unit.PLAIN, "verdict": Unit.OUTCOME}
    yield from fields_of(change, units, "build_")
    yield from fields_of(change, {"regression": Unit.ALARM})


def _winner_fields(report: Report) -> Iterator[Field[Row]]:
    """On every row of a point, so that any of them can be filtered by it."""
    lines = make_pivot(report).lines
    winners = {id(row): line.winner for line in lines for row in line.rows.values()}
    yield from fields_of(lambda row: winners.get(id(row)), WINNER_COLUMNS)
    yield from fields_of(lambda row: winners.get(id(row)), {"interval": Unit.PLAIN}, "lead_")


def _dim_fields(rows: Iterable[Row], taken: set[str]) -> list[Field[Row]]:
    def field(name: str) -> Field[Row]:
        return Field(f"dim.{name}" if name in taken else name, lambda row: row.dims.get(name))

    return [*map(field, dict.fromkeys(name for row in rows for name in row.dims))]


def backend_grid(report: Report) -> Grid:
    versions = {runtime.label: runtime.version for runtime in report.runtimes}
    fields = [
        *_row_fields(),
        *(_tuning_fields(report) if report.tuning_by_cpu else ()),
        *(_build_fields(report, report.build_comparison) if report.build_comparison else ()),
        *(_winner_fields(report) if report.winners else ()),
    ]
    run = [
        Field[Row]("runtime_version", lambda row: versions.get(row.runtime)),
        _constant("cold_cache", report.cold_cache),
        *(_constant(f"label.{name}", value) for name, value in report.labels.items()),
        _constant("run_id", report.run_id),
        _constant("exit_code", report.exit_code),
        _constant("problems", " ".join(report.problems) or None),
    ]
    dims = _dim_fields(report.cases, {field.title for field in (*fields, *run)})
    return make_grid(report.cases, [*fields, *dims, *run])


def comparison_grid(comparison: Comparison) -> Grid:
    """The compared cases, then those that could not be; `verdict` tells which is which."""
    entries = []
    for case in comparison.cases:
        low, high = case.interval or (None, None)
        entries.append(
            msgspec.structs.asdict(case)
            | {"interval_low": low, "interval_high": high}
            | {
                "a_status": "completed",
                "b_status": "completed",
                "steps": steps_behind(case) or None,
            }
        )
    for kind in ("status_changed", "untimed"):
        entries += [
            msgspec.structs.asdict(c) | {"verdict": kind} for c in getattr(comparison, kind)
        ]
    for kind in ("vanished", "appeared", "data_changed"):
        entries += [{"name": name, "verdict": kind} for name in getattr(comparison, kind)]
    gate = {"exit_code": comparison.exit_code, "problems": " ".join(comparison.problems) or None}
    rows = [[*map((entry | gate).get, _COMPARISON_COLUMNS)] for entry in entries]
    return Grid([*_COMPARISON_COLUMNS], [*_COMPARISON_COLUMNS.values()], rows, len(rows))
