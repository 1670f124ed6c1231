"""From options to a plan: first what this machine can settle, then what the workers must."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeAlias

from msgspec.structs import replace

from onnx_light.analysis.changes import FEWEST_ROUNDS
from onnx_light.cases.bundles import check_bundle_sizes
from onnx_light.cases.known_failures import read_known_failures
from onnx_light.cases.loading import prepare_case
from onnx_light.cases.selection import require_cases, select_cases
from onnx_light.errors import UsageError
from onnx_light.records.cpu import CpuDescriptor
from onnx_light.records.plugin import PluginKernel, tuning_name
from onnx_light.records.run import TIMEOUT, KnownFailure, RunOptions, RunPlan, Target
from onnx_light.records.task import CaseRef, Limits
from onnx_light.runtime.kernel_source import kernel_source_id
from onnx_light.sweep.implementations import ImplementationRequest, read_implementations
from onnx_light.sweep.labels import checkout_labels
from onnx_light.sweep.matrix import count_grid_tasks
from onnx_light.sweep.parameters import OptionRequest, TuningRequest, read_tuning
from onnx_light.sweep.plugin_options import with_plugins
from onnx_light.sweep.roster import Roster
from onnx_light.sweep.runtime_options import Inspected, inspect_runtime
from onnx_light.sweep.vetting import vetting_cases

__all__ = [
    "MAX_TASKS",
    "Request",
    "inspect_runtimes",
    "make_plan",
    "prepare_request",
    "runtime_versions",
]

MAX_TASKS = 1_000_000

_REPEAT_PER_CPU = 10
_WARMUP_PER_CPU = 2
_MAX_REPEAT_TIME = 1.0

_Sweep: TypeAlias = TuningRequest | OptionRequest | ImplementationRequest


@dataclass(frozen=True)
class Request:
    """All that is known before a worker is asked."""

    options: RunOptions
    cases: tuple[CaseRef, ...]
    tuning: _Sweep | None = None
    known_failures: tuple[KnownFailure, ...] = ()
    # Beyond those that the workers give.
    versions: dict[str, str] = field(default_factory=dict)
    collection_seconds: float = 0.0
    warnings: tuple[str, ...] = ()
    vetting: tuple[CaseRef, ...] = ()
    # By `tuning_name`, those whose cached tuning the user would expect in the times.
    timed_kernels: frozenset[str] = frozenset()


def prepare_request(options: RunOptions, *, on_farm: bool) -> Request:
    inspected = inspect_runtimes(options, on_farm=on_farm)
    subject, *peers = (each.checked() for each in inspected)
    subject, declared = with_plugins(subject, options.plugins)
    options = replace(options, runtime=subject, against=tuple(peers))
    tuning: _Sweep | None
    if options.kernel and subject.is_ours and (options.plugins or "," in (options.impl or "")):
        tuning = read_implementations(options, declared)
    else:
        tuning = read_tuning(options, inspected[0])
    versions = runtime_versions(inspected)
    start = time.perf_counter()
    selection = select_cases(options.query)
    collection_seconds = time.perf_counter() - start
    cases = selection.cases
    if isinstance(tuning, ImplementationRequest):
        cases = tuning.narrowed(cases, options.query)
    vetting = vetting_cases(each.kernel for each in declared or ())

    known_failures: tuple[KnownFailure, ...] = ()
    if options.known_failures is not None:
        families = {case.name: case.family for case in cases}
        known_failures = read_known_failures(Path(options.known_failures), families)
    require_cases(len(cases), options.min_cases)
    descriptors = max(1, len(options.threads)) * max(1, len(options.isa))
    _check_size(len(cases) * options.rounds * descriptors * (len(tuning.sets({})) if tuning else 1))
    _check_gate(options)
    if on_farm:
        check_bundle_sizes(cases)
    else:
        # Now, so that repairing the node cache never disturbs a measurement on another slot.
        for case in (*cases, *vetting):
            prepare_case(case)
    return Request(
        options,
        cases,
        tuning,
        known_failures,
        versions,
        collection_seconds,
        warnings=tuple(selection.warnings),
        vetting=vetting,
        timed_kernels=_timed_kernels(options, cases, declared or ()),
    )


def _timed_kernels(
    options: RunOptions, cases: Sequence[CaseRef], plugins: Sequence[PluginKernel]
) -> frozenset[str]:
    if not any(runtime.is_this_build for runtime in options.runtimes):
        return frozenset()
    # Otherwise our own cases are only checked, each on one thread.
    times_all = options.query.mode == "benchmark" or options.kernel or options.threads
    timed = (case for case in cases if times_all or case.source == "user")
    names = {operator for case in timed for operator in case.operators}
    added = (each for each in plugins if each.kernel in names)
    return frozenset({*names, *(tuning_name(p.kernel, p.implementation, p.source) for p in added)})


def inspect_runtimes(options: RunOptions, *, on_farm: bool) -> list[Inspected]:
    timeout = options.timeout or 0.0
    return [inspect_runtime(each, on_farm=on_farm, timeout=timeout) for each in options.runtimes]


def runtime_versions(inspected: Sequence[Inspected]) -> dict[str, str]:
    """What must stay as it is for the run to be resumed."""
    versions: dict[str, str] = {}
    for runtime, version in ((each.runtime, each.version) for each in inspected):
        if version and not runtime.is_this_build:
            is_package = runtime.requirement == runtime.name
            versions[runtime.name if is_package else f"{runtime.label}.version"] = version
    return versions


def make_plan(request: Request, run_id: str, roster: Roster, broker: str | None) -> RunPlan:
    options, tuning = request.options, request.tuning
    plan = RunPlan(
        run_id=run_id,
        started_at=datetime.now(UTC).isoformat(timespec="milliseconds"),
        options=options,
        cases=request.cases,
        targets=tuple(
            Target(
                cpu=cpu,
                limits=_limits(options, cpu),
                sets=tuning.sets(roster.cached_tuning[cpu.id]) if tuning else ({},),
                tuning=roster.cached_tuning[cpu.id],
                traits=roster.traits[cpu.id],
            )
            for cpu in roster.cpus
        ),
        tuned=tuning.tuned if tuning else None,
        labels=checkout_labels() | options.labels,
        known_failures=request.known_failures,
        vetting=request.vetting,
        broker=broker,
        versions=roster.versions | request.versions | _kernel_version(tuning),
        collection_seconds=request.collection_seconds,
    )
    _check_size(sum(count_grid_tasks(plan, target) for target in plan.targets))
    return plan


def _kernel_version(tuning: _Sweep | None) -> dict[str, str]:
    """By this, `kernel --import` knows whether the winner was measured on today's kernel."""
    return (
        {"kernel": kernel_source_id(tuning.tuned.kernel)}
        if isinstance(tuning, TuningRequest)
        else {}
    )


def _limits(options: RunOptions, cpu: CpuDescriptor) -> Limits:
    given = (options.repeat, options.warmup, options.max_repeat_time)
    return Limits(
        repeat=options.repeat or _REPEAT_PER_CPU * cpu.logical_cores,
        warmup=_WARMUP_PER_CPU * cpu.logical_cores if options.warmup is None else options.warmup,
        max_repeat_time=options.max_repeat_time or _MAX_REPEAT_TIME,
        timeout=options.timeout or TIMEOUT,
        fit_timeout=all(limit is None for limit in given),
    )


def _check_size(tasks: int) -> None:
    if tasks > MAX_TASKS:
        raise UsageError(
            f"This run has {tasks:,} tasks (cases × sets × rounds × descriptors), and the limit "
            f"is {MAX_TASKS:,}. Narrow --regex or --dim, or use fewer values or rounds."
        )


def _check_gate(options: RunOptions) -> None:
    if options.fail_on_regression is not None and options.rounds < FEWEST_ROUNDS:
        raise UsageError(
            f"{options.rounds} round(s) are too few to tell a regression from noise. "
            f"Use --rounds {FEWEST_ROUNDS} or more."
        )
