"""Replacing a whole folder, so that readers see the old one or the new one."""

import ctypes
import hashlib
import os
import platform
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from onnx_light.files import cache_dir

__all__ = ["drafting", "swap_in"]

_AT_FDCWD = -100
_RENAME_EXCHANGE = 2


def _key(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


@contextmanager
def drafting(folder: Path) -> Iterator[Path]:
    """Wait for other writers of `folder`, then yield an empty folder beside it."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    # A lock's file stays for good, so it is kept out of the user's folder.
    lock = cache_dir() / "locks" / _key(folder)
    lock.parent.mkdir(parents=True, exist_ok=True)
    # Other users and hosts do not share that lock, so they get drafts of their own.
    scratch = folder.with_name(f".{folder.name}.draft-{_key(platform.node(), lock)}")
    from filelock import FileLock  # Once imported, it adds a millisecond to every fork.

    with FileLock(lock):
        # A writer that was killed leaves its draft behind.
        shutil.rmtree(scratch, ignore_errors=True)
        try:
            (scratch / "new").mkdir(parents=True)
            yield scratch / "new"
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def swap_in(draft: Path, folder: Path) -> None:
    """Put the draft in the folder's place. What was there goes when the drafting ends."""
    if not folder.exists():
        draft.rename(folder)
    elif not _exchange(draft, folder):
        old = folder.rename(draft.with_name("old"))
        try:
            draft.rename(folder)
        except BaseException:
            old.rename(folder)
            raise


def _exchange(first: Path, second: Path) -> bool:
    """Swap two paths in one step, where the system and the file system can."""
    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    paths = _AT_FDCWD, os.fsencode(first), _AT_FDCWD, os.fsencode(second)
    return rename is not None and rename(*paths, _RENAME_EXCHANGE) == 0
