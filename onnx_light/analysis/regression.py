"""Two runs, or two builds, case by case."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from math import log
from statistics import geometric_mean, median
from typing import NamedTuple, TypeAlias, get_args

from msgspec.structs import replace

from onnx_light.analysis.changes import Rounds, paired_estimates, separate_estimates
from onnx_light.analysis.gate import apply_gate, doubts, judge_change
from onnx_light.errors import UsageError
from onnx_light.records.comparison import CaseChange, Change, Comparison, Side, StatusChange
from onnx_light.records.cpu import CpuDescriptor
from onnx_light.records.report import Report, Row
from onnx_light.records.task import NATIVE, OTHER_BUILD, Cell, Measurement
from onnx_light.records.wording import some_of

__all__ = ["CaseKey", "Source", "compare_builds", "compare_runs", "paired_rounds"]

# A case's name and its descriptor's id.
CaseKey: TypeAlias = tuple[str, str]

_HARDWARE = ("model_name", "architecture", "isa", "l2_cache_bytes", "l3_cache_bytes")


class Source(NamedTuple):
    """A report, what the user called it, and the descriptor they picked, if any."""

    report: Report
    label: str
    cpu: CpuDescriptor | None = None

    @property
    def cpus(self) -> list[CpuDescriptor]:
        return [self.cpu] if self.cpu else self.report.cpus


def compare_runs(a: Source, b: Source, threshold_percent: float | None = None) -> Comparison:
    """The baseline rows of B against those of A."""
    cpus = _matching_descriptors(a, b)
    comparison = Comparison(
        a=_side(a, [cpu for cpu, _ in cpus]),
        b=_side(b, [cpu for _, cpu in cpus]),
        threshold_percent=threshold_percent,
        warnings=list(_differences(a, b, cpus)),
    )
    rows = [(_baselines(a.report, old.id), _baselines(b.report, new.id)) for old, new in cpus]
    return _completed(comparison, rows, {})


def compare_builds(
    report: Report,
    threshold_percent: float | None = None,
    further_rounds: Mapping[CaseKey, Rounds] | None = None,
) -> Comparison:
    """This build (B) against the other one (A), which the same run measured in paired rounds."""
    ours = _side(Source(report, "this build"), report.cpus)
    theirs = _side(Source(report, "the other build"), report.cpus)
    theirs.build = report.versions.get("other.build")
    comparison = Comparison(a=theirs, b=ours, paired=True, threshold_percent=threshold_percent)
    rows = [
        (_baselines(report, cpu.id, OTHER_BUILD), _baselines(report, cpu.id)) for cpu in report.cpus
    ]
    return _completed(comparison, rows, further_rounds or {})


def paired_rounds(measured: Mapping[Cell, Measurement]) -> dict[CaseKey, Rounds]:
    """The other build's medians and ours, of the rounds that both completed."""
    medians = {
        cell: median(measurement.iteration_seconds or [0.0])
        for cell, measurement in measured.items()
        if measurement.status == "completed"
    }
    rounds: dict[CaseKey, tuple[list[float], list[float]]] = {}
    for cell, ours in medians.items():
        theirs = medians.get(replace(cell, runtime=OTHER_BUILD))
        if cell.runtime == NATIVE and ours and theirs:
            a, b = rounds.setdefault((cell.case, cell.cpu_id), ([], []))
            a.append(theirs)
            b.append(ours)
    return dict(rounds)


def _side(source: Source, cpus: list[CpuDescriptor]) -> Side:
    report = source.report
    return Side(
        label=source.label,
        run_id=report.run_id,
        started_at=report.started_at,
        build=report.versions.get("build"),
        rounds=report.rounds,
        cpus=cpus,
    )


def _baselines(report: Report, cpu_id: str, runtime: str = NATIVE) -> dict[str, Row]:
    return {
        row.name: row
        for row in report.cases
        if row.cpu_id == cpu_id and row.runtime == runtime and row.set_index == 0
    }


def _matching_descriptors(a: Source, b: Source) -> list[tuple[CpuDescriptor, CpuDescriptor]]:
    if len(a.cpus) <= 1 and len(b.cpus) <= 1:
        return list(zip(a.cpus, b.cpus, strict=False))
    if shared := [(old, new) for old in a.cpus for new in b.cpus if old.id == new.id]:
        return shared
    several = a if len(a.cpus) > 1 else b
    choices = " or ".join(f"{several.label}:{cpu.id}" for cpu in several.cpus)
    raise UsageError(f"{a.label} and {b.label} share no CPU descriptor. Pick one: {choices}.")


def _differences(
    a: Source, b: Source, cpus: list[tuple[CpuDescriptor, CpuDescriptor]]
) -> Iterator[str]:
    """Whatever, besides the kernels, may explain a change."""
    for old, new in cpus:
        if unlike := [name for name in _HARDWARE if getattr(old, name) != getattr(new, name)]:
            facts = (f"{n} is {getattr(old, n)} in A and {getattr(new, n)} in B" for n in unlike)
            yield f"The hardware differs: {'; '.join(facts)}."
        if old.threads != new.threads:
            yield f"The threads differ: {old.threads} in A and {new.threads} in B."
    for letter, source, used in (("A", a, [c for c, _ in cpus]), ("B", b, [c for _, c in cpus])):
        if left_out := [cpu.id for cpu in source.cpus if cpu not in used]:
            yield f"Only {letter} ran on {some_of(left_out)}, which is left out."
        if source.report.counts.get("pending"):
            yield f"{letter} is incomplete: run `onnx-light resume {source.report.run_id}`."
    if a.report.run_id == b.report.run_id and all(old == new for old, new in cpus):
        yield "A and B are the same run, on the same descriptor."


def _is_timed(row: Row) -> bool:
    return row.status == "completed" and all(
        0 < time < 1e9 for time in (row.median_seconds or 0, *row.round_seconds)
    )


def _completed(
    comparison: Comparison,
    rows: Iterable[tuple[dict[str, Row], dict[str, Row]]],
    further_rounds: Mapping[CaseKey, Rounds],
) -> Comparison:
    evidence: dict[CaseKey, Rounds] = {}
    for old, new in (pair for a, b in rows for pair in _sort_out(comparison, a, b)):
        more_old, more_new = further_rounds.get((new.name, new.cpu_id), ((), ()))
        evidence[new.name, new.cpu_id] = [*_rounds(old), *more_old], [*_rounds(new), *more_new]
    changes = _changes(comparison, evidence)
    comparison.cases = sorted(changes, key=lambda change: -abs(log(change.ratio)))
    counts = Counter(change.verdict for change in changes)
    comparison.counts = {verdict: counts[verdict] for verdict in get_args(Change)}
    if changes:
        comparison.geometric_mean = geometric_mean(change.ratio for change in changes)
    comparison.warnings += doubts(comparison)
    if comparison.threshold_percent is not None:
        apply_gate(comparison, comparison.threshold_percent)
    return comparison


def _sort_out(
    comparison: Comparison, a: dict[str, Row], b: dict[str, Row]
) -> list[tuple[Row, Row]]:
    """Note in `comparison` the cases whose times cannot be compared, and return the others."""
    several = len(comparison.b.cpus) > 1

    def label(row: Row) -> str:
        return f"{row.name} on {row.cpu_id}" if several else row.name

    comparison.appeared += [label(row) for name, row in b.items() if name not in a]
    comparison.vanished += [label(row) for name, row in a.items() if name not in b]
    pairs = []
    for old, new in ((row, b[name]) for name, row in a.items() if name in b):
        if old.status != new.status:
            comparison.status_changed.append(
                StatusChange(
                    name=new.name,
                    cpu_id=new.cpu_id,
                    a_status=old.status,
                    b_status=new.status,
                    error=new.error or old.error,
                    known_failure=new.known_failure,
                )
            )
        elif old.status == "completed" and old.case_hash != new.case_hash:
            comparison.data_changed.append(label(new))
        elif _is_timed(old) and _is_timed(new):
            pairs.append((old, new))
    return pairs


def _rounds(row: Row) -> list[float]:
    """The rounds' medians, centred on the row's latency, which is the figure that is reported."""
    latency = row.median_seconds or 0.0
    scale = latency / median(row.round_seconds or [latency])
    return [time * scale for time in row.round_seconds] or [latency]


def _changes(comparison: Comparison, evidence: Mapping[CaseKey, Rounds]) -> list[CaseChange]:
    repeated = {
        key: (a, b)
        for key, (a, b) in evidence.items()
        if min(len(a), len(b)) > 1 and (not comparison.paired or len(a) == len(b))
    }
    estimate = paired_estimates if comparison.paired else separate_estimates
    estimates = dict(zip(repeated, estimate([*repeated.values()]), strict=True)) if repeated else {}
    changes = []
    for (name, cpu_id), (a, b) in evidence.items():
        before, after = median(a), median(b)
        change = CaseChange(
            name=name, cpu_id=cpu_id, a_seconds=before, b_seconds=after, ratio=after / before
        )
        if found := estimates.get((name, cpu_id)):
            change.rounds = min(len(a), len(b))
            judge_change(change, found, len(estimates), comparison.threshold_percent)
        changes.append(change)
    return changes
