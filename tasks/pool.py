"""Celery's prefork pool, changed to replace a process in milliseconds and not in 600.

This leans on internals of Celery and billiard, whose versions are bounded for that reason.
"""

import gc
import os
from typing import Any

import billiard.pool
from celery.concurrency import asynpool, prefork

from onnx_light.measure.lifetime import die_with_parent

__all__ = ["TaskPool"]

# A retiring process waits until its last result was read, and by default looks every 100 ms.
# A worker that is shutting down never says so, and rows go another way, so the wait is short.
billiard.pool.GUARANTEE_MESSAGE_CONSUMPTION_RETRY_INTERVAL = 0.001
billiard.pool.GUARANTEE_MESSAGE_CONSUMPTION_RETRY_LIMIT = 2_000


class _PoolProcess(asynpool.Worker):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._parent_pid = os.getpid()

    def after_fork(self) -> None:
        # Ctrl-C and SIGTERM often go to the worker's whole group, and must not hit a task in hand.
        os.setpgid(0, 0)
        die_with_parent(self._parent_pid)
        super().after_fork()

    def _ensure_messages_consumed(self, completed: int) -> bool:
        is_retiring = self.maxtasks and completed >= self.maxtasks
        return not is_retiring or super()._ensure_messages_consumed(completed)

    def _do_exit(self, pid: int, exitcode: int | None, exc: BaseException | None = None) -> None:
        # billiard would report its death and then sleep until the parent kills it.
        os._exit(int(exc is not None) if exitcode is None else exitcode)


class _Pool(asynpool.AsynPool):
    Worker = _PoolProcess

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        app, _ = kwargs["initargs"]
        self._clocks = app.backstop_clocks
        # Celery collects before each fork. Frozen objects are spared that walk, and the children
        # are spared copying the pages that it would touch.
        gc.freeze()
        super().__init__(*args, **kwargs)

    def register_with_event_loop(self, hub: Any) -> None:
        self._loop = hub
        super().register_with_event_loop(hub)

    def _event_process_exit(self, hub: Any, proc: Any) -> None:
        # The sentinel closes a moment before the process can be reaped. Celery would find it
        # alive, and leave the slot empty until its next round, up to five seconds later.
        # The event may also be a stale one, for a descriptor that a new process has taken over.
        if proc._popen.wait(timeout=0.001) is not None:
            super()._event_process_exit(hub, proc)

    def process_flush_queues(self, proc: Any) -> None:
        # Celery would wait 10 ms, twice, for more from a process that is dead.
        reader = proc.outq._reader
        if not reader.closed and reader.poll(0):
            super().process_flush_queues(proc)

    def _on_hard_timeout(self, job: int) -> None:
        running = self._cache.get(job)
        for process in self._pool if running is not None else ():
            left = running._timeout - self._clocks.elapsed(process.index)
            if process.pid == running._worker_pid and left > 0:
                self._tref_for_id[job] = self._loop.call_later(left, self._on_hard_timeout, job)
                return
        super()._on_hard_timeout(job)


class TaskPool(prefork.TaskPool):
    Pool = _Pool
