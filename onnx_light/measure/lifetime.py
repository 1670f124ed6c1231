"""Turning a fork of a busy worker into a clean, confined measuring process."""

import ctypes
import faulthandler
import gc
import os
import resource
import signal
import sys
import time
import warnings
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, lru_cache

import psutil

from onnx_light.machine.memory import available_bytes

__all__ = [
    "CAN_PIN",
    "adopt_orphans",
    "confine",
    "cores_in_use",
    "detach",
    "die_with_parent",
    "memory_limit",
    "pinned",
]

CAN_PIN = sys.platform == "linux"

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
# The rest is left to the host, the worker and the page cache.
_MEMORY_SHARE = 0.75
_libc = ctypes.CDLL(None)
# Python ignores these two so that a failed write raises, and still should.
_RESET_SIGNALS = tuple(map(int, signal.valid_signals() - {signal.SIGPIPE, signal.SIGXFSZ}))


def die_with_parent(parent_pid: int) -> None:
    if sys.platform == "linux":
        _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)
    # The parent may have died before the request was in place.
    if os.getppid() != parent_pid:
        os._exit(1)


def adopt_orphans() -> None:
    """Become the parent of every descendant whose own parent dies."""
    if sys.platform == "linux":
        _libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def detach(parent_pid: int, keep_open: Collection[int]) -> None:
    """Drop the parent's signal handlers, broker sockets, core locks and output streams."""
    # A collection would pause a timed Python call, and finalise objects whose files we close.
    gc.disable()
    die_with_parent(parent_pid)
    # Whatever holds for the whole run, such as a damaged tuning cache, the collector says once.
    warnings.simplefilter("ignore")
    faulthandler.disable()
    signal.set_wakeup_fd(-1)
    # Through libc: Python's wrappers touch enough pages to cost a millisecond after a fork.
    for number in _RESET_SIGNALS:
        _libc.signal(number, None)
    # Ctrl-C reaches the whole process group, and the worker decides what it means.
    signal.signal(signal.SIGINT, signal.SIG_IGN)

    null = os.open(os.devnull, os.O_RDWR)
    os.dup2(null, 0)
    os.dup2(null, 1)
    sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
    first = 3
    for kept in sorted(keep_open):
        os.closerange(first, kept)
        first = kept + 1
    os.closerange(first, os.sysconf("SC_OPEN_MAX"))


@contextmanager
def pinned(cores: Sequence[int]) -> Iterator[None]:
    """A process forked in here is born on `cores`, and all its threads stay there."""
    if not CAN_PIN:
        yield
        return
    process = _this_process(os.getpid())
    before = process.cpu_affinity()
    process.cpu_affinity(list(cores))
    try:
        yield
    finally:
        process.cpu_affinity(before)


def memory_limit() -> int | None:
    """The data size at which a fork of this process should fail rather than burden the host."""
    return _memory_limit_at(int(time.monotonic())) if CAN_PIN else None


@lru_cache(maxsize=1)
def _memory_limit_at(second: int) -> int:
    """Once a second is often enough to read /proc."""
    own = _this_process(os.getpid()).memory_info().data
    return own + int(available_bytes() * _MEMORY_SHARE)


def confine(data_bytes: int | None) -> None:
    """Make an absurd allocation fail in this process, and not elsewhere."""
    # Dumping core can take longer than the time limit, and would turn a crash into a timeout.
    _lower_limit(resource.RLIMIT_CORE, 0)
    if data_bytes is not None:
        _lower_limit(resource.RLIMIT_DATA, data_bytes)
        with suppress(OSError):
            os.write(score := os.open("/proc/self/oom_score_adj", os.O_WRONLY), b"1000")
            os.close(score)


def cores_in_use() -> list[int]:
    """Every core on which some thread of this process may run, as the kernel tells it."""
    if not CAN_PIN:
        return []
    cores: set[int] = set()
    for thread in os.listdir("/proc/self/task"):
        with suppress(ProcessLookupError):
            cores |= os.sched_getaffinity(int(thread))
    return sorted(cores)


def _lower_limit(kind: int, value: int) -> None:
    soft, hard = resource.getrlimit(kind)
    if soft == resource.RLIM_INFINITY or value < soft:
        resource.setrlimit(kind, (value, hard))


@cache
def _this_process(pid: int) -> psutil.Process:
    return psutil.Process(pid)
