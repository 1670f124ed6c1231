"""Telling big cores from little ones, from what the kernel says of each."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

__all__ = ["SYSFS_CPUS", "CoreKinds", "cache_sizes", "core_kinds", "online_cores", "read_text"]

SYSFS_CPUS = Path("/sys/devices/system/cpu")
_SIZE_UNITS = {"": 1, "K": 2**10, "M": 2**20, "G": 2**30}
# The favoured cores of one design clock a few percent above the others.
_LIKE_CAPACITY = 0.85


@dataclass(frozen=True)
class CoreKinds:
    # The cores of each kind, fastest first.
    groups: tuple[frozenset[int], ...]

    def rank(self, core: int) -> int:
        return next((rank for rank, group in enumerate(self.groups) if core in group), 0)

    def name(self, rank: int) -> str:
        if rank == 0:
            return "big"
        return "little" if rank == len(self.groups) - 1 else "mid" * rank


def read_text(path: Path) -> str:
    """A kernel file's content, or '' where the machine or the container lacks it."""
    try:
        return path.read_text(errors="replace").strip()
    except OSError:
        return ""


def online_cores(sysfs: Path) -> list[int]:
    # The kernel removes the topology folder of a core that is offline.
    folders = sysfs.glob("cpu[0-9]*/topology")
    return sorted(int(folder.parent.name.removeprefix("cpu")) for folder in folders)


@cache
def cache_sizes(core: int, sysfs: Path) -> dict[int, int]:
    """Bytes of data cache by level."""
    sizes = {}
    for index in sysfs.glob(f"cpu{core}/cache/index*"):
        size = re.fullmatch(r"(\d+)([KMG]?)", read_text(index / "size"))
        level = read_text(index / "level")
        if size and level.isdigit() and read_text(index / "type") != "Instruction":
            sizes[int(level)] = int(size[1]) * _SIZE_UNITS[size[2]]
    return sizes


@cache
def core_kinds(sysfs: Path = SYSFS_CPUS) -> CoreKinds:
    """Cores differ by Arm's part number, by their caches, or by the capacity the scheduler sees."""

    def capacity(core: int) -> int:
        return int(read_text(sysfs / f"cpu{core}/cpu_capacity") or 0)

    def caches(core: int) -> dict[int, int]:
        return cache_sizes(core, sysfs) or cache_sizes(0, sysfs)

    # Where capacities are not given, the big cores have the larger first or last cache.
    def speed(core: int) -> tuple[int, int, int]:
        return capacity(core), caches(core).get(1, 0), caches(core).get(3, 0)

    groups: dict[object, set[int]] = {}
    top = 0
    for core in sorted(online_cores(sysfs), key=speed, reverse=True):
        if not top or capacity(core) < _LIKE_CAPACITY * top:
            top = capacity(core)
        part = read_text(sysfs / f"cpu{core}/regs/identification/midr_el1")
        groups.setdefault((top, part, *sorted(caches(core).items())), set()).add(core)
    return CoreKinds(tuple(map(frozenset, groups.values())))
