"""From options to a plan: first what this machine can settle, then what the workers must."""

import importlib.util
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from onnx_light.analysis.gate import rounds_needed
from onnx_light.cases.bundles import check_bundle_sizes
from onnx_light.cases.known_failures import read_known_failures
from onnx_light.cases.loading import prepare_case
from onnx_light.cases.selection import require_cases, select_cases
from onnx_light.errors import UsageError
from onnx_light.measure.other_build import describe_other_build
from onnx_light.records.cpu import CpuDescriptor, schema_key
from onnx_light.records.run import KnownFailure, RunOptions, RunPlan, Target
from onnx_light.records.task import CaseRef, Limits, Parameters
from onnx_light.sweep.labels import checkout_labels
from onnx_light.sweep.matrix import count_grid_tasks
from onnx_light.sweep.parameters import TuningRequest, parse_tuning
from onnx_light.sweep.roster import Roster

__all__ = ["MAX_TASKS", "Request", "make_plan", "peer_versions", "prepare_request"]

MAX_TASKS = 1_000_000

_REPEAT_PER_CPU = 10
_WARMUP_PER_CPU = 2
_MAX_REPEAT_TIME = 1.0


@dataclass(frozen=True)
class Request:
    """All that is known before a worker is asked."""

    options: RunOptions
    cases: tuple[CaseRef, ...]
    tuning: TuningRequest | None = None
    known_failures: tuple[KnownFailure, ...] = ()
    # Beyond those that the workers give.
    versions: dict[str, str] = field(default_factory=dict)
    collection_seconds: float = 0.0
    warnings: tuple[str, ...] = ()


def prepare_request(options: RunOptions, *, on_farm: bool) -> Request:
    tuning = parse_tuning(options)
    versions = peer_versions(options, on_farm=on_farm)
    start = time.perf_counter()
    selection = select_cases(options.query)
    collection_seconds = time.perf_counter() - start
    cases = selection.cases

    known_failures: tuple[KnownFailure, ...] = ()
    if options.known_failures is not None:
        names = [case.name for case in cases]
        known_failures = read_known_failures(Path(options.known_failures), names)
    require_cases(len(cases), options.min_cases)
    # Resolving `default` can only merge sets, so this is an upper bound for one descriptor.
    _check_size(len(cases) * options.rounds * (len(tuning.sets({})) if tuning else 1))
    _check_gate(options, len(cases))
    if on_farm:
        check_bundle_sizes(cases)
    else:
        # Now, so that repairing the node cache never disturbs a measurement on another slot.
        for case in cases:
            prepare_case(case)
    warnings = tuple(selection.warnings)
    return Request(options, cases, tuning, known_failures, versions, collection_seconds, warnings)


def peer_versions(options: RunOptions, *, on_farm: bool) -> dict[str, str]:
    """Check that the peer can run; for another build, give its versions."""
    if not options.against:
        return {}
    if (python := options.against[0].environment) is None:
        if not on_farm and importlib.util.find_spec("onnxruntime") is None:
            raise UsageError(
                "--against onnxruntime needs onnxruntime, which is not installed. "
                "Install the `peers` extra, or run `pip install onnxruntime`."
            )
        return {}
    if on_farm:
        raise UsageError("--against PYTHON measures on this machine. Run it without --broker.")
    return {f"other.{name}": v for name, v in describe_other_build(python).items()}


def make_plan(request: Request, run_id: str, roster: Roster, broker: str | None) -> RunPlan:
    options = request.options
    plan = RunPlan(
        run_id=run_id,
        started_at=datetime.now(UTC).isoformat(timespec="milliseconds"),
        options=options,
        cases=request.cases,
        targets=tuple(
            Target(
                cpu=cpu,
                limits=_limits(options, cpu),
                sets=_sets(request.tuning, roster, cpu),
                tuning=roster.cached_tuning[cpu.id],
                traits=roster.traits[cpu.id],
            )
            for cpu in roster.cpus
        ),
        tuned=request.tuning.tuned if request.tuning else None,
        labels=checkout_labels() | options.labels,
        known_failures=request.known_failures,
        broker=broker,
        versions=roster.versions | request.versions,
        collection_seconds=request.collection_seconds,
    )
    _check_size(sum(count_grid_tasks(plan, target) for target in plan.targets))
    return plan


def _limits(options: RunOptions, cpu: CpuDescriptor) -> Limits:
    given = (options.repeat, options.warmup, options.max_repeat_time)
    return Limits(
        repeat=options.repeat or _REPEAT_PER_CPU * cpu.logical_cores,
        warmup=_WARMUP_PER_CPU * cpu.logical_cores if options.warmup is None else options.warmup,
        max_repeat_time=options.max_repeat_time or _MAX_REPEAT_TIME,
        timeout=options.timeout or 2.0,
        fit_timeout=all(limit is None for limit in given),
    )


def _sets(
    tuning: TuningRequest | None, roster: Roster, cpu: CpuDescriptor
) -> tuple[Parameters, ...]:
    if tuning is None:
        return ({},)
    key = schema_key(tuning.tuned.kernel, tuning.tuned.element_type)
    return tuning.sets(roster.cached_tuning.get(cpu.id, {}).get(key, {}))


def _check_size(tasks: int) -> None:
    if tasks > MAX_TASKS:
        raise UsageError(
            f"This run has {tasks:,} tasks (cases × sets × rounds × descriptors), and the limit "
            f"is {MAX_TASKS:,}. Narrow --regex, or use fewer values or rounds."
        )


def _check_gate(options: RunOptions, cases: int) -> None:
    if options.fail_on_regression is not None and options.rounds < rounds_needed(cases):
        raise UsageError(
            f"{options.rounds} round(s) are too few to tell a regression from noise in "
            f"{cases} case(s). Use --rounds {rounds_needed(cases)} or more."
        )
