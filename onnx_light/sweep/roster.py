"""Which workers a run uses, and what the user should know about the others."""

import itertools
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from onnx_light.errors import IncompleteError, did_you_mean
from onnx_light.records.cpu import CpuDescriptor, UnappliedTuning, WorkerInfo
from onnx_light.records.run import RunOptions, Target
from onnx_light.records.task import KernelValues
from onnx_light.records.wording import some_of
from onnx_light.sweep.suitability import difference, incompatibility, lack, needed_traits
from onnx_light.tasks.client import Client

__all__ = ["Roster", "choose_roster", "left_out", "unequal_speeds"]

# Long enough for workers that start together with the run, or whose broker has just restarted.
_GRACE_SECONDS = 4.0
_LOOK_SECONDS = 0.2
# Well above what the probe varies by on one quiet host.
_UNEQUAL_SPEED = 1.25


@dataclass(frozen=True)
class Roster:
    cpus: list[CpuDescriptor]
    # These two by descriptor id.
    cached_tuning: dict[str, dict[str, KernelValues]]
    traits: dict[str, dict[str, str]]
    # As the workers have them. Where they differ in what no ratio depends on, all are named.
    versions: dict[str, str]
    warnings: list[str]
    unapplied_tuning: list[UnappliedTuning]


def choose_roster(client: Client, options: RunOptions, planned: Sequence[Target] = ()) -> Roster:
    """The descriptors to run on. Raises IncompleteError if one that is needed has no worker.

    A resumed run gives its `planned` targets, whose traits then stand.
    """
    if not client.is_farm:
        return _roster(client.workers(), [], [])
    needed = needed_traits(options.runtimes)
    traits = {target.cpu.id: target.traits for target in planned if target.traits}
    deadline = time.monotonic() + min(_GRACE_SECONDS, client.delays.wait)
    while True:
        workers = sorted(client.workers(), key=lambda worker: (worker.host, worker.name))
        usable = [each for each in workers if not incompatibility(each)]
        asked = [each for each in usable if _fits(each, options)]
        able = [each for each in asked if not lack(each, needed)]
        wanted = _commonest_traits(able, needed) | traits
        chosen = [each for each in able if not difference(each, wanted[each.cpu.id])]
        warnings = left_out(workers, incompatibility)
        warnings += left_out(asked, lambda w: lack(w, needed) or difference(w, wanted[w.cpu.id]))  # noqa: B023
        absent = _absent(chosen, options)
        if chosen and not absent:
            return _roster(chosen, needed, warnings + unequal_speeds(chosen))
        # Waiting helps against absence, but not when those who are asked for cannot serve.
        if asked and not _absent(asked, options):
            where = f" on {', '.join(absent)}" if chosen else ""
            raise IncompleteError(" ".join([f"No worker can serve this run{where}.", *warnings]))
        if time.monotonic() >= deadline:
            raise IncompleteError(_explain_absence(usable, warnings, absent, options))
        time.sleep(_LOOK_SECONDS)


def left_out(workers: Iterable[WorkerInfo], why: Callable[[WorkerInfo], str | None]) -> list[str]:
    """One warning for each reason."""
    names = defaultdict(list)
    for worker in workers:
        if reason := why(worker):
            names[reason].append(worker.name)
    return [
        f"{'Worker' if len(group) == 1 else 'Each of'} {some_of(group)} is left out: {reason}"
        for reason, group in names.items()
    ]


def unequal_speeds(workers: Iterable[WorkerInfo]) -> list[str]:
    warnings = []
    for cpu_id, group in _by_descriptor(workers).items():
        probes = sorted((each.probe_seconds, each.name) for each in group if each.probe_seconds)
        if probes and (ratio := probes[-1][0] / probes[0][0]) > _UNEQUAL_SPEED:
            warnings.append(
                f"On {cpu_id}, {probes[-1][1]} was {ratio:.2f}× slower than {probes[0][1]} when "
                "they started, so latencies depend on who measured. "
                "Check its load and clock settings."
            )
    return warnings


def _roster(workers: Sequence[WorkerInfo], needed: list[str], warnings: list[str]) -> Roster:
    firsts = {cpu_id: group[0] for cpu_id, group in _by_descriptor(workers).items()}
    own = dict.fromkeys(warning for worker in workers for warning in worker.warnings)
    packages = dict.fromkeys(name for worker in workers for name in worker.versions)
    return Roster(
        cpus=[worker.cpu for worker in firsts.values()],
        cached_tuning={cpu_id: worker.cached_tuning for cpu_id, worker in firsts.items()},
        traits={cpu_id: _traits(worker, needed) for cpu_id, worker in firsts.items()},
        versions={
            name: ", ".join(sorted({w.versions[name] for w in workers if name in w.versions}))
            for name in packages
        },
        warnings=[*warnings, *own],
        unapplied_tuning=[each for worker in workers for each in worker.unapplied_tuning],
    )


def _traits(worker: WorkerInfo, names: Iterable[str]) -> dict[str, str]:
    traits = worker.traits
    return {name: traits[name] for name in names}


def _commonest_traits(
    workers: Iterable[WorkerInfo], needed: list[str]
) -> dict[str, dict[str, str]]:
    """For each descriptor, those that most of its slots have; the first worker's in a tie."""
    commonest = {}
    for cpu_id, group in _by_descriptor(workers).items():
        slots = defaultdict[tuple[str, ...], int](int)
        for worker in group:
            slots[tuple(_traits(worker, needed).values())] += worker.slots
        commonest[cpu_id] = dict(zip(needed, max(slots, key=slots.__getitem__), strict=True))
    return commonest


def _by_descriptor(workers: Iterable[WorkerInfo]) -> Mapping[str, list[WorkerInfo]]:
    groups = defaultdict(list)
    for worker in sorted(workers, key=lambda worker: worker.cpu.id):
        groups[worker.cpu.id].append(worker)
    return groups


def _has_id(worker: WorkerInfo, cpu_id: str) -> bool:
    return worker.cpu.id.casefold() == cpu_id.strip().casefold()


def _fits(worker: WorkerInfo, options: RunOptions) -> bool:
    return (
        (not options.cpus or any(_has_id(worker, cpu_id) for cpu_id in options.cpus))
        and (not options.threads or worker.cpu.threads in options.threads)
        and (not options.isa or worker.cpu.isa in options.isa)
    )


def _absent(workers: Sequence[WorkerInfo], options: RunOptions) -> list[str]:
    """As flags: each descriptor, and each pair of thread count and instruction set, that lacks."""
    absent = [f"--cpu {cpu}" for cpu in options.cpus if not any(_has_id(w, cpu) for w in workers)]
    counts: Sequence[int | None] = options.threads or [None]
    for threads, isa in itertools.product(counts, options.isa or [""]):
        served = any(threads in (None, w.cpu.threads) and isa in ("", w.cpu.isa) for w in workers)
        flags = (f"--threads {threads} " if threads else "") + (f"--isa {isa}" if isa else "")
        absent += [flags.strip()] if flags and not served else []
    return absent


def _explain_absence(
    usable: Sequence[WorkerInfo], warnings: list[str], absent: list[str], options: RunOptions
) -> str:
    live = sorted({worker.cpu.id for worker in usable})
    if not live:
        return " ".join(
            [
                f"No {'usable ' if warnings else ''}worker is connected to the broker.",
                *(warnings or ["Start one with `onnx-light worker --broker URL`."]),
            ]
        )
    unknown = [cpu for cpu in options.cpus if not any(_has_id(w, cpu) for w in usable)]
    near = did_you_mean(unknown[0], live) if unknown else ""
    return " ".join(
        [
            f"No live worker matches {', '.join(absent)}.{near}",
            f"The live descriptors are: {', '.join(live)}.",
            "Change the filter, or start such a worker.",
            *warnings,
        ]
    )
