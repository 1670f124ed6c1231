"""Our speed against a peer's."""

from collections import Counter
from statistics import geometric_mean, median

from onnx_light.analysis.intervals import ratio_interval
from onnx_light.records.report import PeerSummary, Report, Row
from onnx_light.records.task import NATIVE, ONNXRUNTIME

__all__ = ["compare_with_peer"]


def compare_with_peer(report: Report, runtime: str) -> None:
    """Give our rows the peer's time ÷ theirs, and the report a summary for each descriptor."""
    theirs = {_key(row): row for row in report.cases if row.runtime == runtime}
    ours = [row for row in report.cases if row.runtime == NATIVE]
    for row in ours:
        if peer := theirs.get(_key(row)):
            _set_ratio(row, peer)
    for cpu in report.cpus:
        ratios = {
            row.name: row.speedup_vs_peer
            for row in ours
            if row.cpu_id == cpu.id and row.set_index == 0 and row.speedup_vs_peer
        }
        counts = Counter(str(row.status) for row in theirs.values() if row.cpu_id == cpu.id)
        summary = PeerSummary(
            runtime=runtime, cpu_id=cpu.id, cases=len(ratios), counts=dict(counts)
        )
        if ratios:
            summary.geometric_mean = geometric_mean(ratios.values())
            summary.median = median(ratios.values())
            summary.worst_case, summary.worst = min(ratios.items(), key=lambda item: item[1])
        report.peers.append(summary)


def _key(row: Row) -> tuple[str, str]:
    return row.name, row.cpu_id


def _set_ratio(row: Row, peer: Row) -> None:
    if row.status != "completed" or peer.status != "completed":
        return
    if row.case_hash != peer.case_hash:
        row.warnings.append("The peer measured other data, so the two are not compared.")
        return
    # onnxruntime can only be timed through its Python call, so we are timed that way too.
    through_python = peer.runtime == ONNXRUNTIME
    ours, theirs = (
        r.round_call_seconds if through_python else r.round_seconds for r in (row, peer)
    )
    if ours and theirs and min(ours + theirs) > 0:
        row.speedup_vs_peer = median(theirs) / median(ours)
        row.speedup_vs_peer_interval = ratio_interval(theirs, ours)
