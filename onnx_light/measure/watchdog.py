"""Forking the measuring process, and turning its end, however it comes, into measurements."""

import os
import select
import signal
import socket
import sys
import time
import traceback
from collections.abc import Sequence
from contextlib import closing
from typing import NoReturn

from onnx_light.measure.journal import Entry, Journal, Phase
from onnx_light.measure.lifetime import confine, detach, memory_limit, pinned
from onnx_light.measure.phases import Phases
from onnx_light.measure.slot import Slot
from onnx_light.records.task import Limits, Measurement, Task, Trial

__all__ = ["SAVING_SECONDS", "measure_in_fresh_process"]

# Serialising a model comes after the measurement, and must not cost a case its result.
SAVING_SECONDS = 30.0
# poll() takes a 32-bit count of milliseconds.
_LONGEST_POLL_SECONDS = 3600.0


def measure_in_fresh_process(
    task: Task, trials: Sequence[Trial], slot: Slot
) -> tuple[list[Measurement], bytes | None]:
    """The trials' measurements, and the model if the task asked for it."""
    with closing(Journal()) as journal:
        # Asked here, because every page that the child touches has to be copied.
        data_bytes = memory_limit(slot.sharers)
        ended, alive = os.pipe()
        parent, started = os.getpid(), time.monotonic()
        try:
            with pinned(slot.cores):
                pid = os.fork()
                if pid == 0:
                    _child(Phases(task, trials, slot, journal, started), parent, alive, data_bytes)
        except OSError:
            os.close(ended)
            raise
        finally:
            os.close(alive)
        in_time = False
        try:
            in_time = _wait(ended, started + task.limits.timeout)
            if not in_time and (entry := journal.last()) and entry.phase == "saving":
                in_time = _wait(ended, time.monotonic() + SAVING_SECONDS)
        finally:
            os.close(ended)
            if not in_time:
                os.kill(pid, signal.SIGKILL)
            lifetime = time.monotonic() - started
            _, wait_status, usage = os.wait4(pid, 0)
        unstarted = [Measurement(cell=trial.cell, status="pending") for trial in trials]
        entry = journal.last() or Entry("materialization", unstarted)

    for measurement in entry.measurements:
        measurement.host = socket.gethostname()
        measurement.pid = measurement.pid or pid
        measurement.total_seconds = lifetime
        measurement.peak_rss_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        if measurement.status != "pending":
            continue
        measurement.iteration_seconds, measurement.call_seconds = [], None
        if in_time:
            measurement.status, measurement.error = "crashed", _death(wait_status, entry.phase)
        else:
            measurement.status, measurement.error = "timeout", _lateness(task.limits, entry.phase)
    return entry.measurements, entry.model


def _child(phases: Phases, parent: int, alive: int, data_bytes: int) -> NoReturn:
    code = 1
    try:
        detach(parent, keep_open=(alive, phases.journal.descriptor))
        confine(data_bytes)
        phases.run()
        code = 0
    except BaseException:
        os.write(2, traceback.format_exc().encode(errors="replace"))
    finally:
        # Anything gentler would run the worker's own exit handlers in this copy of it.
        os._exit(code)


def _wait(ended: int, deadline: float) -> bool:
    """Whether the process closed its end of the pipe, by dying, before the deadline."""
    poller = select.poll()
    poller.register(ended, select.POLLIN)
    while (left := deadline - time.monotonic()) > 0:
        if poller.poll(min(left, _LONGEST_POLL_SECONDS) * 1000):
            return True
    return False


def _death(wait_status: int, phase: Phase) -> str:
    code = os.waitstatus_to_exitcode(wait_status)
    if code >= 0:
        return f"The process exited with code {code} during {phase}."
    names = {member.value: member.name for member in signal.Signals}
    hint = " The host may be out of memory." if -code == signal.SIGKILL else ""
    return f"The process was killed by {names.get(-code, f'signal {-code}')} during {phase}.{hint}"


def _lateness(limits: Limits, phase: Phase) -> str:
    counts = {"warm-up": "--warmup", "measurement": "--repeat"}
    message = f"Stopped after {limits.timeout:g} s during {phase}. Raise --timeout"
    if phase in counts and not limits.fit_timeout:
        return f"{message}, or lower {counts[phase]} or --max-repeat-time."
    return f"{message}."
