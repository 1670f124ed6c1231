"""The tables of cases, sets and peers that only a workbook has."""

from collections.abc import Callable
from operator import attrgetter
from typing import Any, NamedTuple

from onnx_light.analysis.overall import descriptor_speedup
from onnx_light.records.report import (
    BestAlong,
    BestRange,
    Interval,
    Report,
    Row,
    SetMetrics,
    TuningComparison,
)
from onnx_light.reports.axes import Axes, Key
from onnx_light.reports.columns import SET_METRICS, WINNER_COLUMNS, fields_of
from onnx_light.reports.grid import Field, Grid, Unit, Value, make_grid
from onnx_light.reports.pivot import RATES, Line, Pivot, Rate
from onnx_light.reports.views import (
    across_descriptors,
    compared_seconds,
    grouped,
    listed_sets,
    one_setup,
    set_label,
    set_speedup,
    set_values,
    subject_rows,
)

__all__ = [
    "descriptor_grid",
    "peer_grid",
    "pivot_grid",
    "result_grid",
    "set_grid",
    "stretch_grid",
    "tuning_grid",
]

# A sheet has 16,384 columns.
_MOST_SET_COLUMNS = 16_000


def _figure(row: Row | None, field: str) -> Value:
    """A row that did not complete shows its status instead."""
    if row is None:
        return None
    return getattr(row, field) if row.status == "completed" else row.status


def _compared(row: Row | None) -> Value:
    return compared_seconds(row) if row and row.status == "completed" else _figure(row, "status")


def _ends(prefix: str, find: Callable[[Any], Interval | None]) -> list[Field[Any]]:
    def end(title: str, index: int) -> Field[Any]:
        return Field(prefix + title, lambda item: (find(item) or (None, None))[index], Unit.RATIO)

    return [end("low", 0), end("high", 1)]


def pivot_grid(pivot: Pivot) -> Grid:
    """The keys, each contender's latency, the fastest, and then each contender's rates."""

    def key_field(key: Key) -> Field[Line]:
        return Field(key.title, lambda line: key.value(line.point))

    def latency(contender: str, name: str) -> Field[Line]:
        return Field(
            f"{name} (seconds)",
            lambda line: _compared(line.rows.get(contender)),
            Unit.SECONDS,
        )

    def speed(contender: str, name: str, rate: Rate) -> Field[Line]:
        return Field(f"{name} ({rate.unit})", lambda x: rate.of(x.rows.get(contender)), Unit.RATE)

    contenders = pivot.contenders.items()
    fields = [*map(key_field, pivot.keys), *(latency(*contender) for contender in contenders)]
    if pivot.among:
        fields += fields_of(attrgetter("winner"), WINNER_COLUMNS)
        fields += _ends("lead_", lambda line: line.winner and line.winner.interval)
    rates = [rate for rate in RATES if any(map(rate.of, pivot.rows))]
    fields += [speed(*contender, rate) for rate in rates for contender in contenders]
    return make_grid(pivot.lines, fields)


def result_grid(report: Report, axes: Axes) -> Grid:
    """Every row, with what names it first and then only what a reader asks of it."""
    rows = sorted(report.cases, key=axes.order)
    keys = axes.keys(rows, "model", "runtime")
    fields = [Field("case", axes.case), Field[Row]("runtime", attrgetter("runtime"))]
    fields += [Field(key.title, key.value) for key in keys]
    if report.tuning_by_cpu:
        fields.append(Field("set", set_values))
    fields += [
        Field("status", attrgetter("status"), Unit.OUTCOME),
        Field("median (seconds)", attrgetter("median_seconds"), Unit.SECONDS),
        Field("p99 (seconds)", attrgetter("p99_seconds"), Unit.SECONDS),
        *(Field(rate.unit, rate.of, Unit.RATE) for rate in RATES if any(map(rate.of, rows))),
    ]
    if report.tuning_by_cpu:
        fields.append(Field("speedup", attrgetter("speedup"), Unit.SPEEDUP))
        fields += _ends("speedup ", attrgetter("speedup_interval"))
    fields += [
        Field("set-up (seconds)", one_setup, Unit.SECONDS),
        Field("peak memory (bytes)", attrgetter("peak_rss_bytes"), Unit.COUNT),
        Field("checked against", attrgetter("verified_against")),
        Field("error", attrgetter("error")),
    ]
    return make_grid(rows, fields)


class _Set(NamedTuple):
    cpu_id: str
    tuning: TuningComparison
    metrics: SetMetrics

    @property
    def name(self) -> str:
        baseline = self.metrics is self.tuning.values[0]
        return set_values(self.metrics) + (" (default)" if baseline else "")

    @property
    def if_selected(self) -> TuningComparison | None:
        return self.tuning if self.metrics.selected else None


def tuning_grid(report: Report) -> Grid:
    """A row for each set on each descriptor, with a column for each parameter."""

    def parameter(name: str) -> Field[_Set]:
        return Field(name, lambda line: line.metrics.parameters.get(name))

    def confirmed(line: _Set) -> Any:
        return line.if_selected and line.tuning.confirmation

    tunings, metrics = report.tuning_by_cpu, attrgetter("metrics")
    fields: list[Field[_Set]] = [
        Field("set", attrgetter("name")),
        *map(parameter, next(iter(tunings.values())).parameter_names),
        *fields_of(metrics, {"selected": Unit.CHOSEN}),
        *fields_of(attrgetter("if_selected"), {"verdict": Unit.OUTCOME}),
        Field("criterion_speedup", lambda s: set_speedup(s.metrics, s.tuning), Unit.SPEEDUP),
        *_ends("interval_", attrgetter("metrics.speedup_interval")),
        *fields_of(metrics, SET_METRICS),
        *fields_of(confirmed, {"speedup": Unit.SPEEDUP}, "confirmed_"),
        *_ends("confirmed_", lambda line: getattr(confirmed(line), "interval", None)),
        *fields_of(metrics, dict.fromkeys(("timed_out", "pruned", "parameters"), Unit.PLAIN)),
        Field("criterion", attrgetter("tuning.criterion")),
        Field("cpu_id", attrgetter("cpu_id")),
    ]
    sets = [_Set(id, tuning, m) for id, tuning in tunings.items() for m in listed_sets(tuning)]
    return make_grid(sets, fields)


class _Stretch(NamedTuple):
    cpu_id: str
    along: BestAlong
    stretch: BestRange


def stretch_grid(report: Report) -> Grid:
    """Which set is the best on which stretch of each axis."""
    stretch = attrgetter("stretch")
    fields: list[Field[_Stretch]] = [
        *fields_of(attrgetter("along"), dict.fromkeys(("base_name", "axis", "fixed"), Unit.PLAIN)),
        *fields_of(stretch, dict.fromkeys(("first", "last", "parameters"), Unit.PLAIN)),
        *fields_of(stretch, {"speedup": Unit.SPEEDUP}),
        *_ends("interval_", attrgetter("stretch.interval")),
        Field("cpu_id", attrgetter("cpu_id")),
    ]
    lines = [
        _Stretch(cpu_id, along, stretch)
        for cpu_id, tuning in report.tuning_by_cpu.items()
        for along in tuning.best_along
        for stretch in along.ranges
    ]
    return make_grid(lines, fields)


def descriptor_grid(report: Report) -> Grid:
    """Case × descriptor: the baseline's latency, then each speedup over the first descriptor."""

    def latency(cpu_id: str) -> Field[list[Row]]:
        def value(rows: list[Row]) -> Value:
            return _figure(next((r for r in rows if r.cpu_id == cpu_id), None), "median_seconds")

        return Field(f"{cpu_id} (seconds)", value, Unit.SECONDS)

    def speedup(cpu_id: str) -> list[Field[list[Row]]]:
        def ratio(rows: list[Row]) -> tuple[float | None, Interval | None]:
            return descriptor_speedup(rows, cpu_id, ids[0]) or (None, None)

        value = Field[list[Row]](f"{cpu_id} (speedup)", lambda rows: ratio(rows)[0], Unit.SPEEDUP)
        return [value, *_ends(f"{cpu_id} ", lambda rows: ratio(rows)[1])]

    ids = [cpu.id for cpu in report.cpus]
    speedups = [*map(speedup, ids[1:])]
    fields = [Field[list[Row]]("name", lambda rows: rows[0].name), *map(latency, ids)]
    fields += [value for value, *_ in speedups] + [end for _, *ends in speedups for end in ends]
    return make_grid(across_descriptors(report), fields)


def set_grid(report: Report) -> Grid:
    """Case × set: the baseline's latency, then each other set's speedup."""

    def figure(label: str, field: str, unit: Unit) -> Field[dict[str, Row]]:
        title = f"{label} ({'seconds' if unit is Unit.SECONDS else 'speedup'})"
        return Field(title, lambda by_label: _figure(by_label.get(label), field), unit)

    rows = subject_rows(report)
    labels = [label for label in dict.fromkeys(map(set_label, rows)) if label != "default"]
    groups = grouped(rows, lambda row: (row.name, row.cpu_id)).values()
    fields: list[Field[dict[str, Row]]] = [
        Field("name", lambda by_label: by_label["default"].name),
        figure("default", "median_seconds", Unit.SECONDS),
        *(figure(label, "speedup", Unit.SPEEDUP) for label in labels[:_MOST_SET_COLUMNS]),
        Field("uses_kernel", lambda by_label: any(r.uses_kernel for r in by_label.values())),
        Field("cpu_id", lambda by_label: by_label["default"].cpu_id),
    ]
    lines = [{set_label(row): row for row in group} for group in groups]
    return make_grid([by_label for by_label in lines if "default" in by_label], fields)


class _Pair(NamedTuple):
    ours: Row
    theirs: Row

    @property
    def speedup(self) -> float | None:
        return self.ours.speedups_vs_peers.get(self.theirs.runtime)


def peer_grid(report: Report) -> Grid:
    """The subject's baseline against each peer, where it does worst first."""
    ours = {(row.name, row.cpu_id): row for row in subject_rows(report) if not row.set_index}
    pairs = [
        _Pair(ours[row.name, row.cpu_id], row)
        for row in report.cases
        if row.runtime != report.subject and not row.set_index and (row.name, row.cpu_id) in ours
    ]
    fields: list[Field[_Pair]] = [
        Field("name", attrgetter("ours.name")),
        Field("speedup_vs_peer", attrgetter("speedup"), Unit.SPEEDUP),
        *_ends("interval_", lambda p: p.ours.speedups_vs_peers_intervals.get(p.theirs.runtime)),
        Field("call_seconds", lambda pair: _compared(pair.ours), Unit.SECONDS),
        Field("peer_call_seconds", lambda pair: _compared(pair.theirs), Unit.SECONDS),
        Field("cpu_id", attrgetter("ours.cpu_id")),
        Field("peer", attrgetter("theirs.runtime")),
    ]
    return make_grid(sorted(pairs, key=lambda pair: pair.speedup or float("inf")), fields)
