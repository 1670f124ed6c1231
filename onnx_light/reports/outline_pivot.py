"""The tables that set runtimes, descriptors or models side by side."""

from dataclasses import replace

from onnx_light.analysis.overall import descriptor_speedup
from onnx_light.records.report import PeerSummary, Report, Row, Winner
from onnx_light.records.wording import MISSING, format_counts, format_ratio
from onnx_light.reports.axes import Key
from onnx_light.reports.blocks import (
    Block,
    Caution,
    Column,
    Faint,
    Figure,
    Section,
    Table,
    tabulate,
)
from onnx_light.reports.cells import (
    count_cell,
    interval_cell,
    latency_cell,
    quantity_cell,
    ranged_speedup_cell,
    seconds_cell,
)
from onnx_light.reports.pivot import Line, Pivot, Rate, main_rate
from onnx_light.reports.views import compared_seconds, grouped

__all__ = ["descriptor_sections", "peer_sections", "pivot_rate", "pivot_sections"]

_BEYOND_NOISE = {True: "yes", False: Faint("no"), None: Faint("?")}


def pivot_rate(pivot: Pivot) -> Rate | None:
    """One kernel's rate stands beside its latencies."""
    return main_rate(pivot.rows) if pivot.among and len(pivot.axes.cases) == 1 else None


def _key_column(key: Key) -> Column[Line]:
    return Column(key.title, lambda line: key.cell(line.point), key.numeric)


def _latency_column(contender: str, title: str) -> Column[Line]:
    def cell(line: Line) -> str:
        wins = line.winner and line.winner.beyond_noise and line.winner.fastest == contender
        if (row := line.rows.get(contender)) and row.is_timed:
            return seconds_cell(compared_seconds(row), "good" if wins else "")
        return latency_cell(row)

    return Column(title, cell)


def _rate_column(contender: str, title: str, rate: Rate) -> Column[Line]:
    return Column(
        f"{title}\n{rate.unit}", lambda line: quantity_cell(rate.of(line.rows.get(contender)))
    )


def _unopposed(line: Line) -> str:
    hashes = {row.case_hash for row in line.rows.values() if row.status == "completed"}
    return Caution("other data") if len(hashes) > 1 else MISSING


def _winner_columns(pivot: Pivot) -> list[Column[Line]]:
    def fastest(line: Line) -> str:
        if line.winner is None:
            return _unopposed(line)
        name = pivot.contenders[line.winner.fastest]
        return Faint(name) if line.winner.beyond_noise is False else name

    def lead(winner: Winner | None) -> str:
        return Figure(format_ratio(winner.lead), winner.lead) if winner else ""

    columns: list[Column[Line]] = [
        Column("fastest", fastest, numeric=False),
        Column("lead", lambda line: lead(line.winner)),
    ]
    if any(line.winner and line.winner.interval for line in pivot.lines):
        columns += [
            Column(
                "95% range",
                lambda line: interval_cell(line.winner.interval if line.winner else None),
            ),
            Column(
                "beyond\nnoise",
                lambda line: _BEYOND_NOISE[line.winner.beyond_noise] if line.winner else "",
                numeric=False,
            ),
        ]
    return columns


def pivot_sections(pivot: Pivot) -> list[Section]:
    lines = [line for line in pivot.lines if any(r.median_seconds for r in line.rows.values())]
    if not (pivot.among and pivot.keys and lines):
        return []
    columns = [*map(_key_column, pivot.keys)]
    columns += [_latency_column(*contender) for contender in pivot.contenders.items()]
    groups = [_winner_columns(pivot)]
    if rate := pivot_rate(pivot):
        groups.append([_rate_column(*contender, rate) for contender in pivot.contenders.items()])
    spans = []
    for group in groups:
        spans.append(range(len(columns), len(columns) + len(group)))
        columns += group
    table = tabulate(lines, columns, keys=len(pivot.keys))
    note = "The lead is the runner-up's time ÷ the fastest's."
    if any(line.winner and line.winner.interval for line in lines):
        if pivot.among == "runtime":
            note += " Where the machine changed pace, it is taken round by round."
        note += (
            " Beyond noise, the fastest surely beats every other, allowing for the number of lines."
        )
    if any(row.call_seconds for row in pivot.rows):
        note += " Every runtime is timed through its Python call."
    down = ", ".join(key.title for key in pivot.keys)
    title = f"Median latency{pivot.axes.subject_of(pivot.keys)}, by {down} and {pivot.among}"
    return [Section(title, [replace(table, groups=spans), Faint(note)])]


def peer_sections(report: Report, pivot: Pivot) -> list[Section]:
    """The subject against each peer, over all points. The answer speaks of a single one."""
    if len(report.peers) < 2:
        return []
    descriptors = pivot.axes.descriptors
    columns = [Column[PeerSummary]("peer", lambda peer: peer.runtime, numeric=False)]
    if len(descriptors) > 1:
        columns.append(Column("descriptor", lambda p: descriptors[p.cpu_id], numeric=False))
    keys = len(columns)
    columns += [
        Column("geometric mean", lambda p: ranged_speedup_cell(p.geometric_mean, p.interval)),
        Column("points", lambda p: count_cell(p.cases)),
    ]
    if len(pivot.lines) > len(descriptors):
        columns.append(Column("worst", lambda p: ranged_speedup_cell(p.worst, p.worst_interval)))
    columns.append(Column("its rows", lambda p: Faint(format_counts(p.counts)), numeric=False))
    order = list(descriptors)
    peers = sorted(
        report.peers, key=lambda p: (pivot.axes.runtimes[p.runtime], order.index(p.cpu_id))
    )
    title = f"Speedup of {report.subject} over each peer"
    return [Section(title, [tabulate(peers, columns, keys=keys, remarks=True)])]


def descriptor_sections(pivot: Pivot) -> list[Section]:
    """Each runtime's speed on each descriptor, over its speed on the first."""
    (first, name), *others = pivot.axes.descriptors.items() or [("", "")]
    if not others:
        return []

    def speedup(rows: list[Row], cpu_id: str) -> str:
        ratio = descriptor_speedup(rows, cpu_id, first)
        return ranged_speedup_cell(*ratio) if ratio else MISSING

    table = Table(
        header=["runtime", *(title for _, title in others)],
        numeric=[False, *(True for _ in others)],
        rows=[
            [runtime, *(speedup(rows, cpu_id) for cpu_id, _ in others)]
            for runtime, rows in grouped(pivot.rows, lambda row: row.runtime).items()
        ],
    )
    blocks: list[Block] = [table, Faint("The geometric mean of the points that both completed.")]
    return [Section(f"Speedup over {name}", blocks)]
