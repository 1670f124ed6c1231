"""Watches the measured phase for whatever makes its times unfit to compare."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from statistics import median, quantiles

from onnx_light.records.noise import (
    BUSY,
    FEW_SAMPLES,
    HIGH_SPREAD,
    NEAR_RESOLUTION,
    PREEMPTED,
    SCALING,
    STOLEN,
    THROTTLED,
)

__all__ = ["NoiseWatch", "sample_warnings"]

# Reading the clock takes some tens of nanoseconds, however fine its ticks are.
_CLOCK_SECONDS = max(time.get_clock_info("perf_counter").resolution, 20e-9)
# A delay shorter than one time slice spoils a sample or two, which the median shrugs off.
_SLICE_SECONDS = 0.004
# /proc/stat counts in hundredths of a second, so a single tick proves nothing.
_TICK_SECONDS = 0.01
_MOST_THREADS_READ = 8


@dataclass(frozen=True)
class _Reading:
    seconds: float
    # Time spent runnable but not running, by thread.
    waited_seconds: dict[str, float]
    stolen_ticks: int
    runnable: int
    throttled_periods: int
    kilohertz: int


class NoiseWatch:
    """Make one just before the measured phase, and ask for its `warnings` just after."""

    def __init__(self, cores: Sequence[int], root: str = "", pid: int | str = "self") -> None:
        """`root` is where /proc and /sys are found. What cannot be read gives no warning."""
        self._cores = tuple(cores)
        self._root = root
        self._threads = f"/proc/{pid}/task"
        self._cpufreq = f"/sys/devices/system/cpu/cpu{min(cores, default=0)}/cpufreq"
        self._quota_files = _quota_files(root)
        self._start = self._take_reading()

    def warnings(self, samples: Sequence[float]) -> list[str]:
        return [*sample_warnings(samples), *self._machine_warnings]

    @cached_property
    def _machine_warnings(self) -> list[str]:
        """Read once, so that sets which shared the phase share its warnings."""
        start, end = self._start, self._take_reading()
        elapsed = end.seconds - start.seconds
        waits = (end.waited_seconds.get(t, 0) - was for t, was in start.waited_seconds.items())
        preempted = max(waits, default=0) > max(0.1 * elapsed, _SLICE_SECONDS)
        stolen = (end.stolen_ticks - start.stolen_ticks - len(self._cores)) * _TICK_SECONDS
        throttled = end.throttled_periods > start.throttled_periods
        found = {
            # A throttled thread waits too, but not for another process.
            PREEMPTED: preempted and not throttled,
            STOLEN: stolen > 0.05 * elapsed * len(self._cores),
            THROTTLED: throttled,
            BUSY: self._is_busy(min(start.runnable, end.runnable), preempted),
            SCALING: self._is_scaling(start.kilohertz, end.kilohertz),
        }
        return [warning for warning, applies in found.items() if applies]

    def _is_busy(self, runnable: int, preempted: bool) -> bool:
        # Our own collector and workers wake for moments, so the count needs a second witness.
        cpus = os.cpu_count() or 1
        load = self._read("/proc/loadavg").split()
        return runnable > cpus and (preempted or (bool(load) and float(load[0]) > cpus + 1))

    def _is_scaling(self, before: int, after: int) -> bool:
        if not before or not after:
            return False
        if abs(after - before) <= 0.1 * max(before, after):
            top = self._read_number(f"{self._cpufreq}/scaling_max_freq")
            if after >= 0.6 * top:
                return False
        return self._read(f"{self._cpufreq}/scaling_governor").strip() != "performance"

    def _take_reading(self) -> _Reading:
        stat = _table(self._read("/proc/stat"))
        per_core = (stat.get(f"cpu{core}", "").split() for core in self._cores)
        quotas = (_table(self._read(file)) for file in self._quota_files)
        return _Reading(
            waited_seconds=self._waited_seconds(),
            stolen_ticks=sum(int(ticks[7]) for ticks in per_core if len(ticks) > 7),
            runnable=int(stat.get("procs_running", 0)),
            throttled_periods=sum(int(quota.get("nr_throttled", 0)) for quota in quotas),
            kilohertz=self._read_number(f"{self._cpufreq}/scaling_cur_freq"),
            seconds=time.perf_counter(),
        )

    def _waited_seconds(self) -> dict[str, float]:
        try:
            threads = os.listdir(f"{self._root}{self._threads}")[:_MOST_THREADS_READ]
        except OSError:
            return {}
        return {t: self._read_number(f"{self._threads}/{t}/schedstat", 1) / 1e9 for t in threads}

    def _read_number(self, path: str, position: int = 0) -> int:
        words = self._read(path).split()
        return int(words[position]) if len(words) > position and words[position].isdigit() else 0

    def _read(self, path: str) -> str:
        return _read(self._root + path)


@cache
def _quota_files(root: str) -> list[str]:
    """The cpu.stat of this process's cgroup and of its ancestors, for cgroups v1 and v2."""
    files = []
    for line in _read(f"{root}/proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            mount = "/sys/fs/cgroup/cpu" if controllers else "/sys/fs/cgroup"
            parts = group.rstrip("/").split("/")
            files += [f"{mount}{'/'.join(parts[: n + 1])}/cpu.stat" for n in range(len(parts))]
    return [file for file in files if os.path.exists(root + file)]


def _read(path: str) -> str:
    try:
        with open(path, "rb", buffering=0) as file:
            return os.fsdecode(file.readall())
    except OSError:
        return ""


def sample_warnings(samples: Sequence[float]) -> list[str]:
    """What the samples alone give away."""
    if not samples:
        return []
    # Quartiles of an even selection are as good, and sorting millions of samples is slow.
    chosen = samples[:: len(samples) // 500 + 1]
    typical = median(chosen)
    warnings = [FEW_SAMPLES] if len(samples) < 5 else []
    if typical < 10 * _CLOCK_SECONDS:
        warnings.append(NEAR_RESOLUTION)
    elif not warnings:
        lower, _, upper = quantiles(chosen, method="inclusive")
        if upper - lower > max(0.3 * typical, 10 * _CLOCK_SECONDS):
            warnings.append(HIGH_SPREAD)
    return warnings


def _table(text: str) -> dict[str, str]:
    return {name: rest for name, _, rest in (line.partition(" ") for line in text.splitlines())}
