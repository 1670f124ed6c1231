"""One lock per core for the whole host, so that two runs never measure on the same one."""

import fcntl
import os
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from onnx_light.errors import FarmError, UsageError
from onnx_light.machine.topology import siblings

__all__ = ["hold_cores", "lock_folder"]

_FOLDER_VARIABLE = "ONNX_LIGHT_LOCK_DIR"
# Not $TMPDIR: that differs between users, and all of them have to meet in one place.
_DEFAULT_FOLDER = "/tmp/onnx-light-cores"
# A holder that runs is stopped by its own time limit. One that is suspended never lets go.
_LONGEST_WAIT_SECONDS = 3600.0


def lock_folder() -> Path:
    folder = Path(os.environ.get(_FOLDER_VARIABLE) or _DEFAULT_FOLDER)
    try:
        with suppress(FileExistsError):
            folder.mkdir(parents=True)
            folder.chmod(0o1777)
    except OSError as error:
        raise _unusable(folder, error) from None
    return folder


@contextmanager
def hold_cores(cores: Iterable[int], seconds: float = _LONGEST_WAIT_SECONDS) -> Iterator[None]:
    """Wait for `cores` and their SMT siblings. The kernel frees them if the holder dies."""
    folder = lock_folder()
    with ExitStack() as held:
        # Everyone locks in ascending order, which rules out a deadlock.
        for core in sorted({siblings(core)[0] for core in cores}):
            try:
                descriptor = _open_shared(folder / f"core-{core}.lock")
            except OSError as error:
                raise _unusable(folder, error) from None
            held.callback(os.close, descriptor)
            if not _lock(descriptor, seconds):
                raise FarmError(
                    f"another run has held core {core} for {seconds:g} s. If it is suspended, "
                    f"continue or end it: `fuser {folder}/core-{core}.lock` finds it"
                )
        yield


def _lock(descriptor: int, seconds: float) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    # flock has no time limit, and polling would lose every turn to a run that blocks.
    copy, locked = os.dup(descriptor), threading.Event()

    def wait() -> None:
        try:
            fcntl.flock(copy, fcntl.LOCK_EX)
            locked.set()
        finally:
            os.close(copy)

    waiter = threading.Thread(target=wait, daemon=True)
    waiter.start()
    waiter.join(seconds)
    return locked.is_set()


def _open_shared(path: Path) -> int:
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    try:
        descriptor = os.open(path, flags | os.O_CREAT | os.O_EXCL)
    except FileExistsError:
        return os.open(path, flags)
    os.fchmod(descriptor, 0o444)
    return descriptor


def _unusable(folder: Path, error: OSError) -> UsageError:
    return UsageError(
        f"Cannot keep core locks in {folder}: {error.strerror}. "
        f"Set {_FOLDER_VARIABLE} to a writable folder that all runs on this host share."
    )
