"""Folding the rounds of one case, set, descriptor and runtime into its row."""

import math
from collections.abc import Iterable, Sequence
from statistics import median
from typing import TypeVar

from msgspec.structs import replace

from onnx_light.records.profile import Peak, Step
from onnx_light.records.report import Row
from onnx_light.records.run import RunPlan, Target
from onnx_light.records.task import CaseRef, Measurement, Parameters, Status

__all__ = ["empty_row", "fill_row"]

T = TypeVar("T")
N = TypeVar("N", int, float)

_WORST_FIRST: tuple[Status, ...] = (
    "crashed",
    "error",
    "mismatch",
    "timeout",
    "unsupported",
    "pruned",
    "pending",
    "completed",
)


def empty_row(plan: RunPlan, target: Target, case: CaseRef, set_index: int, runtime: str) -> Row:
    parameters, baseline = target.sets[set_index], target.sets[0]
    if runtime != plan.subject and not set_index:
        parameters = baseline = {}
    return Row(
        name=case.name,
        kind=case.kind,
        tag=case.tag,
        status="pending",
        parameter_name=",".join(parameters) or None,
        parameter_value=_joined_values(parameters),
        baseline_value=_joined_values(baseline),
        mode=plan.options.query.mode,
        repeat=target.limits.repeat,
        warmup=target.limits.warmup,
        max_repeat_time=target.limits.max_repeat_time,
        timeout_seconds=plan.limits(target, case).timeout,
        collection_seconds=plan.collection_seconds,
        parameters=parameters,
        operators=list(case.operators),
        runtime=runtime,
        cpu_id=target.cpu.id,
        set_index=set_index,
        dims=case.dims,
        base_name=case.base_name,
        source=case.source,
    )


def fill_row(row: Row, rounds: Sequence[Measurement], rounds_planned: int) -> None:
    """The row takes the worst round's status and the first round's process."""
    first = rounds[0]
    worst = min(rounds, key=lambda measurement: _WORST_FIRST.index(measurement.status))
    row.status, row.error = worst.status, worst.error
    if row.status == "completed" and len(rounds) < rounds_planned:
        row.status = "pending"
    if len({m.case_hash for m in rounds if m.case_hash}) > 1:
        hosts = ", ".join(sorted({m.host or "?" for m in rounds}))
        row.status = "error"
        row.error = f"Its rounds had different data, on {hosts}. Install one onnx and numpy there."
    row.timed_out = row.status == "timeout"
    if row.status in ("completed", "mismatch"):
        # Rounds have the same data, so one that was checked speaks for those that were not.
        checked = next((m for m in (worst, *rounds) if m.verified is not None), worst)
        row.verified, row.verified_against = checked.verified, checked.verified_against
        if row.verified is not None and row.verified_against is None:
            row.verified_against = "expected"
        row.output_error = _largest(m.output_error for m in rounds)

    row.host, row.pid, row.cores = first.host, first.pid, first.cores
    row.peak_rss_bytes = _largest(m.peak_rss_bytes for m in rounds)
    row.input_shapes = _first(m.input_shapes for m in rounds)
    row.data_sets = None if row.input_shapes is None else len(row.input_shapes)
    row.case_hash = _first(m.case_hash for m in rounds)
    row.flops, row.bytes = _first(m.flops for m in rounds), _first(m.bytes for m in rounds)
    row.items = _first(m.items for m in rounds)
    uses = [m.uses_kernel for m in rounds if m.uses_kernel is not None]
    row.uses_kernel = any(uses) if uses else None
    row.plugin_nodes = _largest(m.plugin_nodes for m in rounds)
    row.parallel_tasks = first.parallel_tasks
    row.warnings = list(dict.fromkeys(warning for m in rounds for warning in m.warnings))

    row.materialization_seconds = _total(m.materialization_seconds for m in rounds)
    row.setup_seconds = _total(m.setup_seconds for m in rounds)
    row.warmup_seconds = _total(m.warmup_seconds for m in rounds)
    row.total_seconds = _total(m.total_seconds for m in rounds)
    if row.status in ("completed", "mismatch"):
        _fill_latencies(row, [m for m in rounds if m.iteration_seconds])
        row.profile = _typical_profile([m.profile for m in rounds if m.profile is not None])
        row.peak = _best_peak([m.peak for m in rounds if m.peak])
    if row.status == "completed" and (latency := row.median_seconds):
        row.gflops_per_second = row.flops / latency / 1e9 if row.flops else None
        row.gbytes_per_second = row.bytes / latency / 1e9 if row.bytes else None
        row.items_per_second = row.items / latency if row.items else None


def _fill_latencies(row: Row, rounds: Sequence[Measurement]) -> None:
    samples = [sample for m in rounds for sample in m.iteration_seconds]
    if not samples:
        return
    ordered = sorted(samples)
    row.iteration_seconds = samples
    row.run_seconds = math.fsum(samples)
    row.min_seconds, row.max_seconds = ordered[0], ordered[-1]
    # Rounding can push the mean of equal samples just outside them.
    mean = row.mean_seconds = min(max(row.run_seconds / len(samples), ordered[0]), ordered[-1])
    row.p95_seconds, row.p99_seconds = _quantile(ordered, 0.95), _quantile(ordered, 0.99)
    if len(samples) > 1:
        squares = math.fsum((sample - mean) ** 2 for sample in samples)
        row.stdev_seconds = math.sqrt(squares / (len(samples) - 1))
    row.round_seconds = [median(m.iteration_seconds) for m in rounds]
    row.median_seconds = median(row.round_seconds)
    calls = [m.call_seconds for m in rounds if m.call_seconds is not None]
    if len(calls) == len(rounds):
        row.round_call_seconds, row.call_seconds = calls, median(calls)


def _typical_profile(profiles: Sequence[list[Step]]) -> list[Step] | None:
    """Each step's median over the rounds that ran the same steps as the first."""
    if not profiles:
        return None
    plans = [[(step.op, step.nodes) for step in profile] for profile in profiles]
    alike = [profile for profile, plan in zip(profiles, plans, strict=True) if plan == plans[0]]
    return [
        replace(steps[0], seconds=median(step.seconds for step in steps))
        for steps in zip(*alike, strict=True)
    ]


def _best_peak(peaks: Sequence[Peak]) -> Peak | None:
    """A disturbance can only lower a peak."""
    if not peaks:
        return None
    return Peak(
        flops_per_second=max(peak.flops_per_second for peak in peaks),
        bytes_per_second=max(peak.bytes_per_second for peak in peaks),
    )


def _first(values: Iterable[T | None]) -> T | None:
    return next((value for value in values if value is not None), None)


def _largest(values: Iterable[N | None]) -> N | None:
    return max((value for value in values if value is not None), default=None)


def _quantile(ordered: Sequence[float], share: float) -> float:
    """Interpolated between neighbours, as numpy and spreadsheets do."""
    position = share * (len(ordered) - 1)
    below, above = ordered[math.floor(position)], ordered[math.ceil(position)]
    return below + (above - below) * (position % 1)


def _total(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def _joined_values(parameters: Parameters) -> str | None:
    return ",".join(map(str, parameters.values())) or None
