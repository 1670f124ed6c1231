"""Which cores we may use, and how they split into slots that do not disturb each other."""

import os
import re
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from onnx_light.errors import UsageError
from onnx_light.machine.core_kinds import SYSFS_CPUS, core_kinds, read_text

__all__ = [
    "allowed_cores",
    "format_core_list",
    "isolated_cores",
    "numa_node",
    "parse_core_list",
    "permitted_cores",
    "siblings",
    "split_into_slots",
]

# Linux cannot be configured for more.
_MAX_CORES = 8192


def allowed_cores() -> tuple[int, ...]:
    """Those that this process runs on now."""
    if sys.platform != "linux":
        raise UsageError("Measuring needs Linux, which can pin a process to its cores.")
    return tuple(sorted(os.sched_getaffinity(0)))


def permitted_cores() -> tuple[int, ...]:
    """Those that it could move to: its cpuset, with the cores that `isolcpus` or `taskset` hide."""
    before = allowed_cores()
    try:
        # The kernel grants what the cpuset has of the request.
        os.sched_setaffinity(0, range(_MAX_CORES))
        return allowed_cores()
    finally:
        os.sched_setaffinity(0, before)


@cache
def isolated_cores() -> frozenset[int]:
    """The scheduler moves no thread from or to these."""
    lists = SYSFS_CPUS / "isolated", Path("/sys/fs/cgroup/cpuset.cpus.isolated")
    cores: set[int] = set()
    for listed in map(read_text, lists):
        with suppress(UsageError):
            cores.update(parse_core_list(listed))
    return frozenset(cores)


def format_core_list(cores: Iterable[int]) -> str:
    runs: list[list[int]] = []
    for core in sorted(cores):
        if runs and runs[-1][-1] == core - 1:
            runs[-1][1:] = [core]
        else:
            runs.append([core])
    return ",".join("-".join(map(str, run)) for run in runs)


def parse_core_list(text: str) -> tuple[int, ...]:
    """Read a list in the style of `taskset -c`, such as `0-3,8`."""
    cores: set[int] = set()
    for part in text.split(","):
        match = re.fullmatch(r"\s*([0-9]{1,4})\s*(?:-\s*([0-9]{1,4})\s*)?", part)
        first, last = (int(match[1]), int(match[2] or match[1])) if match else (1, 0)
        if not first <= last < _MAX_CORES:
            raise UsageError(f"{text!r} is not a list of cores. Write it like 0-3,8.")
        cores.update(range(first, last + 1))
    return tuple(sorted(cores))


@cache
def siblings(core: int, sysfs: Path = SYSFS_CPUS) -> tuple[int, ...]:
    """The logical CPUs on the same physical core as `core`, itself included."""
    listed = read_text(sysfs / f"cpu{core}/topology/thread_siblings_list")
    return parse_core_list(listed) if listed else (core,)


@cache
def numa_node(core: int, sysfs: Path = SYSFS_CPUS) -> int:
    links = (sysfs / f"cpu{core}").glob("node[0-9]*")
    return next((int(link.name.removeprefix("node")) for link in links), 0)


def split_into_slots(
    cores: Iterable[int], threads: int, sysfs: Path = SYSFS_CPUS
) -> list[tuple[int, ...]]:
    """Disjoint sets of `threads` cores each, all alike.

    They are of the fastest kind of core that can fill one. No two share a physical core, since SMT
    siblings slow each other. A slot has siblings or mixed kinds, or spans NUMA nodes, only when it
    cannot be filled otherwise, and is then the only slot.
    """
    cores = sorted(set(cores))
    if not 1 <= threads <= len(cores):
        raise UsageError(
            f"--threads {threads} does not fit the {len(cores)} allowed core(s) "
            f"({format_core_list(cores)}). Use a value from 1 to {len(cores)}."
        )
    kinds = core_kinds(sysfs)
    physical: dict[tuple[int, ...], list[int]] = {}
    for core in sorted(cores, key=kinds.rank):
        physical.setdefault(siblings(core, sysfs), []).append(core)
    by_kind: dict[int, dict[int, list[int]]] = {}
    for first, *_ in physical.values():
        by_node = by_kind.setdefault(kinds.rank(first), {})
        by_node.setdefault(numa_node(first, sysfs), []).append(first)

    for by_node in by_kind.values():
        if slots := [slot for node in by_node.values() for slot in _whole_chunks(node, threads)]:
            return slots
    firsts = [core for by_node in by_kind.values() for node in by_node.values() for core in node]
    seconds = [core for group in physical.values() for core in group[1:]]
    return [tuple(sorted((firsts + seconds)[:threads]))]


def _whole_chunks(cores: Sequence[int], size: int) -> list[tuple[int, ...]]:
    return [tuple(cores[end - size : end]) for end in range(size, len(cores) + 1, size)]
