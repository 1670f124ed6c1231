"""A hash for each kernel, by which a tuned value notices that its kernel has changed."""

import hashlib
from collections.abc import Callable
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
    """Covers the file `source`, the headers that it includes, their code, and so on.

    `listing` has a line for each file: its name, its hash, its role, and what it includes.
    """
    files = {name: rest for name, *rest in map(str.split, listing.splitlines())}

    def includes(name: str) -> list[str]:
        return [header for header in files[name][2:] if header in files]

    def uses(name: str) -> list[str]:
        beside = [other for other in files if _may_define(other, files[other][1], name)]
        return includes(name) + [other for other in beside if name in _reach([other], includes)]

    own = [name for name in files if f"/{source}".endswith(f"/{name}")]
    reached = _reach(own, uses) | {name for name in files if name.startswith(_SHARED)}
    lines = [f"{name} {files[name][0]}" for name in sorted(reached)]
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:16]


def _reach(names: list[str], step: Callable[[str], list[str]]) -> set[str]:
    reached, waiting = set(), list(names)
    while waiting:
        if (name := waiting.pop()) not in reached:
            reached.add(name)
            waiting += step(name)
    return reached


def _may_define(file: str, role: str, header: str) -> bool:
    """A file that registers kernels or passes offers others only what its own header declares."""
    if not header.endswith(".h") or not file.endswith(".cpp"):
        return False
    prefix = header.rpartition("/")[0] + "/" if role == "helps" else header.removesuffix("h")
    return file.startswith(prefix)
