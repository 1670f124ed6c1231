"""The subject's speed against each peer's."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from statistics import geometric_mean, median

from msgspec.structs import replace

from onnx_light.analysis.intervals import Ratio, estimate_ratio, mean_ratio
from onnx_light.records.report import PeerSummary, Report, Row

__all__ = ["compare_with_peers"]

_OTHER_DATA = "{} measured other data, so the two are not compared."

# By case, descriptor, label and set.
_Rows = Mapping[tuple[str, str, str, int], Row]


def compare_with_peers(report: Report) -> Report:
    """The report with each peer's time ÷ the subject's in its rows, and their summaries."""
    subject, *peers = (runtime.label for runtime in report.runtimes)
    by_key = {(r.name, r.cpu_id, r.runtime, r.set_index): r for r in report.cases}
    rows = [
        _with_ratios(row, peers, by_key) if row.runtime == subject else row for row in report.cases
    ]
    summaries = [_summary(rows, peer, cpu.id, by_key) for peer in peers for cpu in report.cpus]
    return replace(report, cases=rows, peers=summaries)


def _with_ratios(row: Row, peers: Sequence[str], by_key: _Rows) -> Row:
    # A candidate's outputs stand or fall with its baseline's.
    if row.status != "completed" or by_key[row.name, row.cpu_id, row.runtime, 0].verified is False:
        return row
    ratios: dict[str, Ratio] = {}
    warnings = list(row.warnings)
    for label in peers:
        # Stores of version 1 have a peer's row beside every set.
        key = row.name, row.cpu_id, label
        peer = by_key.get((*key, row.set_index)) or by_key[*key, 0]
        if peer.status != "completed":
            continue
        if peer.case_hash != row.case_hash:
            warnings.append(_OTHER_DATA.format(label))
        elif ratio := estimate_ratio(*_rounds(peer, row)):
            ratios[label] = ratio
    first = ratios.get(peers[0])
    return replace(
        row,
        speedup_vs_peer=first.value if first else None,
        speedup_vs_peer_interval=first.interval if first else None,
        speedups_vs_peers={label: ratio.value for label, ratio in ratios.items()},
        speedups_vs_peers_intervals={k: r.interval for k, r in ratios.items() if r.interval},
        warnings=warnings,
    )


def _rounds(peer: Row, row: Row) -> tuple[list[float], list[float]]:
    """Stores of version 1 have the times through the Python call apart from the row's own."""
    if peer.round_call_seconds:
        return peer.round_call_seconds, row.round_call_seconds
    return peer.round_seconds, row.round_seconds


def _summary(rows: Sequence[Row], peer: str, cpu_id: str, by_key: _Rows) -> PeerSummary:
    def of_cpu() -> Iterator[Row]:
        return (row for row in rows if row.cpu_id == cpu_id)

    counts = Counter(str(row.status) for row in of_cpu() if row.runtime == peer)
    compared = [row for row in of_cpu() if not row.set_index and peer in row.speedups_vs_peers]
    summary = PeerSummary(runtime=peer, cpu_id=cpu_id, cases=len(compared), counts=dict(counts))
    if not compared:
        return summary
    ratios = [row.speedups_vs_peers[peer] for row in compared]
    worst = compared[ratios.index(min(ratios))]
    mean = mean_ratio([_rounds(by_key[row.name, cpu_id, peer, 0], row) for row in compared])
    return replace(
        summary,
        geometric_mean=geometric_mean(ratios),
        interval=mean.interval if mean else None,
        median=median(ratios),
        worst=min(ratios),
        worst_case=worst.name,
        worst_interval=worst.speedups_vs_peers_intervals.get(peer),
    )
