"""The CPU descriptor of this machine."""

import hashlib
import os
import platform
import re
from pathlib import Path

from onnx_light.machine.topology import SYSFS_CPUS, numa_node, read_text, siblings
from onnx_light.records.cpu import CpuDescriptor

__all__ = ["describe_cpu"]

_CPUINFO = Path("/proc/cpuinfo")
# Clouds report many generations under one name, and Arm reports no name at all.
_MODEL_KEYS = ("cpu family", "model", "CPU implementer", "CPU part")
_FILLER_WORDS = re.compile(r"\((r|tm)\)|@.*|\b(cpu|processor|\d+-core)\b")
_SIZE_UNITS = {"": 1, "K": 2**10, "M": 2**20, "G": 2**30}


def describe_cpu(
    isa: str, threads: int, sysfs: Path = SYSFS_CPUS, cpuinfo: Path = _CPUINFO
) -> CpuDescriptor:
    """Hosts with equal CPUs get equal ids, however many cores each has."""
    info = _first_processor(cpuinfo)
    architecture = platform.machine()
    model_numbers = [info[key] for key in _MODEL_KEYS if key in info]
    model_name = info.get("model name") or " ".join([architecture, *model_numbers])
    caches = _cache_sizes(sysfs)
    identity = repr((model_name, model_numbers, architecture, sorted(caches.items())))
    digest = hashlib.sha256(identity.encode()).hexdigest()[:6]
    online = _online_cores(sysfs)
    return CpuDescriptor(
        id=f"{_slug(model_name)}-{digest}-{isa}-{threads}t",
        model_name=model_name,
        vendor=info.get("vendor_id") or info.get("CPU implementer") or "unknown",
        architecture=architecture,
        logical_cores=len(online),
        physical_cores=len({siblings(core, sysfs) for core in online}),
        isa=isa,
        threads=threads,
        l1d_cache_bytes=caches.get(1),
        l2_cache_bytes=caches.get(2),
        l3_cache_bytes=caches.get(3),
        numa_nodes=len({numa_node(core, sysfs) for core in online}),
        virtualized="hypervisor" in info.get("flags", "").split(),
        operating_system=f"{platform.system()} {platform.release()}",
    )


def _first_processor(cpuinfo: Path) -> dict[str, str]:
    lines = read_text(cpuinfo).split("\n\n")[0].splitlines()
    fields = (line.partition(":") for line in lines)
    return {key.strip(): " ".join(value.split()) for key, _, value in fields}


def _online_cores(sysfs: Path) -> list[int]:
    # The kernel removes the topology folder of a core that is offline.
    folders = sysfs.glob("cpu[0-9]*/topology")
    found = [int(folder.parent.name.removeprefix("cpu")) for folder in folders]
    return found or list(range(os.cpu_count() or 1))


def _cache_sizes(sysfs: Path) -> dict[int, int]:
    """Bytes of data cache by level."""
    sizes = {}
    for index in sysfs.glob("cpu0/cache/index*"):
        size = re.fullmatch(r"(\d+)([KMG]?)", read_text(index / "size"))
        level = read_text(index / "level")
        if size and level.isdigit() and read_text(index / "type") != "Instruction":
            sizes[int(level)] = int(size[1]) * _SIZE_UNITS[size[2]]
    return sizes


def _slug(model_name: str) -> str:
    words = re.findall(r"[a-z0-9]+", _FILLER_WORDS.sub(" ", model_name.lower()))
    return "-".join(words)[:40].strip("-") or "cpu"
