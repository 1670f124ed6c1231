"""Forking the measuring process, and turning its end, however it comes, into measurements."""

import os
import resource
import select
import signal
import socket
import time
from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

from onnx_light.measure.guest_link import describe_death
from onnx_light.measure.huge_pages import prepare_to_fork
from onnx_light.measure.job import Job
from onnx_light.measure.journal import Entry, Journal, Phase
from onnx_light.measure.lifetime import confine, detach, exit_after, memory_limit, pinned
from onnx_light.records.task import Limits

__all__ = ["EXTRA_SECONDS", "Ending", "reap", "supervise"]

# These come after the measurement, and must not cost a case its result: each has time of its own.
_AFTERWORK: tuple[Phase, ...] = ("profiling", "saving")
EXTRA_SECONDS = 30.0
# poll() takes a 32-bit count of milliseconds.
_LONGEST_POLL_SECONDS = 3600.0
# A larger process takes so long to give its memory back that its cores must stay locked meanwhile.
_QUICK_EXIT_BYTES = 256 << 20

_unreaped: set[int] = set()


class Ending(NamedTuple):
    # No measurement is pending in it.
    entry: Entry
    pid: int
    seconds: float
    # None if the measurements have it.
    peak_bytes: int | None = None


def supervise(job: Job, work: Callable[[Journal], None], first: Entry, seconds: float) -> Ending:
    """Run `work` in a fresh, pinned process. `first` stands until it writes an entry of its own.

    A process that has said all it knows is left to exit while the caller passes that on. The
    caller then calls `reap`.
    """
    reap()
    prepare_to_fork()
    with closing(Journal()) as journal:
        started = time.monotonic()
        pid, ended = _fork(job, work, journal)
        _unreaped.add(pid)
        in_time = False
        try:
            in_time = _wait(ended, started + seconds)
            for phase in _AFTERWORK:
                if not in_time and (journal.last() or first).phase == phase:
                    in_time = _wait(ended, time.monotonic() + max(seconds, EXTRA_SECONDS))
        finally:
            os.close(ended)
            if not in_time:
                os.kill(pid, signal.SIGKILL)
        lifetime = time.monotonic() - started
        entry = journal.last() or first
    for measurement in entry.measurements:
        measurement.host = socket.gethostname()
    if in_time and entry.phase == "done" and all(m.peak_rss_bytes for m in entry.measurements):
        return Ending(entry, pid, lifetime)

    _unreaped.remove(pid)
    _, wait_status, usage = os.wait4(pid, 0)
    if in_time:
        cause = describe_death(os.waitstatus_to_exitcode(wait_status), f"during {entry.phase}")
    else:
        cause = _lateness(job.task.limits, entry.phase)
    for measurement in entry.measurements:
        if measurement.status == "pending":
            measurement.iteration_seconds, measurement.call_seconds = [], None
            measurement.status, measurement.error = "crashed" if in_time else "timeout", cause
        elif entry.phase in _AFTERWORK:
            measurement.warnings.append(cause)
    return Ending(entry, pid, lifetime, usage.ru_maxrss * 1024)


def reap() -> None:
    """Wait until no measuring process is left."""
    while _unreaped:
        os.waitpid(_unreaped.pop(), 0)


def _fork(job: Job, work: Callable[[Journal], None], journal: Journal) -> tuple[int, int]:
    """The child's pid, and a pipe that it closes as it ends."""
    # Asked here, because every page that the child touches has to be copied.
    data_bytes, parent = memory_limit(job.slot.sharers), os.getpid()
    ended, alive = os.pipe()
    kept = [alive, journal.descriptor, *(each.descriptor for each in job.guests.values() if each)]

    def live() -> None:
        detach(parent, kept)
        confine(data_bytes)
        work(journal)
        if resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 < _QUICK_EXIT_BYTES:
            os.close(alive)

    try:
        with pinned(job.slot.cores):
            if pid := os.fork():
                return pid, ended
            exit_after(live)
    except OSError:
        os.close(ended)
        raise
    finally:
        os.close(alive)


def _wait(ended: int, deadline: float) -> bool:
    """Whether the process closed its end of the pipe before the deadline."""
    poller = select.poll()
    poller.register(ended, select.POLLIN)
    while (left := deadline - time.monotonic()) > 0:
        if poller.poll(min(left, _LONGEST_POLL_SECONDS) * 1000):
            return True
    return False


def _lateness(limits: Limits, phase: Phase) -> str:
    counts = {"warm-up": "--warmup", "measurement": "--repeat"}
    message = f"Stopped after {limits.timeout:g} s during {phase}. Raise --timeout"
    if phase in counts and not limits.fit_timeout:
        return f"{message}, or lower {counts[phase]} or --max-repeat-time."
    return f"{message}."
