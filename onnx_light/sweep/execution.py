"""Taking a stored run through its stages, whether it is new or resumed."""

import itertools
import time
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field

import msgspec

from onnx_light.errors import ExitCode, IncompleteError, UsageError
from onnx_light.machine.locks import lock_folder
from onnx_light.machine.topology import allowed_cores, split_into_slots
from onnx_light.measure.host import resolve_isa
from onnx_light.records.report import Report
from onnx_light.records.run import RunOptions
from onnx_light.runtime.build import require_fresh_build
from onnx_light.store.catalogue import read_run
from onnx_light.store.run_store import RunStore, StoreWriteError
from onnx_light.sweep.assembly import assemble_report
from onnx_light.sweep.collector import Collector
from onnx_light.sweep.confirmation import confirm_selection
from onnx_light.sweep.halving import search_by_halving
from onnx_light.sweep.matrix import count_grid_tasks, grid_tasks
from onnx_light.sweep.observer import Observer
from onnx_light.sweep.recheck import recheck_suspects
from onnx_light.sweep.vetting_stage import vet_implementations, vet_winners
from onnx_light.tasks.client import Client
from onnx_light.tasks.connect import PoolOptions, check_broker_url, open_client

__all__ = ["Context", "check_setting", "collect", "connect", "final_report", "run_stages"]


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


def check_setting(options: RunOptions, context: Context) -> None:
    require_fresh_build()
    if context.broker:
        check_broker_url(context.broker)
        return
    if options.cpus:
        raise UsageError("--cpu picks among a farm's descriptors. Add --broker URL, or drop it.")
    lock_folder()


def connect(run_id: str, options: RunOptions, context: Context) -> AbstractContextManager[Client]:
    return open_client(run_id, context.broker or _embedded_pool(options, context))


def _embedded_pool(options: RunOptions, context: Context) -> PoolOptions:
    cores = allowed_cores()
    # Checking results needs no threads, and then every core can check a case of its own.
    only_checking = options.query.mode == "test" and not (options.parameters or options.kernel)
    counts = sorted(options.threads or [1 if only_checking else len(cores)], reverse=True)
    split_into_slots(cores, counts[0])
    isas = dict.fromkeys(map(resolve_isa, options.isa or [None]))
    (threads, isa), *narrower = itertools.product(counts, isas)
    return PoolOptions(
        threads=threads,
        isa=isa,
        max_tasks_per_child=options.max_tasks_per_child,
        environments=tuple(r.environment for r in options.runtimes if r.environment),
        fork=context.fork,
        narrower=tuple(narrower),
        tuning_cache=context.tuning_cache,
    )


def collect(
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
    vet_implementations(collector)
    if plan.is_tuned and plan.options.search == "halving":
        search_by_halving(collector)
    tasks, total = {}, 0
    for target in plan.targets:
        dropped = frozenset(pruned.get(target.cpu.id, ()))
        tasks[target.cpu.id] = grid_tasks(plan, target, dropped)
        total += count_grid_tasks(plan, target, dropped)
    collector.measure(tasks, total, "Measuring")
    vet_winners(collector)
    if plan.is_tuned and plan.options.confirm:
        confirm_selection(collector)
    if plan.options.fail_on_regression is not None and plan.options.confirm:
        recheck_suspects(collector)


def final_report(run_id: str, ending: tuple[ExitCode, str] | None) -> Report:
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
