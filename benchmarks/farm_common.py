"""What the scripts about the pool and the farm share."""

import itertools
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from onnx_light.errors import FarmError
from onnx_light.records.task import CaseRef, Cell, Limits, Measurement, Task, Trial
from onnx_light.sweep.dispatch import Dispatcher
from onnx_light.tasks.connect import Client, list_workers

COMMAND = (sys.executable, "-m", "onnx_light")
SMALLEST_CASE = "test_cc_abs"


@contextmanager
def running(*command: object) -> Iterator[subprocess.Popen[bytes]]:
    quiet = subprocess.DEVNULL
    with subprocess.Popen(list(map(str, command)), stdout=quiet, stderr=quiet) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def private_redis() -> Iterator[str]:
    """The URL of a redis-server on loopback. Runs are stored in a temporary folder meanwhile."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_STATE_HOME"] = folder
        options = ("--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", folder)
        with running("redis-server", *options):
            url = f"redis://127.0.0.1:{port}/0"
            wait_for_workers(url, 0)
            yield url


@contextmanager
def workers(url: str, *flags_of_each: Sequence[object]) -> Iterator[None]:
    with ExitStack() as stack:
        for flags in flags_of_each:
            stack.enter_context(running(*COMMAND, "worker", "--broker", url, *flags))
        wait_for_workers(url, len(flags_of_each))
        yield


def wait_for_workers(url: str, count: int) -> None:
    for _ in range(600):
        try:
            if len(list_workers(url)) == count:
                return
        except FarmError:
            pass
        time.sleep(0.1)
    sys.exit(f"The broker and its {count} worker(s) did not come up.")


@dataclass
class Timeline:
    """The completed measurements of a stream of tasks, and when each arrived."""

    slots: int
    measurements: list[Measurement]
    arrivals: list[float]
    deliveries: int

    def __str__(self) -> str:
        return (
            f"{len(self.measurements):,} tasks on {self.slots} slot(s), "
            f"{self.milliseconds_per_task:.1f} ms per task and slot with the case's own work"
        )

    @property
    def milliseconds_per_task(self) -> float:
        """For which a task occupies a slot, all included."""
        return 1000 * self.slots * (self.arrivals[-1] - self.arrivals[0]) / (len(self.arrivals) - 1)

    @property
    def milliseconds_added(self) -> float:
        """Without the case's own four phases. Forking, verifying and exiting count as added."""
        own = statistics.fmean(
            (m.materialization_seconds or 0)
            + (m.setup_seconds or 0)
            + (m.warmup_seconds or 0)
            + sum(m.iteration_seconds)
            for m in self.measurements
        )
        return self.milliseconds_per_task - 1000 * own

    @property
    def longest_stall(self) -> float:
        """The longest time between two results of one slot."""
        by_slot: dict[tuple[int, ...], list[float]] = {}
        for measurement, arrival in zip(self.measurements, self.arrivals, strict=True):
            by_slot.setdefault(tuple(measurement.cores), []).append(arrival)
        ends = [[self.arrivals[0], *times, self.arrivals[-1]] for times in by_slot.values()]
        return max(b - a for times in ends for a, b in itertools.pairwise(times))


def make_task(number: int, cpu_id: str, case: str, repeat: int) -> Task:
    return Task(
        id=f"task-{number}",
        run_id="benchmark",
        case=CaseRef(name=case, source="builtin"),
        trials=(Trial(Cell(case, 0, cpu_id, round=number)),),
        limits=Limits(repeat=repeat, warmup=0, max_repeat_time=30, timeout=60, fit_timeout=False),
    )


def run_tasks(client: Client, count: int, case: str = SMALLEST_CASE, repeat: int = 1) -> Timeline:
    alive = client.workers()
    cpu_id = alive[0].cpu.id
    tasks = (make_task(number, cpu_id, case, repeat) for number in range(count))
    timeline = Timeline(sum(worker.slots for worker in alive), [], [], 0)
    for results in Dispatcher(client, print).run({cpu_id: tasks}):
        completed = [m for r in results for m in r.measurements if m.status == "completed"]
        timeline.measurements += completed
        timeline.arrivals += [time.perf_counter()] * len(completed)
    timeline.deliveries = client.orders_made
    return timeline
