"""Which workers a run uses, and what the user should know about them."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from onnx_light.errors import IncompleteError, did_you_mean
from onnx_light.records.cpu import CpuDescriptor, WorkerInfo
from onnx_light.records.run import RunOptions
from onnx_light.records.task import PROTOCOL_VERSION, KernelValues
from onnx_light.runtime.build import build_id
from onnx_light.tasks.client import Client

__all__ = ["Roster", "choose_roster", "incompatibility", "worker_warnings"]

# Long enough for workers that start together with the run, or whose broker has just restarted.
_GRACE_SECONDS = 4.0
_LOOK_SECONDS = 0.2
# Well above what the probe varies by on one quiet host.
_UNEQUAL_SPEED = 1.25


@dataclass(frozen=True)
class Roster:
    cpus: list[CpuDescriptor]
    # By descriptor id, then by schema key.
    cached_tuning: dict[str, dict[str, KernelValues]]
    warnings: list[str]


def choose_roster(client: Client, options: RunOptions) -> Roster:
    """The descriptors to run on. Raises IncompleteError if one that is needed has no worker."""
    if not client.is_farm:
        return _roster(client.workers(), [])
    deadline = time.monotonic() + min(_GRACE_SECONDS, client.delays.wait)
    while True:
        workers = client.workers()
        chosen = [each for each in workers if not incompatibility(each) and _fits(each, options)]
        absent = [cpu for cpu in options.cpus if not any(_has_id(each, cpu) for each in chosen)]
        if chosen and not absent:
            return _roster(chosen, worker_warnings(workers, {each.cpu.id for each in chosen}))
        if time.monotonic() >= deadline:
            raise IncompleteError(_explain_absence(workers, absent, options))
        time.sleep(_LOOK_SECONDS)


def incompatibility(worker: WorkerInfo) -> str | None:
    """Why this installation cannot use the worker, if it cannot."""
    if worker.protocol != PROTOCOL_VERSION:
        return f"it speaks protocol {worker.protocol}, not {PROTOCOL_VERSION}"
    if (build := worker.versions.get("build", "unknown")) != build_id():
        return f"its kernels are build {build}, not {build_id()}"
    return None


def worker_warnings(workers: Sequence[WorkerInfo], cpu_ids: Iterable[str]) -> list[str]:
    """Who is left out, and where the hosts of one descriptor are not as alike as it claims."""
    groups = _by_descriptor(each for each in workers if not incompatibility(each))
    unlike = (_differences(cpu_id, groups[cpu_id]) for cpu_id in sorted(cpu_ids))
    return [*_left_out(workers), *(warning for warnings in unlike for warning in warnings)]


def _roster(workers: Sequence[WorkerInfo], warnings: list[str]) -> Roster:
    groups = sorted(_by_descriptor(workers).items())
    own = dict.fromkeys(warning for worker in workers for warning in worker.warnings)
    return Roster(
        cpus=[group[0].cpu for _, group in groups],
        cached_tuning={cpu_id: _typical(group).cached_tuning for cpu_id, group in groups},
        warnings=[*warnings, *own],
    )


def _by_descriptor(workers: Iterable[WorkerInfo]) -> dict[str, list[WorkerInfo]]:
    groups = defaultdict(list)
    for worker in sorted(workers, key=lambda worker: (worker.host, worker.name)):
        groups[worker.cpu.id].append(worker)
    return groups


def _typical(group: Sequence[WorkerInfo]) -> WorkerInfo:
    """The first of the workers whose cached tuning is the most common."""
    tunings = [worker.cached_tuning for worker in group]
    return max(group, key=lambda worker: tunings.count(worker.cached_tuning))


def _has_id(worker: WorkerInfo, cpu_id: str) -> bool:
    return worker.cpu.id.casefold() == cpu_id.strip().casefold()


def _fits(worker: WorkerInfo, options: RunOptions) -> bool:
    return (
        (not options.cpus or any(_has_id(worker, cpu_id) for cpu_id in options.cpus))
        and (not options.threads or worker.cpu.threads in options.threads)
        and (not options.isa or worker.cpu.isa in options.isa)
    )


def _left_out(workers: Iterable[WorkerInfo]) -> list[str]:
    return [
        f"Worker {worker.name} is left out: {reason}. Install the same source there and restart it."
        for worker in workers
        if (reason := incompatibility(worker))
    ]


def _differences(cpu_id: str, group: Sequence[WorkerInfo]) -> Iterator[str]:
    if len(group) < 2:
        return
    typical = _typical(group)
    for worker in group:
        ours, theirs = typical.cached_tuning, worker.cached_tuning
        if keys := sorted(key for key in ours | theirs if ours.get(key) != theirs.get(key)):
            yield (
                f"On {cpu_id}, {worker.name} and {typical.name} disagree on the tuning of "
                f"{', '.join(keys)}. `default` is that of {typical.name}; kernels that are not "
                "being tuned use each host's own. Align the hosts with `onnx-light kernel`."
            )
    if len(versions := {worker.versions.get("onnx", "unknown") for worker in group}) > 1:
        yield (
            f"On {cpu_id}, workers have different onnx versions ({', '.join(sorted(versions))}), "
            "so their cases may differ. Install one version on all of them."
        )
    probes = sorted((each.probe_seconds, each.name) for each in group if each.probe_seconds)
    if probes and (ratio := probes[-1][0] / probes[0][0]) > _UNEQUAL_SPEED:
        yield (
            f"On {cpu_id}, {probes[-1][1]} was {ratio:.2f}× slower than {probes[0][1]} when they "
            "started, so latencies depend on who measured. Check its load and clock settings."
        )


def _explain_absence(workers: Sequence[WorkerInfo], absent: list[str], options: RunOptions) -> str:
    usable = sorted({worker.cpu.id for worker in workers if not incompatibility(worker)})
    if not usable:
        return " ".join(
            [
                f"No {'usable ' if workers else ''}worker is connected to the broker.",
                *(_left_out(workers) or ["Start one with `onnx-light worker --broker URL`."]),
            ]
        )
    filters = [f"--cpu {cpu_id}" for cpu_id in absent]
    filters += [f"--threads {','.join(map(str, options.threads))}"] if options.threads else []
    filters += [f"--isa {','.join(options.isa)}"] if options.isa else []
    near = did_you_mean(absent[0], usable) if absent and absent[0] not in usable else ""
    return " ".join(
        [
            f"No live worker matches {' '.join(filters)}.{near}",
            f"The live descriptors are: {', '.join(usable)}.",
            "Change the filter, or start such a worker.",
            *_left_out(workers),
        ]
    )
