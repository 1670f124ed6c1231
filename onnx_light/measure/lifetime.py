"""Turning a fork of a busy worker into a clean, confined measuring process."""

import ctypes
import faulthandler
import fcntl
import gc
import os
import resource
import signal
import sys
import time
import traceback
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import cycle
from typing import NoReturn

import psutil

from onnx_light.machine.memory import available_bytes
from onnx_light.machine.topology import isolated_cores

__all__ = [
    "adopt_orphans",
    "child_is_alive",
    "close_files",
    "confine",
    "cores_in_use",
    "detach",
    "die_when_closed",
    "die_with_parent",
    "exit_after",
    "memory_limit",
    "pinned",
    "spread_threads",
]

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
# The rest is left to the host, the worker and the page cache.
_MEMORY_SHARE = 0.75
_libc = ctypes.CDLL(None)
# Python ignores these two so that a failed write raises, and still should.
_RESET_SIGNALS = tuple(map(int, signal.valid_signals() - {signal.SIGPIPE, signal.SIGXFSZ}))


def die_with_parent(parent_pid: int) -> None:
    _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    # The parent may have died before the request was in place.
    if os.getppid() != parent_pid:
        os._exit(1)


def die_when_closed(pipe: int) -> None:
    """Have Linux kill this process once nobody holds the other end of a pipe that stays empty."""
    fcntl.fcntl(pipe, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(pipe, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(pipe, fcntl.F_SETFL, os.O_ASYNC | os.O_NONBLOCK)
    # It may have been closed before the request was in place.
    with suppress(BlockingIOError):
        os.read(pipe, 1)
        os._exit(1)


def exit_after(life: Callable[[], None]) -> NoReturn:
    code = 1
    try:
        life()
        code = 0
    except BaseException:
        os.write(2, traceback.format_exc().encode(errors="replace"))
    finally:
        # Anything gentler would run the worker's own exit handlers in this copy of it.
        os._exit(code)


def child_is_alive(pid: int) -> bool:
    """One that has ended is reaped."""
    try:
        return os.waitpid(pid, os.WNOHANG)[0] == 0
    except ChildProcessError:
        return False


def adopt_orphans() -> None:
    """Become the parent of every descendant whose own parent dies."""
    _libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def detach(parent_pid: int, keep_open: Collection[int]) -> None:
    """Drop the parent's signal handlers, broker sockets, core locks and output streams."""
    # A collection would pause a timed Python call, and finalise objects whose files we close.
    gc.disable()
    die_with_parent(parent_pid)
    # Whatever holds for the whole run, such as a damaged tuning cache, the collector says once.
    warnings.simplefilter("ignore")
    faulthandler.disable()
    # Through libc: Python's wrappers touch enough pages to cost a millisecond after a fork.
    for number in _RESET_SIGNALS:
        _libc.signal(number, None)
    # Ctrl-C reaches the whole process group, and the worker decides what it means.
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
    close_files(but=keep_open)


def close_files(but: Collection[int]) -> None:
    """Standard error stays, and the other two standard streams lead nowhere."""
    signal.set_wakeup_fd(-1)
    null = os.open(os.devnull, os.O_RDWR)
    os.dup2(null, 0)
    os.dup2(null, 1)
    # Not os.closerange, which on some builds makes a call for each number up to the limit.
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        if descriptor > 2 and descriptor not in but:
            _libc.close(descriptor)


@contextmanager
def pinned(cores: Sequence[int]) -> Iterator[None]:
    """A process forked in here is born on `cores`, and all its threads stay there."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


def spread_threads(pid: int, cores: Sequence[int]) -> None:
    """On isolated cores, where all threads stay on their creator's, give each helper its own."""
    if len(cores) < 2 or isolated_cores().isdisjoint(cores):
        return
    process = psutil.Process(pid)
    free = [core for core in cores if core != process.cpu_num()]
    # The busiest first: runtimes also keep threads that only sleep.
    threads = sorted(process.threads(), key=lambda t: t.user_time + t.system_time, reverse=True)
    for helper, core in zip([t.id for t in threads if t.id != pid], cycle(free)):
        with suppress(ProcessLookupError):
            os.sched_setaffinity(helper, [core])


def memory_limit(sharers: int = 1) -> int:
    """The data size at which a fork of this process should fail rather than burden the host."""
    own, available = _memory_at(int(time.monotonic()))
    return own + int(available * _MEMORY_SHARE / sharers)


@lru_cache(maxsize=1)
def _memory_at(second: int) -> tuple[int, int]:
    """Once a second is often enough to read /proc."""
    return psutil.Process().memory_info().data, available_bytes()


def confine(data_bytes: int) -> None:
    """Make an absurd allocation fail in this process, and not elsewhere."""
    # Dumping core can take longer than the time limit, and would turn a crash into a timeout.
    _lower_limit(resource.RLIMIT_CORE, 0)
    _lower_limit(resource.RLIMIT_DATA, data_bytes)
    with suppress(OSError):
        os.write(score := os.open("/proc/self/oom_score_adj", os.O_WRONLY), b"1000")
        os.close(score)


def cores_in_use(pid: int) -> list[int]:
    """Every core on which some thread of a process may run, as the kernel tells it."""
    cores: set[int] = set()
    for thread in os.listdir(f"/proc/{pid}/task"):
        with suppress(ProcessLookupError):
            cores |= os.sched_getaffinity(int(thread))
    return sorted(cores)


def _lower_limit(kind: int, value: int) -> None:
    soft, hard = resource.getrlimit(kind)
    if soft == resource.RLIM_INFINITY or value < soft:
        resource.setrlimit(kind, (value, hard))
