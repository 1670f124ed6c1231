"""Two runs, or two runtimes of one run, case by case."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from math import exp, log
from statistics import geometric_mean, median
from typing import NamedTuple, TypeAlias, get_args

import numpy as np
from msgspec.structs import replace

from onnx_light.analysis.changes import FEWEST_ROUNDS, LOOKS, Evidence, machine_drift, weigh
from onnx_light.analysis.gate import doubts, gated
from onnx_light.analysis.intervals import Logs, estimate_ratio
from onnx_light.analysis.matching import (
    Match,
    Source,
    baselines,
    differences,
    matching_descriptors,
    matching_rows,
    same_measurements,
)
from onnx_light.analysis.profiles import match_steps, sum_alike
from onnx_light.records.comparison import CaseChange, Change, Comparison, Side, StatusChange
from onnx_light.records.cpu import CpuDescriptor
from onnx_light.records.profile import StepDifference
from onnx_light.records.report import Interval, Report, Row
from onnx_light.records.task import Cell, Measurement
from onnx_light.records.wording import some_of

__all__ = ["compare_runs", "compare_runtimes"]

# The further rounds of each case, descriptor and runtime, by their numbers.
_Further: TypeAlias = Mapping[tuple[str, str, str], Mapping[int, Measurement]]


class _Pair(NamedTuple):
    a: Row
    b: Row
    peer: str | None


def compare_runs(a: Source, b: Source, threshold_percent: float | None = None) -> Comparison:
    """The baseline rows of B against those of A, for every runtime that both measured."""
    cpus = matching_descriptors(a, b)
    matches = matching_rows(a, b, cpus)
    unchecked = []
    if same_measurements(a, b, matches):
        unchecked.append(f"A and B are the same run, {a.report.run_id}. Measure B first.")
    dropped = [cpu.id for cpu in a.cpus if all(cpu != old for old, _ in cpus)]
    if dropped and not b.cpu and threshold_percent is not None:
        unchecked.append(f"B did not run on {some_of(dropped)}. Pick one with RUN:CPU_ID.")
    heading = Comparison(
        a=_side(a, [cpu for cpu, _ in cpus], a.report.subject),
        b=_side(b, [cpu for _, cpu in cpus], b.report.subject),
        threshold_percent=threshold_percent,
        warnings=[*differences(a, b, cpus), *(unchecked if threshold_percent is None else ())],
    )
    return gated(_compared(heading, matches, looks=1), unchecked)


def compare_runtimes(
    report: Report,
    subject: str,
    reference: str,
    threshold_percent: float | None = None,
    further: Mapping[Cell, Measurement] | None = None,
) -> Comparison:
    """The subject (B) against a peer (A), which the same run measured in paired rounds.

    `further` holds the gate's further rounds. It is None if none were allowed, and then no risk is
    set aside for looking at them.
    """
    rounds: dict[tuple[str, str, str], dict[int, Measurement]] = defaultdict(dict)
    for cell, measurement in (further or {}).items():
        rounds[cell.case, cell.cpu_id, cell.runtime][cell.round] = measurement
    matches = [
        Match(
            _extended(baselines(report, cpu.id, reference), rounds),
            _extended(baselines(report, cpu.id, subject), rounds),
            cpu.id,
        )
        for cpu in report.cpus
    ]
    # The report's `build` is that of this installation, and neither side need be it.
    builds = {each.label: each.version for each in report.runtimes}
    a, b = (_side(Source(report, label), report.cpus, label) for label in (reference, subject))
    heading = Comparison(
        a=replace(a, build=_build(builds.get(reference)) or report.versions.get("other.build")),
        b=replace(b, build=_build(builds.get(subject)) or b.build),
        paired=True,
        threshold_percent=threshold_percent,
    )
    # A reference that breaks half-way has not been mended: its case is left unchecked.
    lost = [
        name
        for match in matches
        for name, row in match.a.items()
        if row.status != "completed" and (name, match.cpu_id, reference) in rounds
    ]
    unchecked = [f"{reference} failed in further rounds of {some_of(lost)}."] if lost else []
    return gated(_compared(heading, matches, 1 if further is None else 1 + len(LOOKS)), unchecked)


def _side(source: Source, cpus: list[CpuDescriptor], runtime: str) -> Side:
    report = source.report
    return Side(
        label=source.label,
        run_id=report.run_id,
        started_at=report.started_at,
        build=report.versions.get("build"),
        rounds=report.rounds,
        cpus=cpus,
        runtime=runtime,
    )


def _build(version: str | None) -> str | None:
    """Our own versions end in `+` and the hash of the kernels' source."""
    return version and version.rpartition("+")[2]


def _extended(rows: dict[str, Row], further: _Further) -> dict[str, Row]:
    return {
        name: _with_rounds(row, further.get((name, row.cpu_id, row.runtime), {}))
        for name, row in rows.items()
    }


def _with_rounds(row: Row, further: Mapping[int, Measurement]) -> Row:
    times = _rounds(row)
    for _, measured in sorted(further.items()):
        if measured.status == "completed" and measured.iteration_seconds:
            times.append(median(measured.iteration_seconds))
        elif measured.status == "timeout" and row.timeout_seconds:
            # To drop the slowest rounds would flatter their side.
            times.append(row.timeout_seconds)
        else:
            return replace(row, status=measured.status, error=measured.error, median_seconds=None)
    return replace(row, round_seconds=times, median_seconds=median(times)) if further else row


def _rounds(row: Row) -> list[float]:
    """The rounds' medians, centred on the row's latency, which is the figure that is reported."""
    latency = row.median_seconds or 0.0
    scale = latency / (median(row.round_seconds or [0]) or 1)
    return [time * scale for time in row.round_seconds] or [latency]


def _is_timed(row: Row) -> bool:
    return row.status == "completed" and all(0 < time < 1e9 for time in _rounds(row))


def _compared(heading: Comparison, matches: Sequence[Match], looks: int) -> Comparison:
    shared = [[_Pair(m.a[n], m.b[n], m.peer) for n in m.a if n in m.b] for m in matches]
    timed = [[p for p in pairs if _is_timed(p.a) and _is_timed(p.b)] for pairs in shared]
    alike = [[p for p in pairs if p.a.case_hash == p.b.case_hash] for pairs in timed]
    count = sum(map(len, alike))
    changes = [change for pairs in alike for change in _changes(heading, pairs, count, looks)]
    ours = [change for change in changes if change.peer is None]
    counts = Counter(change.verdict for change in ours)
    statuses = [
        _status(p) for pairs in shared for p in pairs if not (_is_timed(p.a) and _is_timed(p.b))
    ]
    title = heading.title
    comparison = replace(
        heading,
        cases=sorted(changes, key=lambda change: -abs(log(change.ratio))),
        counts={verdict: counts[verdict] for verdict in get_args(Change)},
        geometric_mean=geometric_mean(change.ratio for change in ours) if ours else None,
        interval=_mean_interval(ours),
        appeared=[title(n, m.cpu_id, m.peer) for m in matches for n in m.b if n not in m.a],
        vanished=[title(n, m.cpu_id, m.peer) for m in matches for n in m.a if n not in m.b],
        status_changed=[status for status in statuses if status.a_status != status.b_status],
        untimed=[status for status in statuses if status.a_status == status.b_status],
        data_changed=[
            title(b.name, b.cpu_id, peer)
            for pairs in timed
            for a, b, peer in pairs
            if a.case_hash != b.case_hash
        ],
    )
    return replace(comparison, warnings=[*heading.warnings, *doubts(comparison)])


def _mean_interval(changes: Sequence[CaseChange]) -> Interval | None:
    intervals = [change.interval for change in changes if change.interval]
    if not changes or len(intervals) < len(changes):
        return None
    low, high = map(geometric_mean, zip(*intervals, strict=True))
    return low, high


def _status(pair: _Pair) -> StatusChange:
    a, b, peer = pair
    return StatusChange(
        name=b.name,
        cpu_id=b.cpu_id,
        a_status=a.status,
        b_status=b.status,
        error=b.error or a.error,
        known_failure=b.known_failure,
        peer=peer,
    )


def _changes(
    heading: Comparison, pairs: Sequence[_Pair], cases: int, looks: int
) -> Iterator[CaseChange]:
    """Of one runtime on one descriptor, whose cases share a machine."""
    rounds = [(_rounds(pair.a), _rounds(pair.b)) for pair in pairs]
    shared_drift = machine_drift(np.log([median(b) / median(a) for a, b in rounds]))
    for pair, (a, b) in zip(pairs, rounds, strict=True):
        paired = heading.paired and len(a) == len(b)
        ratio = estimate_ratio(b, a, paired=paired)
        assert ratio
        change = CaseChange(
            name=pair.b.name,
            cpu_id=pair.b.cpu_id,
            peer=pair.peer,
            a_seconds=median(a),
            b_seconds=median(b),
            ratio=ratio.value,
            rounds=min(len(a), len(b)),
            steps=_steps(pair),
            settled=None if heading.threshold_percent is None else False,
        )
        if ratio.interval:
            drift: Logs | None = None if paired else shared_drift
            evidence = weigh(np.log(a), np.log(b), cases=cases, looks=looks, drift=drift)
            change = _judged(change, evidence, heading.threshold_percent)
        yield change


def _steps(pair: _Pair) -> list[StepDifference]:
    a, b = pair.a.profile, pair.b.profile
    return sum_alike(match_steps(a, b)) if a and b else []


def _judged(change: CaseChange, evidence: Evidence, threshold_percent: float | None) -> CaseChange:
    regression, settled = False, change.settled
    if threshold_percent is not None and change.rounds >= FEWEST_ROUNDS:
        regression = bool(evidence.beyond(threshold_percent))
        settled = regression or bool(evidence.within(threshold_percent))
    verdict: Change = "unchanged" if evidence.small else "inconclusive"
    if regression or evidence.slower:
        verdict = "slower"
    elif evidence.faster:
        verdict = "faster"
    low, high = exp(evidence.low), exp(evidence.high)
    return replace(
        change,
        ratio=min(max(change.ratio, low), high),
        interval=(low, high),
        verdict=verdict,
        regression=regression,
        settled=settled,
    )
