"""What this host can say about itself as a worker."""

import platform
import socket
from collections.abc import Sequence
from importlib import metadata

import msgspec

from onnx_light.machine.descriptor import describe_cpu
from onnx_light.records.cpu import WorkerInfo, schema_key
from onnx_light.records.task import PROTOCOL_VERSION
from onnx_light.runtime.build import build_id
from onnx_light.runtime.registry import resolve_isa
from onnx_light.runtime.tuning_cache import cached_tuning

__all__ = ["describe_worker", "package_versions", "resolve_isa", "with_current_tuning"]

_PACKAGES = ("onnx-light-farm", "onnx", "numpy", "celery", "onnxruntime")


def package_versions() -> dict[str, str]:
    versions = {"build": build_id(), "python": platform.python_version()}
    for package in _PACKAGES:
        try:
            versions[package] = metadata.version(package)
        except metadata.PackageNotFoundError:
            continue
    return versions


def describe_worker(
    name: str, slots: Sequence[tuple[int, ...]], isa: str, *, probe: bool
) -> WorkerInfo:
    cpu = describe_cpu(isa, threads=len(slots[0]))
    probe_seconds = None
    if probe:
        from onnx_light.measure.probe import probe_speed

        probe_seconds = probe_speed(slots[0], isa, cpu.id)
    worker = WorkerInfo(
        name=name,
        host=socket.gethostname(),
        cpu=cpu,
        slots=len(slots),
        cores=tuple(sorted(core for slot in slots for core in slot)),
        protocol=PROTOCOL_VERSION,
        versions=package_versions(),
        probe_seconds=probe_seconds,
    )
    return with_current_tuning(worker)


def with_current_tuning(worker: WorkerInfo) -> WorkerInfo:
    """Read the tuning cache again. Cheap enough for every heartbeat."""
    warnings: list[str] = []
    cached = cached_tuning(worker.cpu, warn=warnings.append)
    tuning = {schema_key(*key): dict(values) for key, values in cached.items()}
    return msgspec.structs.replace(worker, cached_tuning=tuning, warnings=tuple(warnings))
