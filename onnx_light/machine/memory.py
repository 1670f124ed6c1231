"""How much memory a process can take before the host or its container suffers."""

import re
from functools import cache
from pathlib import Path

import psutil

from onnx_light.machine.core_kinds import read_text

__all__ = ["available_bytes"]

_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")
# Past memory.high a process is not killed but throttled, which would spoil its times.
_LIMIT_FILES = ("memory.max", "memory.high", "memory.limit_in_bytes")
# What cannot be reclaimed, in cgroups 2 and 1.
_IN_USE = re.compile(r"^(?:anon|total_rss) (\d+)$", re.MULTILINE)


def available_bytes(cgroups: Path = _CGROUPS, membership: Path = _MEMBERSHIP) -> int:
    room = [limit - _in_use(group) for group, limit in _limits(cgroups, membership)]
    return max(0, min([psutil.virtual_memory().available, *room]))


@cache
def _limits(cgroups: Path, membership: Path) -> list[tuple[Path, int]]:
    """Of our own cgroup and of all above it: Slurm and systemd's slices limit a parent."""
    groups = {cgroups, cgroups / "memory"}
    for line in read_text(membership).splitlines():
        _, controllers, name = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            own = Path(name.lstrip("/"))
            groups.update(cgroups / controllers / group for group in (own, *own.parents))
    limits = [(group, read_text(group / name)) for group in groups for name in _LIMIT_FILES]
    # Cgroups 1 spell "none" as a number near 2^63.
    return [(group, int(limit)) for group, limit in limits if limit.isdigit() and len(limit) < 19]


def _in_use(group: Path) -> int:
    match = _IN_USE.search(read_text(group / "memory.stat"))
    return int(match[1]) if match else 0
