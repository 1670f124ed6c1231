"""How fast this CPU can go at best."""

from onnx_light.records.cpu import CpuDescriptor
from onnx_light.records.profile import Peak
from onnx_light.runtime.native import native
from onnx_light.runtime.registry import available_isas

__all__ = ["measure_peak"]

# Where the system does not say, or a hypervisor understates it.
_SMALLEST_LAST_CACHE = 32 << 20
# Caches that resist scans keep part of their content through one pass of their own size.
_TIMES_THE_CACHES = 3
_MOST_BYTES = 1 << 30


def measure_peak(cpu: CpuDescriptor, seconds: float = 0.2) -> Peak:
    """Float32 multiply-adds, and reading from memory, on the calling thread's cores."""
    isa = available_isas().index(cpu.isa)
    return Peak(**native.measure_peak(isa, cpu.threads, _past_the_caches(cpu), seconds))


def _past_the_caches(cpu: CpuDescriptor) -> int:
    shared = max(cpu.l3_cache_bytes or 0, _SMALLEST_LAST_CACHE)
    return min(_TIMES_THE_CACHES * (shared + cpu.threads * (cpu.l2_cache_bytes or 0)), _MOST_BYTES)
