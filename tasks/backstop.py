"""The clock of Celery's hard limit, which a pool process can stop while it waits."""

import math
import mmap
import time

__all__ = ["BackstopClocks"]


class BackstopClocks:
    """One per slot, in memory that the worker shares with the pool processes it forks.

    Waiting for cores, files or the node cache takes as long as it takes: only the time for which
    a task has held its cores counts against it.
    """

    def __init__(self, slots: int) -> None:
        self._started = memoryview(mmap.mmap(-1, 8 * slots)).cast("d")

    def start(self, process_index: int) -> None:
        self._started[process_index % len(self._started)] = time.monotonic()

    def stop(self, process_index: int) -> None:
        self._started[process_index % len(self._started)] = math.inf

    def elapsed(self, process_index: int) -> float:
        return max(0.0, time.monotonic() - self._started[process_index % len(self._started)])
