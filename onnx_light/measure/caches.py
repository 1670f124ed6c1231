"""How much must be read on each core to push everything else out of its caches."""

from collections.abc import Sequence
from pathlib import Path

from onnx_light.machine.topology import SYSFS_CPUS, read_text

__all__ = ["cache_sweeps"]

# Replacement policies resist a scan, so a cache's own size is not enough.
_TIMES_THE_CACHE = 3
# Where Linux does not tell.
_ASSUMED_BYTES = 64 << 20


def cache_sweeps(cores: Sequence[int], sysfs: Path = SYSFS_CPUS) -> dict[int, int]:
    """Bytes by core. A cache that several of them share is swept by the first."""
    sweeps, seen = {}, set()
    for core in cores:
        size = 0
        for cache in sysfs.glob(f"cpu{core}/cache/index*"):
            identity = (cache.name, read_text(cache / "shared_cpu_list"))
            kibibytes = read_text(cache / "size").removesuffix("K")
            if identity not in seen and kibibytes.isdigit():
                size += int(kibibytes) << 10
            seen.add(identity)
        sweeps[core] = _TIMES_THE_CACHE * size
    return sweeps if any(sweeps.values()) else dict.fromkeys(cores, _ASSUMED_BYTES)
