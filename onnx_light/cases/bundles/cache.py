"""The bundles that this machine holds. Only their user can read them, and unused ones expire."""

import os
import re
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from onnx_light.cases.bundles.packing import unpack
from onnx_light.cases.layout import CaseError
from onnx_light.files import cache_dir

__all__ = ["drop_unused_bundles", "obtain_bundle"]

# Longer than the longest --timeout, so a bundle never goes from under its task.
_UNUSED_SECONDS = 14 * 24 * 3600


def obtain_bundle(digest: str, fetch: Callable[[], Iterator[bytes]]) -> Path:
    """The folder of the bundle's files. `fetch` is called only if they are absent or damaged."""
    if not re.fullmatch("[0-9a-f]{16,64}", digest):
        raise CaseError(f"{digest!r} is not the hash of a bundle.")
    folder = _root() / digest
    if not _is_whole(folder):
        from filelock import FileLock  # Slow to import, and seldom needed.

        folder.mkdir(0o700, parents=True, exist_ok=True)
        folder.parent.chmod(0o700)
        # So that the slots of a worker do not each fetch the same files.
        with FileLock(folder / "lock", mode=0o600):
            if not _is_whole(folder):
                _fill(folder, fetch())
    return folder / "files"


def drop_unused_bundles() -> None:
    """And the plug-ins that were compiled from them."""
    for root in (_root(), cache_dir() / "plugins"):
        with suppress(OSError):
            root.chmod(0o700)
            for path in root.iterdir():
                with suppress(OSError):
                    if time.time() - path.stat().st_mtime > _UNUSED_SECONDS:
                        shutil.rmtree(path) if path.is_dir() else path.unlink()


def _root() -> Path:
    return cache_dir() / "bundles"


def _fill(folder: Path, pieces: Iterator[bytes]) -> None:
    """The stamp comes last, so a fetch that was cut short never counts."""
    files, stamp = folder / "files", folder / "stamp"
    stamp.unlink(missing_ok=True)
    shutil.rmtree(files, ignore_errors=True)
    try:
        unpack(pieces, folder.name, files)
    except BaseException:
        shutil.rmtree(files, ignore_errors=True)
        raise
    stamp.touch(0o600)
    stamp.write_text(_stamp(files))


def _is_whole(folder: Path) -> bool:
    try:
        os.utime(folder)
        return (folder / "stamp").read_text() == _stamp(folder / "files")
    except (OSError, UnicodeError):
        return False


def _stamp(files: Path) -> str:
    """Follows every change of a file's size or time, at the price of a few `stat` calls."""
    # Python may leave its byte code beside an adapter.
    paths = (path for path in sorted(files.rglob("*")) if path.parent.name != "__pycache__")
    states = {path: path.stat() for path in paths if path.is_file()}
    return ascii([(p.name, state.st_size, state.st_mtime_ns) for p, state in states.items()])
