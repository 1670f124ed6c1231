"""The hardware that measures, and the workers that offer it."""

from msgspec import Struct

__all__ = ["CpuDescriptor", "WorkerInfo", "schema_key"]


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


class WorkerInfo(Struct, frozen=True, kw_only=True):
    """What a worker says about itself."""

    name: str
    host: str
    cpu: CpuDescriptor
    slots: int
    cores: tuple[int, ...]
    protocol: int
    # Package versions, and `build`: the hash of the kernels' source.
    versions: dict[str, str]
    # Values from the host's tuning cache, by `schema_key`; the rest are compiled defaults.
    cached_tuning: dict[str, dict[str, int]] = {}
    # The time of one fixed piece of work, to tell apart hosts that claim the same descriptor.
    probe_seconds: float | None = None
    # About its tuning cache: damage, or entries that do not apply.
    warnings: tuple[str, ...] = ()


def schema_key(kernel: str, element_type: str) -> str:
    return f"{kernel}/{element_type}"
