"""Which cores we may use, and how they split into slots that do not disturb each other."""

import os
import re
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from onnx_light.errors import UsageError

__all__ = [
    "SYSFS_CPUS",
    "allowed_cores",
    "numa_node",
    "parse_core_list",
    "read_text",
    "siblings",
    "split_into_slots",
]

SYSFS_CPUS = Path("/sys/devices/system/cpu")
# Linux cannot be configured for more.
_MAX_CORES = 8192


def read_text(path: Path) -> str:
    """A kernel file's content, or '' where the platform or the container lacks it."""
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


def allowed_cores() -> tuple[int, ...]:
    if hasattr(os, "sched_getaffinity"):
        return tuple(sorted(os.sched_getaffinity(0)))
    return tuple(range(os.cpu_count() or 1))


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


def numa_node(core: int, sysfs: Path = SYSFS_CPUS) -> int:
    links = (sysfs / f"cpu{core}").glob("node[0-9]*")
    return next((int(link.name.removeprefix("node")) for link in links), 0)


def split_into_slots(
    cores: Iterable[int], threads: int, sysfs: Path = SYSFS_CPUS
) -> list[tuple[int, ...]]:
    """Disjoint sets of `threads` cores each.

    No two slots share a physical core, since SMT siblings slow each other. A slot has siblings,
    or spans NUMA nodes, only when it cannot be filled otherwise, and is then the only slot.
    """
    cores = sorted(set(cores))
    if not 1 <= threads <= len(cores):
        raise UsageError(
            f"--threads {threads} does not fit the {len(cores)} allowed core(s) "
            f"({','.join(map(str, cores))}). Use a value from 1 to {len(cores)}."
        )
    physical: dict[tuple[int, ...], list[int]] = {}
    for core in cores:
        physical.setdefault(siblings(core, sysfs), []).append(core)
    by_node: dict[int, list[int]] = {}
    for first, *_ in physical.values():
        by_node.setdefault(numa_node(first, sysfs), []).append(first)

    slots = [slot for node in by_node.values() for slot in _whole_chunks(node, threads)]
    if slots:
        return slots
    firsts = [core for node in by_node.values() for core in node]
    seconds = [core for group in physical.values() for core in group[1:]]
    return [tuple(sorted((firsts + seconds)[:threads]))]


def _whole_chunks(cores: Sequence[int], size: int) -> list[tuple[int, ...]]:
    return [tuple(cores[end - size : end]) for end in range(size, len(cores) + 1, size)]
