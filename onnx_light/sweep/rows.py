"""Folding the rounds of one case, set, descriptor and runtime into its row."""

import math
from collections.abc import Iterable, Sequence
from statistics import median

from onnx_light.records.report import Row
from onnx_light.records.run import RunPlan, Target
from onnx_light.records.task import CaseRef, Measurement, Parameters, Status

__all__ = ["empty_row", "fill_row"]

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
    parameters = target.sets[set_index]
    return Row(
        name=case.name,
        kind=case.kind,
        tag=case.tag,
        status="pending",
        parameter_name=",".join(parameters) or None,
        parameter_value=_joined_values(parameters),
        baseline_value=_joined_values(target.sets[0]),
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
    row.verified = worst.verified if row.status in ("completed", "mismatch") else None

    row.host, row.pid, row.cores = first.host, first.pid, first.cores
    row.peak_rss_bytes = first.peak_rss_bytes
    row.input_shapes = next((m.input_shapes for m in rounds if m.input_shapes is not None), None)
    row.data_sets = None if row.input_shapes is None else len(row.input_shapes)
    row.case_hash = next((m.case_hash for m in rounds if m.case_hash), None)
    uses = [m.uses_kernel for m in rounds if m.uses_kernel is not None]
    row.uses_kernel = any(uses) if uses else None
    row.parallel_tasks = first.parallel_tasks
    row.warnings = list(dict.fromkeys(warning for m in rounds for warning in m.warnings))

    row.materialization_seconds = _total(m.materialization_seconds for m in rounds)
    row.setup_seconds = _total(m.setup_seconds for m in rounds)
    row.warmup_seconds = _total(m.warmup_seconds for m in rounds)
    row.total_seconds = _total(m.total_seconds for m in rounds)
    if row.status in ("completed", "mismatch"):
        _fill_latencies(row, [m for m in rounds if m.iteration_seconds])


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
    row.p95_seconds = _quantile(ordered, 0.95)
    if len(samples) > 1:
        squares = math.fsum((sample - mean) ** 2 for sample in samples)
        row.stdev_seconds = math.sqrt(squares / (len(samples) - 1))
    row.round_seconds = [median(m.iteration_seconds) for m in rounds]
    row.median_seconds = median(row.round_seconds)
    calls = [m.call_seconds for m in rounds if m.call_seconds is not None]
    if len(calls) == len(rounds):
        row.round_call_seconds, row.call_seconds = calls, median(calls)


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
