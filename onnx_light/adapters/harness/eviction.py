"""Emptying the CPU's caches between iterations."""

from __future__ import annotations

import os

import numpy as np

__all__ = ["Evictor"]

_LINE_BYTES = 64


class Evictor:
    """`sweeps` says how many bytes to read on each core. The thread ends up on `home`."""

    def __init__(self, sweeps: dict[int, int], home: int) -> None:
        self._sweeps = sorted(sweeps.items(), key=lambda sweep: sweep[0] == home)
        # Written once, so that its pages are distinct; then only read, so that the timed
        # iteration does not pay for writing it back.
        self._buffer = np.ones(max(sweeps.values()), np.uint8)

    def __call__(self) -> None:
        allowed = os.sched_getaffinity(0)
        for core, size in self._sweeps:
            os.sched_setaffinity(0, {core})
            self._buffer[:size:_LINE_BYTES].max()
        os.sched_setaffinity(0, allowed)
