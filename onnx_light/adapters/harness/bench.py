"""A model on one runtime, with the inputs on which it is timed."""

from __future__ import annotations

import copy
import ctypes
import inspect
import os
import resource
import time
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import numpy as np

from .eviction import Evictor

__all__ = ["Bench", "PythonCalls", "takes_plugins"]

_current_core = ctypes.CDLL(None).sched_getcpu
_signature = cache(inspect.signature)


def takes_plugins(adapter: Any) -> bool:
    return "plugins" in _signature(adapter.open).parameters


class PythonCalls:
    """Times `run(feeds)` as a user's script calls it."""

    def __init__(self, run: Callable[[Any], Any], data_sets: list[dict[str, Any]]) -> None:
        self._run = run
        self._data_sets = data_sets
        self._outputs: list[Any] = []

    def time(self, max_iterations: int, max_seconds: float) -> list[float]:
        run, outputs, clock = self._run, self._outputs, time.perf_counter
        samples: list[float] = []
        spent = 0.0
        while not samples or (len(samples) < max_iterations and spent < max_seconds):
            start = clock()
            # Giving the previous outputs back is part of what a call costs.
            outputs.clear()
            for feeds in self._data_sets:
                outputs.append(run(feeds))
            samples.append(clock() - start)
            spent += samples[-1]
        return samples

    def outputs(self) -> list[list[Any]]:
        """A runtime may use its buffers again, so only the last call's outputs can be trusted."""
        last = _kept(self._outputs[-1])
        return [*(_kept(self._run(feeds)) for feeds in self._data_sets[:-1]), last]


class Bench:
    """Its methods take and give plain values, so that another process can call them."""

    def __init__(
        self,
        adapter: Any,
        model: Any,
        threads: int,
        options: dict[str, Any],
        extras: dict[str, Any],
    ) -> None:
        """The adapter gets those of `extras` that it names as parameters."""
        if extras.get("plugins") and not takes_plugins(adapter):
            raise NotImplementedError("This runtime takes no plug-ins.")
        named = _signature(adapter.open).parameters
        extras = {name: value for name, value in extras.items() if name in named}
        self._home = _current_core()
        start = time.perf_counter()
        self._session = adapter.open(model, threads, options, **extras)
        self._setup_seconds = time.perf_counter() - start
        self._evict: Evictor | None = None
        self._peak_before_evicting = 0

    def bind(self, data_sets: list[dict[str, Any]], through_python: bool) -> float:
        """Take the inputs, and say how long all of the set-up took."""
        self._data_sets = data_sets
        start = time.perf_counter()
        if through_python:
            self._loop = PythonCalls(self._session.run, data_sets)
        else:
            self._loop = self._session.bind(data_sets)
        return self._setup_seconds + time.perf_counter() - start

    def keep_cold(self, sweeps: dict[int, int]) -> None:
        self._peak_before_evicting = self.peak_bytes()
        self._evict = Evictor(sweeps, self._home)

    def time(self, max_iterations: int, max_seconds: float) -> list[float]:
        """Run at least once; each sample covers all data sets."""
        self._go_home()
        if self._evict is None:
            return self._loop.time(max_iterations, max_seconds)
        samples: list[float] = []
        end = time.perf_counter() + max_seconds
        while not samples or (len(samples) < max_iterations and time.perf_counter() < end):
            self._evict()
            samples += self._loop.time(1, 0.0)
        return samples

    def time_with_lead_in(
        self, max_iterations: int, max_seconds: float
    ) -> tuple[float, list[float]]:
        """One more iteration comes first, with nothing between it and the others."""
        (lead_in,) = self.time(1, 0.0)
        return lead_in, self._loop.time(max_iterations, max_seconds)

    def _go_home(self) -> None:
        """A runtime places its helper threads around the core that it was opened on. Waking up
        on one of theirs would slow both for longer than a short measurement lasts.
        """
        if _current_core() != self._home and self._home in (allowed := os.sched_getaffinity(0)):
            os.sched_setaffinity(0, {self._home})
            os.sched_setaffinity(0, allowed)

    def outputs(self) -> list[list[Any]]:
        """What the last iteration gave, per data set."""
        return self._loop.outputs()

    def run(self, feeds: dict[str, Any]) -> list[Any]:
        return _kept(self._session.run(feeds))

    def peak_bytes(self) -> int:
        usage = resource.getrusage(resource.RUSAGE_SELF)
        return self._peak_before_evicting or usage.ru_maxrss * 1024

    def ask(self, question: str) -> Any:
        """Call a method that only some sessions have."""
        return getattr(self._session, question, lambda: None)()

    def plugin_nodes(self, has_run: bool) -> int | None:
        count = getattr(self._session, "plugin_nodes", None)
        return count(self._data_sets, has_run) if count else None

    def profile(self, iterations: int, folder: str) -> list[list[dict[str, Any]]] | None:
        """The steps of each data set; None if the runtime has no profiler."""
        if not hasattr(self._session, "profile"):
            return None
        return [self._session.profile(feeds, iterations, folder) for feeds in self._data_sets]


def _kept(outputs: Any) -> list[Any]:
    if not isinstance(outputs, (list, tuple)):
        raise TypeError(
            f"run() gave a {type(outputs).__name__}. Return a list of the outputs, in order."
        )
    return [_own_copy(value) for value in outputs]


def _own_copy(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return [_own_copy(each) for each in value]
    if value is None or isinstance(value, Mapping):
        return copy.deepcopy(value)
    return np.array(value)
