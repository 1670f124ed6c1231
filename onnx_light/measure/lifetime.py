"""Turning a fork of a busy worker into a clean, confined measuring process."""

import ctypes
import faulthandler
import gc
import os
import resource
import signal
import sys
import warnings
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

__all__ = ["CAN_PIN", "adopt_orphans", "confine", "cores_in_use", "detach", "die_with_parent"]

CAN_PIN = sys.platform == "linux"

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
# The rest is left to the host, the worker and the page cache.
_MEMORY_SHARE = 0.75
_libc = ctypes.CDLL(None)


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
    for number in signal.valid_signals():
        if callable(signal.getsignal(number)):
            signal.signal(number, signal.SIG_DFL)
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


def confine(cores: Sequence[int], free_bytes: int) -> None:
    """Pin this process and its future threads, and make an absurd allocation fail in it."""
    # Dumping core can take longer than the time limit, and would turn a crash into a timeout.
    _lower_limit(resource.RLIMIT_CORE, 0)
    if not CAN_PIN:
        return
    process = psutil.Process()
    process.cpu_affinity(list(cores))
    allowance = int(free_bytes * _MEMORY_SHARE)
    _lower_limit(resource.RLIMIT_DATA, process.memory_info().data + allowance)
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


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
