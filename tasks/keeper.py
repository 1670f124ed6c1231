"""The process between a run and its embedded worker.

It starts the worker again if that dies. When the run ends, be it by `kill -9`, it kills everything
below itself and removes the pool's folder.
"""

import os
import select
import shutil
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

import msgspec
import psutil

from onnx_light.measure.lifetime import adopt_orphans, child_is_alive, die_with_parent, exit_after
from onnx_light.tasks.client import PoolOptions
from onnx_light.tasks.folder import PoolFolder
from onnx_light.tasks.worker import serve_folder

__all__ = ["Keeper", "keep_from_arguments"]

_LOOK_SECONDS = 0.5
_REAP_SECONDS = 5.0
_STOP_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}

# The caller's import path goes by argument: PYTHONPATH would leak into a peer's interpreter.
_NEW_INTERPRETER = """
import json, sys
sys.path[:] = json.loads(sys.argv[1])
from onnx_light.tasks.keeper import keep_from_arguments
keep_from_arguments(*sys.argv[2:])
"""


class Keeper:
    """The run's handle on the keeper process."""

    def __init__(self, folder: Path, pool: PoolOptions) -> None:
        # The keeper's standard input. It ends when this process does, however that happens.
        reader, self._lifeline = os.pipe()
        # Until the keeper has a process group of its own, Ctrl-C would hit it as well.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOP_SIGNALS)
        try:
            self._pid = (self._fork if pool.fork else self._spawn)(reader, folder, pool)
        finally:
            os.close(reader)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def is_alive(self) -> bool:
        return child_is_alive(self._pid)

    def stop(self) -> None:
        """Returns once no process of the pool is left."""
        # Closing is not enough if the caller has forked meanwhile, and so shares the pipe.
        with suppress(BrokenPipeError):
            os.write(self._lifeline, b".")
        os.close(self._lifeline)
        with suppress(ChildProcessError):
            os.waitpid(self._pid, 0)

    def _fork(self, reader: int, folder: Path, pool: PoolOptions) -> int:
        run_pid = os.getpid()

        def become_keeper() -> int:
            os.setpgid(0, 0)
            os.close(self._lifeline)
            os.dup2(reader, 0)
            return _keep(run_pid, folder, pool)

        return _fork(become_keeper)

    def _spawn(self, reader: int, folder: Path, pool: PoolOptions) -> int:
        path = msgspec.json.encode([os.path.abspath(entry) for entry in sys.path])
        arguments = [path, str(os.getpid()), folder, msgspec.json.encode(pool)]
        return os.posix_spawn(
            sys.executable,
            [sys.executable, "-P", "-c", _NEW_INTERPRETER, *map(os.fsdecode, arguments)],  # type: ignore[arg-type]
            {**os.environ, "OPENBLAS_NUM_THREADS": "1"},
            file_actions=[(os.POSIX_SPAWN_DUP2, reader, 0)],
            setpgroup=0,
        )


def keep_from_arguments(run_pid: str, folder: str, pool: str) -> NoReturn:
    os._exit(_keep(int(run_pid), Path(folder), msgspec.json.decode(pool, type=PoolOptions)))


def _fork(body: Callable[[], int]) -> int:
    """Run `body` in a child that never returns into the parent's code."""

    def live() -> None:
        # New objects, so that nothing the parent had buffered is written twice.
        sys.stdout = sys.stderr = open(2, "w", buffering=1, closefd=False)  # noqa: SIM115
        os._exit(body())

    return os.fork() or exit_after(live)


def _keep(run_pid: int, path: Path, pool: PoolOptions) -> int:
    # The stop signals stay blocked, and are polled: a handler could interrupt the cleaning up.
    try:
        signal.signal(signal.SIGTTOU, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        adopt_orphans()
        folder = PoolFolder(path)
        worker_pid = _start_worker(path, pool)
        while not _is_over(run_pid):
            if worker_pid in _reap():
                if folder.read_presence() is None:
                    return 1  # It never came up, and would fail the same way again.
                folder.remove_presence()
                worker_pid = _start_worker(path, pool)
        return 0
    finally:
        _kill_descendants()
        shutil.rmtree(path, ignore_errors=True)


def _start_worker(folder: Path, pool: PoolOptions) -> int:
    keeper_pid = os.getpid()

    def become_worker() -> int:
        die_with_parent(keeper_pid)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _STOP_SIGNALS)
        return serve_folder(folder, pool)

    return _fork(become_worker)


def _is_over(run_pid: int) -> bool:
    """Waits a moment for the run to end."""
    readable, _, _ = select.select([0], [], [], _LOOK_SECONDS)
    return bool(readable or os.getppid() != run_pid or signal.sigpending() & _STOP_SIGNALS)


def _reap() -> list[int]:
    ended = []
    with suppress(ChildProcessError):
        while pid := os.waitpid(-1, os.WNOHANG)[0]:
            ended.append(pid)
    return ended


def _kill_descendants() -> None:
    # Not a warm shutdown, which takes seconds: nobody is waiting for what is still running.
    deadline = time.monotonic() + _REAP_SECONDS
    while (left := psutil.Process().children(recursive=True)) and time.monotonic() < deadline:
        for process in left:
            with suppress(psutil.Error):
                process.kill()
        time.sleep(0.005)
        _reap()
