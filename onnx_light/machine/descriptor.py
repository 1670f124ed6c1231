"""The CPU descriptor of this machine."""

import hashlib
import os
import platform
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from onnx_light.machine.core_kinds import (
    SYSFS_CPUS,
    cache_sizes,
    core_kinds,
    online_cores,
    read_text,
)
from onnx_light.machine.topology import allowed_cores, numa_node, siblings, split_into_slots
from onnx_light.records.cpu import CpuDescriptor

__all__ = ["describe_cpu"]

_CPUINFO = Path("/proc/cpuinfo")
# Clouds report many generations under one name, and Arm reports no name at all.
_MODEL_KEYS = ("cpu family", "model", "CPU implementer", "CPU part")
_FILLER_WORDS = re.compile(r"\((r|tm)\)|@.*|\b(cpu|processor|\d+-core)\b")


def describe_cpu(
    isa: str,
    threads: int,
    sysfs: Path = SYSFS_CPUS,
    cpuinfo: Path = _CPUINFO,
    *,
    cores: Sequence[int] = (),
) -> CpuDescriptor:
    """Of a slot on `cores`; by default, of the slot that a run would get here.

    Equal slots on equal CPUs get equal ids, however many cores each host has.
    """
    if not cores and 1 <= threads <= len(allowed_cores()):
        cores = split_into_slots(allowed_cores(), threads, sysfs)[0]
    info = _first_processor(cpuinfo)
    architecture = platform.machine()
    model_numbers = [info[key] for key in _MODEL_KEYS if key in info]
    model_name = info.get("model name") or " ".join([architecture, *model_numbers])
    identity = repr(
        (model_name, model_numbers, architecture, sorted(cache_sizes(0, sysfs).items()))
    )
    digest = hashlib.sha256(identity.encode()).hexdigest()[:6]
    online = online_cores(sysfs) or list(range(os.cpu_count() or 1))
    caches = cache_sizes(cores[0] if cores else 0, sysfs) or cache_sizes(0, sysfs)
    return CpuDescriptor(
        id=f"{_slug(model_name)}-{digest}-{isa}-{threads}t{_layout(cores, sysfs)}",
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


def _layout(cores: Sequence[int], sysfs: Path) -> str:
    """Such as `-4c` for threads that share four physical cores, or `-2big-2little`."""
    kinds = core_kinds(sysfs)
    physical = {siblings(core, sysfs)[0] for core in cores}
    if len(kinds.groups) > 1:
        counts = sorted(Counter(map(kinds.rank, physical)).items())
        return "".join(f"-{count}{kinds.name(rank)}" for rank, count in counts)
    return f"-{len(physical)}c" if len(physical) < len(cores) else ""


def _slug(model_name: str) -> str:
    words = re.findall(r"[a-z0-9]+", _FILLER_WORDS.sub(" ", model_name.lower()))
    return "-".join(words)[:40].strip("-") or "cpu"
