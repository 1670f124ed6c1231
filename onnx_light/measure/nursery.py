"""A supervisor for each pool process, forked from a nursery that starts before Celery is loaded.

A fork costs by the parent's memory, and by the pages that either side writes to afterwards. A pool
process has more of both than measuring needs, so it leaves the forking to its supervisor.
"""

import gc
import os
import signal
import socket
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection, wait

from onnx_light.errors import FarmError
from onnx_light.measure.lifetime import (
    adopt_orphans,
    child_is_alive,
    close_files,
    die_when_closed,
    die_with_parent,
    exit_after,
)
from onnx_light.measure.rehearsal import warm_up
from onnx_light.measure.slot import Slot
from onnx_light.measure.supervisor import run_on_held_cores
from onnx_light.measure.watchdog import reap
from onnx_light.records.task import Task, TaskResult

__all__ = ["Nursery", "SupervisorLostError"]

_LOOK_SECONDS = 0.1


class SupervisorLostError(Exception):
    """As with the death of a pool process, the task may be to blame or not."""


class Nursery:
    """Made and kept alive by a worker's main process, and used from its pool processes."""

    def __init__(self) -> None:
        # Both ends stay open here, so that requests wait for a nursery that is being replaced.
        self._requests, self._inbox = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._supervisor: Connection | None = None
        self._pid = self._start()

    def wait_until_ready(self) -> None:
        """It warms up while the caller does other things."""
        while not wait([self._requests], _LOOK_SECONDS):
            if not child_is_alive(self._pid):
                raise FarmError("Could not start worker processes. Any reason stands above.")

    def revive(self) -> None:
        if not child_is_alive(self._pid):
            self._pid = self._start()

    def run(self, task: Task, slot: Slot) -> TaskResult:
        """One measurement per trial, on cores that the caller holds."""
        try:
            self._supervisor = self._supervisor or self._new_supervisor()
            self._supervisor.send((task, slot))
            answer: TaskResult | str = self._supervisor.recv()
        except (EOFError, OSError):
            self._supervisor = None
            raise SupervisorLostError("the process that supervised it died") from None
        if isinstance(answer, str):
            raise FarmError(answer)
        return answer

    def close(self) -> None:
        if child_is_alive(self._pid):
            os.kill(self._pid, signal.SIGKILL)
            os.waitpid(self._pid, 0)
        self._requests.close()
        self._inbox.close()

    def _start(self) -> int:
        worker_pid = os.getpid()
        return os.fork() or exit_after(partial(_breed, self._inbox, worker_pid))

    def _new_supervisor(self) -> Connection:
        ours, theirs = socket.socketpair()
        # The writing end stays open for as long as this process lives.
        lifeline, _ = os.pipe()
        with theirs, open(lifeline, "rb"):
            socket.send_fds(self._requests, [b"."], [theirs.fileno(), lifeline])
        return Connection(ours.detach())


def _breed(inbox: socket.socket, worker_pid: int) -> None:
    die_with_parent(worker_pid)
    # What stops the worker gently must let the tasks in hand finish.
    os.setpgid(0, 0)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    # Or else a collection could finalise objects whose files we close.
    gc.freeze()
    close_files(but=[inbox.fileno()])
    warm_up()
    gc.freeze()
    # So that Linux reaps the supervisors, and whatever a killed one leaves.
    adopt_orphans()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    # Nobody reads it, so a later one may find no room.
    with suppress(BlockingIOError):
        inbox.send(b"ready", socket.MSG_DONTWAIT)
    while descriptors := socket.recv_fds(inbox, 1, 2)[1]:
        if not os.fork():
            exit_after(partial(_supervise, *descriptors))
        for descriptor in descriptors:
            os.close(descriptor)


def _supervise(channel: int, lifeline: int) -> None:
    die_when_closed(lifeline)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    with Connection(channel) as pool_process, suppress(EOFError, ConnectionError):
        while True:
            pool_process.send(_answer(*pool_process.recv()))
            reap()


def _answer(task: Task, slot: Slot) -> TaskResult | str:
    try:
        return run_on_held_cores(task, slot)
    except (FarmError, OSError, ValueError) as error:
        return str(error)
