"""The hardware that measures, and the workers that offer it."""

import hashlib

import msgspec
from msgspec import Struct

__all__ = [
    "PLUGINS",
    "TUNING",
    "CpuDescriptor",
    "UnappliedTuning",
    "WorkerInfo",
    "runtime_key",
    "schema_key",
]

# Two of a worker's traits. The others are named after packages and runtimes.
PLUGINS = "--allow-plugins"
TUNING = "tuning cache"


class CpuDescriptor(Struct, frozen=True, kw_only=True):
    """Measurements are comparable only within one descriptor."""

    id: str
    model_name: str
    vendor: str
    architecture: str
    logical_cores: int
    physical_cores: int
    isa: str
    threads: int
    l1d_cache_bytes: int | None = None
    l2_cache_bytes: int | None = None
    l3_cache_bytes: int | None = None
    numa_nodes: int = 1
    virtualized: bool = False
    operating_system: str = ""


class UnappliedTuning(Struct, frozen=True, kw_only=True):
    """An entry of the tuning cache that was meant for this hardware, and is not used."""

    # Its `tuning_name`.
    name: str
    kernel: str
    element_type: str
    # Ends the sentence "The cached tuning of Gemm on FLOAT …".
    reason: str


class WorkerInfo(Struct, frozen=True, kw_only=True):
    """What a worker says about itself."""

    name: str
    host: str
    cpu: CpuDescriptor
    slots: int
    cores: tuple[int, ...]
    protocol: int
    # Package versions, and the hashes of our source: `build` of the C++, `harness` of the Python.
    versions: dict[str, str]
    # The version of each runtime that it has, by `runtime_key`.
    runtimes: dict[str, str] = {}
    allow_plugins: bool = False
    # Values from the host's tuning cache, by `schema_key`; the rest are compiled defaults.
    cached_tuning: dict[str, dict[str, int]] = {}
    # The time of one fixed piece of work, to tell apart hosts that claim the same descriptor.
    probe_seconds: float | None = None
    # About damage to its tuning cache.
    warnings: tuple[str, ...] = ()
    unapplied_tuning: tuple[UnappliedTuning, ...] = ()

    @property
    def traits(self) -> dict[str, str]:
        """What a run may need of it, or need to be the same on all workers of a descriptor."""
        common = {"onnx": self.versions.get("onnx", ""), TUNING: _digest(self.cached_tuning)}
        return self.runtimes | common | ({PLUGINS: "on"} if self.allow_plugins else {})

    @property
    def kind(self) -> str:
        """Workers of one kind can stand in for each other in any run, and so share a queue."""
        code = self.protocol, self.versions.get("build"), self.versions.get("harness")
        return f"{self.cpu.id}:{_digest((code, self.traits))}"


def runtime_key(name: str, environment: str | None) -> str:
    return f"{name}@{environment}" if environment else name


def schema_key(kernel: str, element_type: str) -> str:
    return f"{kernel}/{element_type}"


def _digest(content: object) -> str:
    return hashlib.sha256(msgspec.json.encode(content, order="sorted")).hexdigest()[:12]
