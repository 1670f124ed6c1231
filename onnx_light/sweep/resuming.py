"""Going on with a stored run."""

import msgspec

from onnx_light.errors import UsageError
from onnx_light.machine.topology import allowed_cores, split_into_slots
from onnx_light.measure.host import harness_id, resolve_isa
from onnx_light.records.cpu import CpuDescriptor
from onnx_light.records.report import Report
from onnx_light.records.run import RunOptions, RunPlan
from onnx_light.runtime.build import build_id
from onnx_light.store.catalogue import continue_run, find_run, read_run
from onnx_light.sweep.assembly import assemble_report
from onnx_light.sweep.execution import Context, check_setting, collect, connect, final_report
from onnx_light.sweep.options import prepare_model_folder
from onnx_light.sweep.planning import inspect_runtimes, runtime_versions
from onnx_light.sweep.roster import choose_roster

__all__ = ["resume"]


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
    check_setting(options, context)
    _check_same_builds(plan, context)
    if options.save_models is not None:
        prepare_model_folder(options.save_models)
    if context.broker:
        options = msgspec.structs.replace(options, threads=(), isa=())
    else:
        options = _with_pool_of(cpus, options, run_id)
    with connect(run_id, options, context) as client:
        roster = choose_roster(client, options, plan.targets)
        _check_same_descriptors(cpus, roster.cpus, run_id)
        with continue_run(run_id) as store:
            ending = collect(store, client, context, roster.warnings)
    return final_report(run_id, ending)


def _check_same_builds(plan: RunPlan, context: Context) -> None:
    runtimes = inspect_runtimes(plan.options, on_farm=bool(context.broker))
    now = {"build": build_id(), "harness": harness_id()} | runtime_versions(runtimes)
    for name in now:
        if now.get(name) != plan.versions.get(name):
            raise UsageError(
                f"The kernels changed since run {plan.run_id} ({name} {plan.versions.get(name)}, "
                f"now {now.get(name)}), and old and new rows cannot be mixed. Start a new run, "
                f"or export what it has with `onnx-light report {plan.run_id}`."
            )


def _with_pool_of(cpus: list[CpuDescriptor], options: RunOptions, run_id: str) -> RunOptions:
    for cpu in cpus:
        try:
            split_into_slots(allowed_cores(), cpu.threads)
            resolve_isa(cpu.isa)
        except UsageError:
            instead = "this machine's cores cannot provide it"
            raise _descriptor_changed(run_id, cpu, instead) from None
    threads, isa = tuple({cpu.threads for cpu in cpus}), tuple({cpu.isa for cpu in cpus})
    return msgspec.structs.replace(options, threads=threads, isa=isa)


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
