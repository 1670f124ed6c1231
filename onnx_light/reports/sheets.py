"""The tables that only a workbook has."""

from collections.abc import Iterable, Iterator

import msgspec

from onnx_light.records.comparison import Comparison
from onnx_light.records.cpu import CpuDescriptor
from onnx_light.records.report import PeerSummary, Report, Row
from onnx_light.records.wording import counted
from onnx_light.reports.columns import SET_METRICS, Grid, Value, flat
from onnx_light.reports.outline import headline
from onnx_light.reports.outline_comparison import comparison_verdict
from onnx_light.reports.outline_tuning import tuning_verdict
from onnx_light.reports.views import (
    across_descriptors,
    grouped,
    listed_sets,
    native_rows,
    peer_rows,
    set_label,
    set_speedup,
    set_values,
    warning_groups,
)
from onnx_light.reports.workbook import MAX_SHEET_ROWS

__all__ = [
    "comparison_summary_grid",
    "descriptor_grid",
    "peer_grid",
    "set_grid",
    "summary_grid",
    "tuning_grid",
]

_TUNING_FACTS = (
    *("kernel", "element_type", "implementation", "criterion", "cases_using_kernel"),
    *("baseline_parameters", "selected_parameters", "verdict", "advice", "persist_command"),
)


def _grid(header: list[str], rows: Iterable[Iterable[object]]) -> Grid:
    listed = [list(map(flat, row)) for row in rows]
    return Grid(header, listed, len(listed))


def _properties(rows: Iterable[list[object]], value_columns: int) -> Grid:
    more = [f"value {number}" for number in range(2, value_columns + 1)]
    return _grid(["property", "value", *more], rows)


def _across(prefix: str, fields: Iterable[str], records: list) -> Iterator[list[object]]:
    """A row for each field, with a column for each record."""
    for field in fields if records else ():
        yield [f"{prefix}.{field}", *(getattr(record, field, None) for record in records)]


def _numbered(kind: str, sentences: Iterable[object]) -> Iterator[list[object]]:
    return ([f"{kind}.{number}", text] for number, text in enumerate(sentences, start=1))


def _summary_rows(report: Report) -> Iterator[list[object]]:
    tunings = [report.tuning_by_cpu.get(cpu.id) for cpu in report.cpus]
    yield ["result", headline(report)]
    if any(tunings):
        yield ["winner", *(tuning and " ".join(tuning_verdict(tuning)) for tuning in tunings)]
    if report.build_comparison:
        yield from _numbered("builds", comparison_verdict(report.build_comparison))
    yield from _numbered("problem", report.problems)
    for name, value in msgspec.structs.asdict(report).items():
        if name in ("counts", "versions"):
            yield from ([f"{name}.{key}", entry] for key, entry in value.items())
        elif isinstance(value, str | int | float | None) and not name.endswith("_comparison"):
            yield [name, value]
    yield from _across("cpu", CpuDescriptor.__struct_fields__, report.cpus)
    yield from _across("tuning", _TUNING_FACTS, tunings if any(tunings) else [])
    yield from _across("peer", PeerSummary.__struct_fields__, report.peers)
    yield from _numbered("warning", dict.fromkeys(_warnings(report)))


def _warnings(report: Report) -> Iterator[str]:
    if len(report.cases) > MAX_SHEET_ROWS:
        yield f"A sheet holds {MAX_SHEET_ROWS:,} rows; the rest go on in `backend 2` and so on."
    yield from report.warnings
    for source in (*report.tuning_by_cpu.values(), report.build_comparison):
        yield from source.warnings if source else ()
    for warning, rows in warning_groups(report):
        yield f"{counted(len(rows), 'row')}: {warning}"


def summary_grid(report: Report) -> Grid:
    return _properties(_summary_rows(report), max(len(report.cpus), len(report.peers)))


def comparison_summary_grid(comparison: Comparison) -> Grid:
    sides = [comparison.a, comparison.b]
    rows: list[list[object]] = [
        *_numbered("result", comparison_verdict(comparison)),
        *_numbered("problem", comparison.problems),
        *([name, getattr(comparison, name)] for name in ("geometric_mean", "threshold_percent")),
        *([f"counts.{verdict}", count] for verdict, count in comparison.counts.items()),
        ["side", "A", "B"],
        *_across("side", ("label", "run_id", "started_at", "build", "rounds"), sides),
        ["side.cpus", *(", ".join(cpu.id for cpu in side.cpus) for side in sides)],
        *_numbered("warning", comparison.warnings),
    ]
    return _properties(rows, len(sides))


def tuning_grid(report: Report) -> Grid:
    """A row for each set on each descriptor, with a numeric column for each parameter."""
    names = next(iter(report.tuning_by_cpu.values())).parameter_names
    rows = []
    for cpu_id, tuning in report.tuning_by_cpu.items():
        for index, metrics in enumerate(listed_sets(tuning)):
            confirmed = tuning.confirmation if metrics.selected else None
            rows.append(
                [
                    set_values(metrics) + ("" if index else " (default)"),
                    *map(metrics.parameters.get, names),
                    *(metrics.selected, tuning.verdict if metrics.selected else None),
                    set_speedup(metrics, tuning),
                    *(metrics.speedup_interval or (None, None)),
                    *(getattr(metrics, name) for name in SET_METRICS),
                    confirmed and confirmed.speedup,
                    *((confirmed and confirmed.interval) or (None, None)),
                    *(metrics.timed_out, metrics.pruned, metrics.parameters),
                    *(tuning.criterion, cpu_id),
                ]
            )
    header = [
        *("set", *names, "selected", "verdict", "criterion_speedup"),
        *("interval_low", "interval_high", *SET_METRICS),
        *("confirmed_speedup", "confirmed_low", "confirmed_high"),
        *("timed_out", "pruned", "parameters", "criterion", "cpu_id"),
    ]
    return _grid(header, rows)


def _figure(row: Row | None, field: str) -> Value:
    """A row that did not complete shows its status instead."""
    if row is None:
        return None
    return getattr(row, field) if row.status == "completed" else row.status


def descriptor_grid(report: Report) -> Grid:
    """Case × descriptor: the baseline's latency, then each speedup over the first descriptor."""
    others = range(1, len(report.cpus))
    return _grid(
        [
            "name",
            *(f"{cpu.id} (seconds)" for cpu in report.cpus),
            *(f"{cpu.id} (speedup)" for cpu in report.cpus[1:]),
        ],
        (
            [
                line.name,
                *(_figure(row, "median_seconds") for row in line.rows),
                *map(line.speedup, others),
            ]
            for line in across_descriptors(report)
            if line.label == "default"
        ),
    )


def set_grid(report: Report) -> Grid:
    """Case × set: the baseline's latency, then each other set's speedup."""
    rows = native_rows(report)
    labels = [label for label in dict.fromkeys(map(set_label, rows)) if label != "default"]
    lines = []
    for (name, cpu_id), group in grouped(rows, lambda row: (row.name, row.cpu_id)).items():
        by_label = {set_label(row): row for row in group}
        lines.append(
            [
                name,
                _figure(by_label.get("default"), "median_seconds"),
                *(_figure(by_label.get(label), "speedup") for label in labels),
                any(row.uses_kernel for row in group),
                cpu_id,
            ]
        )
    speedups = [f"{label} (speedup)" for label in labels]
    return _grid(["name", "default (seconds)", *speedups, "uses_kernel", "cpu_id"], lines)


def peer_grid(report: Report) -> Grid:
    """Our baseline against the peer, the cases where we do worst first."""
    theirs = peer_rows(report)
    ours = [row for row in native_rows(report) if not row.set_index]
    ours.sort(key=lambda row: row.speedup_vs_peer or float("inf"))
    return _grid(
        [
            *("name", "speedup_vs_peer", "interval_low", "interval_high"),
            *("call_seconds", "peer_call_seconds", "cpu_id"),
        ],
        (
            [
                *(row.name, row.speedup_vs_peer, *(row.speedup_vs_peer_interval or (None, None))),
                _figure(row, "call_seconds"),
                _figure(theirs.get((row.name, row.cpu_id)), "call_seconds"),
                row.cpu_id,
            ]
            for row in ours
        ),
    )
