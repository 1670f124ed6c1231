"""How much memory a process can take before the host or its container suffers."""

from functools import cache
from pathlib import Path

import psutil

from onnx_light.machine.topology import read_text

__all__ = ["available_bytes"]

_CGROUPS = Path("/sys/fs/cgroup")


def available_bytes() -> int:
    return min([psutil.virtual_memory().available, *_cgroup_limits()])


@cache
def _cgroup_limits() -> list[int]:
    files = [_CGROUPS / "memory.max", _CGROUPS / "memory/memory.limit_in_bytes"]
    for line in read_text(Path("/proc/self/cgroup")).splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers == "memory":
            files.append(_CGROUPS / f"memory{group}/memory.limit_in_bytes")
        elif not controllers:
            files.append(_CGROUPS / f".{group}/memory.max")
    return [int(limit) for limit in map(read_text, files) if limit.isdigit()]
