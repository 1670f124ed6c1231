"""Starting and resuming a run."""

import time
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field

import msgspec

from onnx_light.errors import ExitCode, IncompleteError, UsageError
from onnx_light.machine.locks import lock_folder
from onnx_light.machine.topology import allowed_cores, split_into_slots
from onnx_light.measure.host import harness_id, resolve_isa
from onnx_light.records.cpu import CpuDescriptor
from onnx_light.records.report import Report
from onnx_light.records.run import RunOptions, RunPlan
from onnx_light.runtime.build import build_id, require_fresh_build
from onnx_light.store.catalogue import continue_run, find_run, new_run_id, read_run, start_run
from onnx_light.store.run_store import RunStore, StoreWriteError
from onnx_light.sweep.assembly import assemble_report
from onnx_light.sweep.collector import Collector
from onnx_light.sweep.confirmation import confirm_selection
from onnx_light.sweep.destinations import check_destinations
from onnx_light.sweep.halving import search_by_halving
from onnx_light.sweep.matrix import count_grid_tasks, grid_tasks
from onnx_light.sweep.observer import Observer
from onnx_light.sweep.options import check_options, prepare_model_folder
from onnx_light.sweep.planning import Request, make_plan, peer_versions, prepare_request
from onnx_light.sweep.recheck import recheck_suspects
from onnx_light.sweep.roster import choose_roster
from onnx_light.tasks.client import Client
from onnx_light.tasks.connect import PoolOptions, check_broker_url, open_client, redact

__all__ = ["Context", "resume", "run_request", "run_stages", "sweep"]


@dataclass(frozen=True)
class Context:
    """What belongs to one invocation, and is not stored with the run."""

    broker: str | None = None
    observer: Observer = field(default_factory=Observer)
    # Forking the embedded worker is quick, but only safe in a process without other threads.
    fork: bool = False
    # For the embedded pool: another file than the usual one.
    tuning_cache: str | None = None
    started: float = field(default_factory=time.perf_counter)


def sweep(options: RunOptions, context: Context) -> Report:
    """A whole run. Once measuring has begun, every ending gives a report."""
    options = check_options(options)
    _check_setting(options, context)
    return run_request(prepare_request(options, on_farm=bool(context.broker)), context)


def run_request(request: Request, context: Context) -> Report:
    options, run_id = request.options, new_run_id()
    check_destinations(options, request.cases)
    if options.save_models is not None:
        prepare_model_folder(options.save_models)
    with _connect(run_id, options, context) as client:
        roster = choose_roster(client, options)
        broker = redact(context.broker) if context.broker else None
        with start_run(make_plan(request, run_id, roster, broker)) as store:
            ending = _collect(store, client, context, [*request.warnings, *roster.warnings])
    return _final_report(run_id, ending)


def resume(name: str, context: Context) -> Report:
    """Measure what a stored run lacks, on the same kernels and descriptors."""
    run_id = find_run(name)
    with read_run(run_id) as store:
        plan = store.plan
        if store.findings.finished:
            return assemble_report(store)
    if plan.broker and not context.broker:
        raise UsageError(
            f"Run {run_id} was on the farm at {plan.broker}, and its credentials are not stored. "
            "Give --broker URL, or set ONNX_LIGHT_BROKER."
        )
    cpus = [target.cpu for target in plan.targets]
    options = msgspec.structs.replace(plan.options, cpus=())
    _check_setting(options, context)
    _check_same_builds(plan, context)
    if options.save_models is not None:
        prepare_model_folder(options.save_models)
    if context.broker:
        options = msgspec.structs.replace(options, threads=(), isa=())
    else:
        options = _with_pool_of(cpus[0], options, run_id)
    with _connect(run_id, options, context) as client:
        roster = choose_roster(client, options, plan.targets)
        _check_same_descriptors(cpus, roster.cpus, run_id)
        with continue_run(run_id) as store:
            ending = _collect(store, client, context, roster.warnings)
    return _final_report(run_id, ending)


def _check_setting(options: RunOptions, context: Context) -> None:
    require_fresh_build()
    if context.broker:
        check_broker_url(context.broker)
        return
    if options.cpus:
        raise UsageError("--cpu picks among a farm's descriptors. Add --broker URL, or drop it.")
    lock_folder()


def _connect(run_id: str, options: RunOptions, context: Context) -> AbstractContextManager[Client]:
    shapes = [(1, "")]
    if not context.broker:
        cores = allowed_cores()
        # Checking results needs no threads, and then every core can check a case of its own.
        only_checking = options.query.mode == "test" and not options.parameters
        counts = sorted(options.threads or [1 if only_checking else len(cores)], reverse=True)
        split_into_slots(cores, counts[0])
        isas = dict.fromkeys(map(resolve_isa, options.isa or [None]))
        shapes = [(threads, isa) for threads in counts for isa in isas]
    (threads, isa), *narrower = shapes
    pool = PoolOptions(
        threads=threads,
        isa=isa,
        max_tasks_per_child=options.max_tasks_per_child,
        environments=tuple(r.environment for r in options.runtimes if r.environment),
        fork=context.fork,
        narrower=tuple(narrower),
        tuning_cache=context.tuning_cache,
    )
    return open_client(run_id, context.broker or None, pool)


def _collect(
    store: RunStore, client: Client, context: Context, warnings: list[str]
) -> tuple[ExitCode, str] | None:
    """Run all stages; if they are cut short, say why."""
    collector = Collector(store, client, context.observer)
    try:
        for warning in warnings:
            collector.warn(warning)
        run_stages(collector)
        store.findings.finished = True
    except KeyboardInterrupt:
        return ExitCode.INTERRUPTED, "Interrupted."
    except (IncompleteError, StoreWriteError) as error:
        return ExitCode.INCOMPLETE, str(error)
    finally:
        store.findings.total_seconds += time.perf_counter() - context.started
        # With a full disk the report still comes from what is stored, and shows it as incomplete.
        with suppress(StoreWriteError):
            store.save_findings()
    return None


def run_stages(collector: Collector) -> None:
    plan, pruned = collector.plan, collector.findings.pruned
    if plan.tuned and plan.options.search == "halving":
        search_by_halving(collector)
    tasks, total = {}, 0
    for target in plan.targets:
        dropped = frozenset(pruned.get(target.cpu.id, ()))
        tasks[target.cpu.id] = grid_tasks(plan, target, dropped)
        total += count_grid_tasks(plan, target, dropped)
    collector.measure(tasks, total, "Measuring")
    if plan.tuned and plan.options.confirm:
        confirm_selection(collector)
    if plan.options.fail_on_regression is not None and plan.options.confirm:
        recheck_suspects(collector)


def _final_report(run_id: str, ending: tuple[ExitCode, str] | None) -> Report:
    with read_run(run_id) as store:
        report = assemble_report(store)
    if ending is None:
        return report
    code, cause = ending
    # The cause reads best before its consequences.
    problems = [cause, *report.problems]
    return msgspec.structs.replace(
        report, exit_code=max(report.exit_code, int(code)), problems=problems
    )


def _check_same_builds(plan: RunPlan, context: Context) -> None:
    now = {"build": build_id(), "harness": harness_id()} | peer_versions(
        plan.options, on_farm=bool(context.broker)
    )
    for name in ("build", "harness", "other.build"):
        if now.get(name) != plan.versions.get(name):
            raise UsageError(
                f"The kernels changed since run {plan.run_id} ({name} {plan.versions.get(name)}, "
                f"now {now.get(name)}), and old and new rows cannot be mixed. Start a new run, "
                f"or export what it has with `onnx-light report {plan.run_id}`."
            )


def _with_pool_of(cpu: CpuDescriptor, options: RunOptions, run_id: str) -> RunOptions:
    try:
        split_into_slots(allowed_cores(), cpu.threads)
        resolve_isa(cpu.isa)
    except UsageError:
        raise _descriptor_changed(run_id, cpu, "this machine's cores cannot provide it") from None
    return msgspec.structs.replace(options, threads=(cpu.threads,), isa=(cpu.isa,))


def _check_same_descriptors(
    planned: list[CpuDescriptor], live: list[CpuDescriptor], run_id: str
) -> None:
    """One live descriptor is enough to go on; the dispatcher reports those that stay away."""
    live_ids = [cpu.id for cpu in live]
    if not any(cpu.id in live_ids for cpu in planned):
        raise _descriptor_changed(run_id, planned[0], f"now there is only {', '.join(live_ids)}")


def _descriptor_changed(run_id: str, cpu: CpuDescriptor, instead: str) -> UsageError:
    return UsageError(
        f"Run {run_id} was measured on the CPU descriptor {cpu.id}, and {instead}. "
        "Resume it on that descriptor, or start a new run."
    )
