"""Replacing a whole folder, so that readers see the old one or the new one."""

import ctypes
import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

__all__ = ["drafting", "swap_in"]

_AT_FDCWD = -100
_RENAME_EXCHANGE = 2


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """A lock whose file goes with it, so that nothing is left in the user's folder."""
    while True:
        with path.open("ab") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            # The last holder may have removed the file while this process waited on it.
            if not _still_at(file.fileno(), path):
                continue
            try:
                yield
                return
            finally:
                path.unlink(missing_ok=True)


def _still_at(descriptor: int, path: Path) -> bool:
    with suppress(FileNotFoundError):
        return os.path.samestat(os.fstat(descriptor), path.stat())
    return False


@contextmanager
def drafting(folder: Path) -> Iterator[Path]:
    """Wait for other writers of `folder`, then yield an empty folder beside it."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    scratch = folder.with_name(f".{folder.name}.draft")
    with _locked(folder.with_name(f".{folder.name}.lock")):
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
