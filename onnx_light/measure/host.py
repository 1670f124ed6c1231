"""What this host can say about itself as a worker."""

import hashlib
import platform
import socket
from collections.abc import Sequence
from functools import cache
from importlib import metadata
from pathlib import Path

import msgspec

from onnx_light.machine.descriptor import describe_cpu
from onnx_light.records.cpu import WorkerInfo, schema_key
from onnx_light.records.task import PROTOCOL_VERSION
from onnx_light.runtime.build import build_id
from onnx_light.runtime.registry import resolve_isa
from onnx_light.runtime.tuning_cache import CachePath, cached_tuning

__all__ = [
    "describe_worker",
    "harness_id",
    "package_versions",
    "resolve_isa",
    "with_current_tuning",
]

_PACKAGES = ("onnx-light-farm", "onnx", "numpy", "celery", "onnxruntime")
# The packages whose code decides what a worker measures, or how it says so.
_HARNESS = (
    "adapters",
    "cases",
    "machine",
    "measure",
    "records",
    "runtime",
    "tasks",
    "verification",
)


@cache
def harness_id() -> str:
    """As `build_id` is to the kernels: a change to the lowering changes times just as much."""
    package, digest = Path(__file__).parents[1], hashlib.sha256()
    for path in sorted(path for name in _HARNESS for path in (package / name).rglob("[!.]*.py")):
        # A checkout may have other line ends than a wheel.
        digest.update(path.name.encode() + path.read_bytes().replace(b"\r", b""))
    return digest.hexdigest()[:16]


def package_versions() -> dict[str, str]:
    versions = {"build": build_id(), "harness": harness_id(), "python": platform.python_version()}
    for package in _PACKAGES:
        try:
            versions[package] = metadata.version(package)
        except metadata.PackageNotFoundError:
            continue
    return versions


def describe_worker(name: str, slots: Sequence[tuple[int, ...]], isa: str) -> WorkerInfo:
    return WorkerInfo(
        name=name,
        host=socket.gethostname(),
        cpu=describe_cpu(isa, len(slots[0]), cores=slots[0]),
        slots=len(slots),
        cores=tuple(sorted(core for slot in slots for core in slot)),
        protocol=PROTOCOL_VERSION,
        versions=package_versions(),
    )


def with_current_tuning(worker: WorkerInfo, path: CachePath = None) -> WorkerInfo:
    """Read the tuning cache again. Cheap enough for every heartbeat."""
    cached = cached_tuning(worker.cpu, path)
    return msgspec.structs.replace(
        worker,
        cached_tuning={schema_key(*key): values for key, values in cached.values.items()},
        warnings=tuple(cached.damage),
        unapplied_tuning=tuple(cached.unapplied),
    )
