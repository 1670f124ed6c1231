"""The installed onnx's node cases, materialised once for each wheel."""

import functools
import hashlib
import sys
from importlib.util import find_spec
from pathlib import Path

from onnx_light.cases.corpus import FULL_CORPUS_FLOOR
from onnx_light.cases.corpus.generation import GENERATOR, Requirements, generate
from onnx_light.cases.corpus.manifest import (
    MANIFEST_FILE,
    MANIFEST_VERSION,
    Manifest,
    case_is_intact,
    read_manifest,
)
from onnx_light.cases.corpus.swapping import drafting, swap_in
from onnx_light.cases.layout import CaseError
from onnx_light.errors import UsageError
from onnx_light.files import cache_dir

__all__ = ["cache_folder", "cached_manifest", "ensure_node_case", "node_manifest", "package_folder"]


def package_folder(name: str) -> Path:
    """Where a package lies, without the cost of importing it."""
    spec = find_spec(name)
    if spec is None or spec.origin is None:
        raise UsageError(f"The {name} package is missing. Install onnx-light-farm again.")
    return Path(spec.origin).parent


@functools.cache
def _wheel_key() -> str:
    """A hash of all that decides the cases' bytes. Two wheels of one version differ in RECORD."""
    onnx = package_folder("onnx")
    digest = hashlib.sha256()
    for path in (
        GENERATOR,
        package_folder("numpy") / "version.py",
        package_folder("ml_dtypes") / "__init__.py",
        *([package_folder("PIL") / "_version.py"] if find_spec("PIL") else []),
        *sorted(onnx.parent.glob("onnx[-_][0-9w]*.dist-info/RECORD")),
        *sorted(onnx.glob("backend/test/case/node/**/*.py")),
    ):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def cache_folder() -> Path:
    return cache_dir() / "node" / f"v{MANIFEST_VERSION}-{_wheel_key()}"


def cached_manifest() -> Manifest | None:
    """The cache's manifest, or None if the cache has to be built."""
    folder = cache_folder()
    try:
        state = (folder / MANIFEST_FILE).stat()
    except OSError:
        return None
    manifest = _read_once(folder, (state.st_ino, state.st_size, state.st_ctime_ns))
    return manifest if manifest and len(manifest.cases) >= FULL_CORPUS_FLOOR else None


@functools.lru_cache(maxsize=1)
def _read_once(folder: Path, _state: tuple[int, ...]) -> Manifest | None:
    return read_manifest(folder)


def node_manifest() -> Manifest:
    return cached_manifest() or _rebuild(None)


def ensure_node_case(name: str) -> None:
    """Check one case's files against their hash, and rebuild the cache if they are damaged."""
    manifest = node_manifest()
    if name not in manifest.cases:
        raise CaseError(
            f"onnx {manifest.onnx_version}, on this machine, has no node case {name}. "
            "Install the same onnx everywhere."
        )
    if not case_is_intact(cache_folder() / name, manifest.cases[name]):
        _rebuild(name)


def _rebuild(damaged: str | None) -> Manifest:
    folder = cache_folder()
    try:
        with drafting(folder) as draft:
            # Another process may have done the work while this one waited.
            manifest = cached_manifest()
            if manifest and (
                not damaged or case_is_intact(folder / damaged, manifest.cases[damaged])
            ):
                return manifest
            reason = "the cached copy is damaged" if folder.exists() else "needed once per onnx"
            print(f"Generating ONNX's node cases ({reason})...", file=sys.stderr, flush=True)
            manifest = generate(draft, Requirements())
            swap_in(draft, folder)
            return manifest
    except OSError as error:
        raise UsageError(
            f"Cannot write the cache of node cases at {folder}: {error.strerror}. "
            "Point XDG_CACHE_HOME at a writable folder, or pass --source builtin."
        ) from None
