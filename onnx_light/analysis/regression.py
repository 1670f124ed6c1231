"""Two runs, or two builds, case by case; and the gate that fails on a regression."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from math import exp, log
from statistics import geometric_mean, median
from typing import NamedTuple, get_args

from onnx_light.analysis.changes import Estimate, paired_estimates, separate_estimates
from onnx_light.errors import ExitCode, UsageError
from onnx_light.records.comparison import CaseChange, Change, Comparison, Side, StatusChange
from onnx_light.records.cpu import CpuDescriptor
from onnx_light.records.report import Report, Row
from onnx_light.records.task import NATIVE, OTHER_BUILD
from onnx_light.records.wording import format_change, some_of

__all__ = ["Source", "compare_builds", "compare_runs", "rounds_needed"]

# The chance of even one false alarm, over all the cases of a comparison.
_RISK = 0.05
# Two builds of the same source differ by about this much, from where their code happens to lie.
_NOISE_FLOOR = 1.02
_HARDWARE = ("model_name", "architecture", "isa", "l2_cache_bytes", "l3_cache_bytes")


class Source(NamedTuple):
    """A report, what the user called it, and the descriptor they picked, if any."""

    report: Report
    label: str
    cpu: CpuDescriptor | None = None

    @property
    def cpus(self) -> list[CpuDescriptor]:
        return [self.cpu] if self.cpu else self.report.cpus


def rounds_needed(cases: int) -> int:
    """The fewest rounds that the gate will judge.

    A case is misread when most of its rounds are disturbed. If one round in fifty is, that befalls
    about one case in 13,000 with five rounds, and one in 190,000 with seven.
    """
    return 5 if cases <= 500 else 7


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
    return _completed(comparison, rows)


def compare_builds(report: Report, threshold_percent: float | None = None) -> Comparison:
    """This build (B) against the other one (A), which the same run measured in paired rounds."""
    ours = _side(Source(report, "this build"), report.cpus)
    theirs = _side(Source(report, "the other build"), report.cpus)
    theirs.build = report.versions.get("other.build")
    comparison = Comparison(a=theirs, b=ours, paired=True, threshold_percent=threshold_percent)
    rows = [
        (_baselines(report, cpu.id, OTHER_BUILD), _baselines(report, cpu.id)) for cpu in report.cpus
    ]
    return _completed(comparison, rows)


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
    comparison: Comparison, rows: Iterable[tuple[dict[str, Row], dict[str, Row]]]
) -> Comparison:
    pairs = [pair for old, new in rows for pair in _sort_out(comparison, old, new)]
    estimates = _estimates(pairs, comparison.paired)
    changes = [
        _change(old, new, estimates.get(position), len(estimates), comparison.threshold_percent)
        for position, (old, new) in enumerate(pairs)
    ]
    comparison.cases = sorted(changes, key=lambda change: -abs(log(change.ratio)))
    counts = Counter(change.verdict for change in changes)
    comparison.counts = {verdict: counts[verdict] for verdict in get_args(Change)}
    if changes:
        comparison.geometric_mean = geometric_mean(change.ratio for change in changes)
    comparison.warnings += _doubts(comparison)
    if comparison.threshold_percent is not None:
        _apply_gate(comparison, comparison.threshold_percent)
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
    scale = (row.median_seconds or 0) / median(row.round_seconds)
    return [time * scale for time in row.round_seconds]


def _estimates(pairs: Sequence[tuple[Row, Row]], paired: bool) -> dict[int, Estimate]:
    """By position, for the pairs that have more than one round."""
    repeated = {
        position: (_rounds(old), _rounds(new))
        for position, (old, new) in enumerate(pairs)
        if min(len(old.round_seconds), len(new.round_seconds)) > 1
        and (not paired or len(old.round_seconds) == len(new.round_seconds))
    }
    if not repeated:
        return {}
    estimate = paired_estimates if paired else separate_estimates
    return dict(zip(repeated, estimate(list(repeated.values())), strict=True))


def _change(
    old: Row, new: Row, estimate: Estimate | None, family: int, threshold_percent: float | None
) -> CaseChange:
    before, after = old.median_seconds or 0.0, new.median_seconds or 0.0
    change = CaseChange(
        name=new.name, cpu_id=new.cpu_id, a_seconds=before, b_seconds=after, ratio=after / before
    )
    if estimate is None:
        return change
    change.ratio = exp(estimate.centre)
    change.rounds = min(len(old.round_seconds), len(new.round_seconds))
    low, high = change.interval = estimate.interval(_RISK / 2 / family)
    if threshold_percent is not None:
        # The gate looks one way only, so all of the risk goes to that end.
        change.regression = estimate.interval(_RISK / family)[0] > 1 + threshold_percent / 100
    if change.regression or low > _NOISE_FLOOR:
        change.verdict = "slower"
    else:
        change.verdict = "faster" if high < 1 / _NOISE_FLOOR else "unchanged"
    return change


def _doubts(comparison: Comparison) -> Iterator[str]:
    cases = comparison.cases
    if comparison.data_changed:
        yield (
            f"The case data differ for {some_of(comparison.data_changed)}: another model or other "
            "inputs under the same name, so the times are not compared."
        )
    if any(case.interval is None for case in cases):
        yield (
            "A single round is too little evidence to tell a change from noise. "
            f"Measure both sides with --rounds {rounds_needed(len(cases))}."
        )
    limit = 1 + (comparison.threshold_percent or 10) / 100
    if unsure := [c.name for c in cases if c.verdict == "unchanged" and c.ratio > limit]:
        remedy = "more --rounds" if comparison.paired else "more --rounds, or `backend --against`"
        yield (
            f"Slower by over {limit - 1:.0%}, but within the noise: {some_of(unsure)}. "
            f"To settle it, use a quieter machine or {remedy}."
        )
    shift = median(case.ratio for case in cases) if len(cases) >= 8 else 1
    if not comparison.paired and comparison.a.cpus == comparison.b.cpus and abs(log(shift)) > 0.03:
        yield (
            f"Most cases moved together, by {shift - 1:+.0%}, as they do when the machine drifts. "
            "`backend --against OTHER_VENV/bin/python` measures two builds free of drift."
        )


def _gate_failures(comparison: Comparison, threshold_percent: float) -> Iterator[str]:
    slower = [f"{c.name} ({format_change(c.ratio)})" for c in comparison.cases if c.regression]
    stopped = [
        f"{change.name} ({change.b_status})"
        for change in comparison.status_changed
        if change.a_status == "completed" and change.known_failure is None
    ]
    if slower:
        yield f"Slower by more than {threshold_percent:g}%: {some_of(slower)}."
    if comparison.vanished:
        yield f"Vanished: {some_of(comparison.vanished)}. Select the same cases on both sides."
    if stopped:
        yield f"Stopped completing: {some_of(stopped)}."
    if not comparison.cases:
        yield "There are no cases in common: none completed on both sides with the same data."


def _apply_gate(comparison: Comparison, threshold_percent: float) -> None:
    needed = rounds_needed(len(comparison.cases))
    fewest = min((case.rounds for case in comparison.cases), default=needed)
    for case in comparison.cases:
        case.regression &= fewest >= needed
    comparison.problems = list(_gate_failures(comparison, threshold_percent))
    comparison.exit_code = int(ExitCode.FAILED if comparison.problems else ExitCode.OK)
    if fewest < needed:
        comparison.exit_code = int(ExitCode.USAGE)
        comparison.problems.append(
            f"Too few rounds to judge a slowdown: {fewest}. "
            f"Measure both sides with --rounds {needed} or more."
        )
