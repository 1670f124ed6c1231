"""A hash for each kernel, by which a tuned value notices that its kernel has changed."""

import hashlib
from functools import cache

from onnx_light.runtime.native import native
from onnx_light.runtime.registry import kernels

__all__ = ["kernel_source_id", "source_id_of"]

# The vector layer, the threads and the compiler's flags are part of every kernel's speed.
_SHARED = ("simd/", "core/thread_pool.", "core/context.", "CMakeLists.txt")


@cache
def kernel_source_id(kernel: str) -> str:
    source = next((each.source for each in kernels() if each.name == kernel), "")
    return source_id_of(source, native.SOURCE_LISTING)


def source_id_of(source: str, listing: str) -> str:
    """Covers the family of the file `source`, and each family that this one includes from.

    `listing` has a line for each file: its name, its hash, and the headers that it includes.
    """
    files = [line.split() for line in listing.splitlines()]
    reached: set[str] = set()
    families = {_family(source)}
    while families != reached:
        reached = set(families)
        for name, _, *headers in files:
            if _family(name) in reached:
                families.update(_family(header) for header in headers)
    prefixes = (*_SHARED, *(f"kernels/{family}/" for family in reached))
    lines = [f"{name} {digest}" for name, digest, *_ in files if name.startswith(prefixes)]
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:16]


def _family(path: str) -> str:
    return path.rpartition("kernels/")[2].partition("/")[0]
