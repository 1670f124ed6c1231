"""Which source the kernels were built from, and whether it has changed since."""

import hashlib
from pathlib import Path

from onnx_light.errors import UsageError
from onnx_light.runtime.native import PACKAGE_FOLDER, native

__all__ = ["build_id", "require_fresh_build", "source_id", "staleness"]

_SOURCE = PACKAGE_FOLDER.parent / "native"
_FOLDERS = ("bindings", "cmake", "core", "graph", "kernels", "plan", "simd")
_SUFFIXES = (".cpp", ".h", ".inc", ".cmake")


def build_id() -> str:
    return native.BUILD_ID


def source_id(source: Path) -> str:
    """The hash that native/cmake/build_id.cmake would embed."""
    files = [path for folder in _FOLDERS for path in (source / folder).rglob("[!.]*")]
    names = [path.relative_to(source).as_posix() for path in files if path.suffix in _SUFFIXES]
    listing = "".join(
        f"{name} {hashlib.sha256((source / name).read_bytes()).hexdigest()}\n"
        for name in sorted([*names, "CMakeLists.txt"])
    )
    return hashlib.sha256(listing.encode()).hexdigest()[:16]


def staleness(source: Path = _SOURCE) -> str | None:
    """What to do if the source beside the package is not what was compiled."""
    if not (source / "cmake" / "build_id.cmake").exists() or source_id(source) == build_id():
        return None
    return (
        f"The compiled kernels are older than their source in {source}. Rebuild them with "
        "`./dev build`, or with `pip install -e .` if you installed them that way."
    )


def require_fresh_build() -> None:
    if message := staleness():
        raise UsageError(message)
