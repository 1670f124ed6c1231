"""A supervisor for each pool process, forked from an image that never loaded Celery.

A fork costs by the parent's memory, and by the pages that either side writes to afterwards. A pool
process has more of both than measuring needs, so it leaves the forking to its supervisor.
"""

import fcntl
import gc
import os
import signal
import socket
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection

from onnx_light.errors import FarmError
from onnx_light.measure.lifetime import adopt_orphans, die_when_closed, die_with_parent, exit_after
from onnx_light.measure.rehearsal import warm_up
from onnx_light.measure.slot import Slot
from onnx_light.measure.supervisor import run_on_held_cores
from onnx_light.measure.watchdog import reap
from onnx_light.records.task import Task, TaskResult

__all__ = ["Nursery", "SupervisorLostError"]


class SupervisorLostError(Exception):
    """As with the death of a pool process, the task may be to blame or not."""


class Nursery:
    """Made in a worker's main process, which shares its fate, and used from its pool processes."""

    def __init__(self) -> None:
        self._requests, requests = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._lifeline, held = os.pipe()
        self._supervisor: Connection | None = None
        parent = os.getpid()
        self._pid = os.fork()
        if not self._pid:
            exit_after(partial(_breed, requests, parent))
        requests.close()
        os.close(held)

    def wait_until_ready(self) -> None:
        """It warms up while the caller does other things."""
        if not self._requests.recv(1, socket.MSG_PEEK):
            raise FarmError("The worker could not prepare to measure. The reason stands above.")
        die_when_closed(self._lifeline)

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
        # Or else its death would be ours.
        fcntl.fcntl(self._lifeline, fcntl.F_SETFL, 0)
        os.close(self._lifeline)
        self._requests.close()
        os.kill(self._pid, signal.SIGKILL)
        os.waitpid(self._pid, 0)

    def _new_supervisor(self) -> Connection:
        ours, theirs = socket.socketpair()
        # The writing end stays open for as long as this process lives.
        lifeline, _ = os.pipe()
        with theirs, open(lifeline, "rb"):
            socket.send_fds(self._requests, [b"."], [theirs.fileno(), lifeline])
        return Connection(ours.detach())


def _breed(requests: socket.socket, worker_pid: int) -> None:
    die_with_parent(worker_pid)
    os.dup2(2, 1)
    # What stops the worker gently must let the tasks in hand finish.
    os.setpgid(0, 0)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    warm_up()
    gc.freeze()
    # So that Linux reaps the supervisors, and whatever a killed one leaves.
    adopt_orphans()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    requests.send(b".")
    nursery_pid = os.getpid()
    while descriptors := socket.recv_fds(requests, 1, 2)[1]:
        if not os.fork():
            exit_after(partial(_supervise, nursery_pid, *descriptors))
        for descriptor in descriptors:
            os.close(descriptor)


def _supervise(nursery_pid: int, channel: int, lifeline: int) -> None:
    die_with_parent(nursery_pid)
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
