"""The tables with a line for each case: its phases, its descriptors, and its peer."""

from statistics import geometric_mean

from onnx_light.records.report import Report, Row
from onnx_light.records.wording import (
    MISSING,
    counted,
    format_counts,
    format_interval,
    format_ratio,
    format_seconds,
    format_shapes,
)
from onnx_light.reports.blocks import (
    Block,
    Caution,
    Column,
    Faint,
    Section,
    speedup_cell,
    tabulate,
)
from onnx_light.reports.views import (
    DescriptorLine,
    across_descriptors,
    grouped,
    native_rows,
    on_descriptor,
    peer_rows,
    set_values,
)

__all__ = ["case_sections", "descriptor_sections", "peer_sections"]

_NAME = Column[Row]("case", lambda row: row.name, numeric=False)
_PHASES = (
    Column[Row]("materialize", lambda row: format_seconds(row.materialization_seconds)),
    Column[Row]("setup", lambda row: format_seconds(row.setup_seconds)),
    Column[Row]("warm-up", lambda row: format_seconds(row.warmup_seconds)),
    Column[Row]("measured", lambda row: format_seconds(row.run_seconds)),
)


def _latency(row: Row | None) -> str:
    if row is None:
        return MISSING
    return format_seconds(row.median_seconds) if row.status == "completed" else Caution(row.status)


def _speedup(row: Row) -> str:
    if row.uses_kernel is False:
        return Faint(f"({format_ratio(row.speedup)})")
    return speedup_cell(row.speedup, row.speedup_interval)


def _case_columns(report: Report, rows: list[Row]) -> list[Column[Row]]:
    columns = [_NAME, Column[Row]("median", _latency)]
    if report.tuning_by_cpu:
        columns.insert(1, Column("set", set_values))
        columns.append(Column("speedup", _speedup))
    if any(row.speedup_interval for row in rows):
        columns.append(Column("95% range", lambda row: format_interval(row.speedup_interval)))
    return [
        *columns,
        Column("n", lambda row: str(len(row.iteration_seconds))),
        *_PHASES,
        Column("inputs", lambda row: Faint(format_shapes(row.input_shapes)), numeric=False),
    ]


def _case_notes(rows: list[Row]) -> list[Block]:
    notes: list[Block] = []
    if rows[0].parameters:
        notes.append(Faint(f"A set gives the value of {', '.join(rows[0].parameters)}."))
    if any(row.uses_kernel is False and row.parameters for row in rows):
        notes.append(Faint("A speedup in brackets is noise: that case does not use the kernel."))
    if unverified := {row.name for row in rows if row.verified is None}:
        notes.append(
            Faint(
                f"Not verified, for want of expected outputs: {counted(len(unverified), 'case')}."
            )
        )
    return notes


def case_sections(report: Report) -> list[Section]:
    completed = (row for row in native_rows(report) if row.status == "completed")
    return [
        Section(
            "Cases" + on_descriptor(report, cpu_id),
            [tabulate(rows, _case_columns(report, rows), remarks=True), *_case_notes(rows)],
            bulky=True,
        )
        for cpu_id, rows in grouped(completed, lambda row: row.cpu_id).items()
    ]


def _descriptor_columns(position: int) -> list[Column[DescriptorLine]]:
    def ratio(line: DescriptorLine) -> str:
        if line.latency(0) and line.latency(position) and not line.same_data(position):
            return Caution("other data")
        return speedup_cell(line.speedup(position))

    latency = Column[DescriptorLine](
        f"[{position + 1}]", lambda line: _latency(line.rows[position])
    )
    return [latency, Column("speedup", ratio)] if position else [latency]


def _descriptor_legend(report: Report, lines: list[DescriptorLine]) -> list[Block]:
    legend: list[Block] = [f"[1] {report.cpus[0].id}"]
    baselines = [line for line in lines if line.label == "default"]
    for position, cpu in enumerate(report.cpus[1:], start=1):
        text = f"[{position + 1}] {cpu.id}"
        if speedups := [speedup for line in baselines if (speedup := line.speedup(position))]:
            text += (
                f": {format_ratio(geometric_mean(speedups))} the speed of [1] "
                f"(geometric mean of {counted(len(speedups), 'case')})"
            )
        legend.append(text)
    return legend


def descriptor_sections(report: Report) -> list[Section]:
    if len(report.cpus) < 2:
        return []
    positions = range(len(report.cpus))
    lines = [line for line in across_descriptors(report) if any(map(line.latency, positions))]
    columns = [Column[DescriptorLine]("case", lambda line: line.name, numeric=False)]
    if report.tuning_by_cpu:
        columns.append(Column("set", lambda line: line.label))
    columns += [column for position in positions for column in _descriptor_columns(position)]
    blocks = [*_descriptor_legend(report, lines), tabulate(lines, columns)]
    return [Section("Descriptors side by side", blocks)] if lines else []


def _call_time(row: Row | None) -> str:
    timed = row is not None and row.status == "completed" and row.call_seconds
    return format_seconds(timed) if timed else _latency(row)


def peer_sections(report: Report) -> list[Section]:
    """Our baseline against the peer, the cases where we do worst first."""
    theirs = peer_rows(report)
    baselines = [row for row in native_rows(report) if not row.set_index]
    sections = []
    for peer in report.peers:
        rows = [row for row in baselines if row.cpu_id == peer.cpu_id and row.status == "completed"]
        rows.sort(key=lambda row: row.speedup_vs_peer or float("inf"))
        columns: list[Column[Row]] = [
            _NAME,
            Column("ours", _call_time),
            Column(peer.runtime, lambda row: _call_time(theirs.get((row.name, row.cpu_id)))),
            Column(
                "speedup", lambda r: speedup_cell(r.speedup_vs_peer, r.speedup_vs_peer_interval)
            ),
        ]
        if any(row.speedup_vs_peer_interval for row in rows):
            columns.append(
                Column("95% range", lambda r: format_interval(r.speedup_vs_peer_interval))
            )
        note = f"{peer.runtime}: {format_counts(peer.counts) or 'no rows'}."
        if any(row.call_seconds for row in rows):
            note += " Both sides are timed through their Python call."
        where = on_descriptor(report, peer.cpu_id)
        blocks: list[Block] = [tabulate(rows, columns)] if rows else []
        sections.append(Section(f"Against {peer.runtime}{where}", [*blocks, Faint(note)]))
    return sections
