"""The `summary` sheet: a run's outcome and configuration, a property to a row."""

from collections.abc import Iterable, Iterator, Sequence

import msgspec

from onnx_light.records.comparison import Comparison
from onnx_light.records.cpu import CpuDescriptor
from onnx_light.records.report import PeerSummary, Report, RuntimeInfo
from onnx_light.records.wording import counted
from onnx_light.reports.answer import headline
from onnx_light.reports.grid import Grid, Unit, flat
from onnx_light.reports.outline_comparison import comparison_verdict
from onnx_light.reports.outline_tuning import tuning_verdict
from onnx_light.reports.views import warning_groups
from onnx_light.reports.workbook import MAX_SHEET_ROWS

__all__ = ["comparison_summary_grid", "summary_grid"]

_TUNING_FACTS = (
    *("runtime", "kernel", "element_type", "implementation", "criterion", "cases_using_kernel"),
    *("baseline_parameters", "selected_parameters", "verdict", "advice"),
    *("persist_command", "apply_code"),
)


def _properties(rows: Iterable[list[object]]) -> Grid:
    listed = [[*map(flat, row)] for row in rows]
    header = ["property", "value", *(f"value {n}" for n in range(2, max(map(len, listed))))]
    return Grid(header, [Unit.PLAIN] * len(header), listed, len(listed))


def _across(
    prefix: str, fields: Iterable[str], records: Sequence[object]
) -> Iterator[list[object]]:
    """A row for each field, with a column for each record."""
    for field in fields if records else ():
        yield [f"{prefix}.{field}", *(getattr(record, field, None) for record in records)]


def _numbered(kind: str, sentences: Iterable[object]) -> Iterator[list[object]]:
    return ([f"{kind}.{number}", text] for number, text in enumerate(sentences, start=1))


def _summary_rows(report: Report) -> Iterator[list[object]]:
    tunings = [report.tuning_by_cpu.get(cpu.id) for cpu in report.cpus]
    yield ["result", headline(report)]
    if any(tunings):
        yield ["winner", *(tuning and tuning_verdict(tuning) for tuning in tunings)]
    if report.build_comparison:
        yield from _numbered("builds", comparison_verdict(report.build_comparison))
    yield from _numbered("problem", report.problems)
    for name, value in msgspec.structs.asdict(report).items():
        if name in ("counts", "versions", "labels"):
            yield from ([f"{name}.{key}", entry] for key, entry in value.items())
        elif isinstance(value, str | int | float | None) and not name.endswith("_comparison"):
            yield [name, value]
    yield from _across("runtime", RuntimeInfo.__struct_fields__, report.runtimes)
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
    return _properties(_summary_rows(report))


def comparison_summary_grid(comparison: Comparison) -> Grid:
    sides = [comparison.a, comparison.b]
    facts = ("label", "run_id", "started_at", "runtime", "build", "rounds")
    rows: list[list[object]] = [
        *_numbered("result", comparison_verdict(comparison)),
        *_numbered("problem", comparison.problems),
        *([name, getattr(comparison, name)] for name in ("geometric_mean", "threshold_percent")),
        *([f"counts.{verdict}", count] for verdict, count in comparison.counts.items()),
        ["side", "A", "B"],
        *_across("side", facts, sides),
        ["side.cpus", *(", ".join(cpu.id for cpu in side.cpus) for side in sides)],
        *_numbered("warning", comparison.warnings),
    ]
    return _properties(rows)
