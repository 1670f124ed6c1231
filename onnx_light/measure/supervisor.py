"""Running one task on a slot: the entry point of every worker."""

import socket
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from onnx_light.cases.loading import prepare_case
from onnx_light.machine.locks import hold_cores
from onnx_light.measure.crosscheck import cross_check
from onnx_light.measure.failures import describe_error
from onnx_light.measure.guest_link import Guest
from onnx_light.measure.guests import clear_guests, guest_for, start_seconds
from onnx_light.measure.job import Job
from onnx_light.measure.journal import Entry, Journal
from onnx_light.measure.phases import Phases
from onnx_light.measure.slot import Slot
from onnx_light.measure.watchdog import EXTRA_SECONDS, Ending, reap, supervise
from onnx_light.records.task import Measurement, Runtime, Task, TaskResult, Trial
from onnx_light.runtime.plugins.building import COMPILE_SECONDS, library_for

__all__ = ["Slot", "longest_seconds", "run_on_held_cores", "run_task"]


def longest_seconds(task: Task) -> float:
    """How long `run_task` can take once it holds its cores."""
    timeout, runtimes = task.limits.timeout, {t.cell.runtime: t.runtime for t in task.trials}
    afterwork = max(timeout, EXTRA_SECONDS) * (task.return_model + 2 * task.profile)
    seconds = len(_processes(task)) * (timeout + afterwork)
    if len(runtimes) > 1:
        seconds += _comparing_seconds(task)
    seconds += COMPILE_SECONDS * sum(len(runtime.plugins) for runtime in runtimes.values())
    guests = [runtime for runtime in runtimes.values() if task.needs_guest(runtime)]
    return seconds + sum(start_seconds(runtime, timeout) for runtime in guests)


def run_task(task: Task, slot: Slot) -> TaskResult:
    """One measurement per trial, whatever happens to the case."""
    with hold_cores(slot.cores):
        result = run_on_held_cores(task, slot)
        reap()
        return result


def run_on_held_cores(task: Task, slot: Slot) -> TaskResult:
    """Its last process may still be exiting: `reap` it once the result is on its way."""
    measurements: list[Measurement] = []
    model = None
    guests: dict[str, Guest | None] = {}
    with _folder(task) as folder:
        job = Job(task, slot.serving(task.cpu_id), guests, folder)
        for trials in _processes(task):
            try:
                prepare_case(task.case)
                guests[trials[0].cell.runtime] = guest_for(trials[0].runtime, task, job.slot)
                _compile_plugins(trials[0].runtime, job.slot)
                entry = _measure(job, trials)
            except Exception as error:
                entry = Entry("done", _failed(trials, error))
            measurements += entry.measurements
            model = model or entry.model
        measurements = _compared(job, measurements)
    # A model is saved only once its outputs have stood every check.
    if any(m.cell.runtime == task.lineup[0] and m.status != "completed" for m in measurements):
        model = None
    return TaskResult(task_id=task.id, run_id=task.run_id, measurements=measurements, model=model)


def _compile_plugins(runtime: Runtime, slot: Slot) -> None:
    """Outside the time limit, and only once `guest_for` has seen that this worker allows them."""
    for plugin in runtime.plugins if runtime.is_ours else ():
        library_for(Path(plugin.path or ""), slot.isa)


def _processes(task: Task) -> list[tuple[Trial, ...]]:
    return [task.trials] if task.interleaved else [(trial,) for trial in task.trials]


@contextmanager
def _folder(task: Task) -> Iterator[Path]:
    """Removed by this process, since those that write to it may be killed."""
    if task.profile or any(task.needs_guest(trial.runtime) for trial in task.trials):
        with tempfile.TemporaryDirectory(prefix="onnx-light-", ignore_cleanup_errors=True) as path:
            yield Path(path)
    else:
        yield Path()


def _measure(job: Job, trials: Sequence[Trial]) -> Entry:
    phases = Phases(job, trials)
    first = Entry("materialization", phases.measurements)
    ending = _supervise(job, phases.run, first, job.task.limits.timeout)
    for measurement in ending.entry.measurements:
        measurement.pid = measurement.pid or ending.pid
        measurement.total_seconds = ending.seconds
        if job.guests[measurement.cell.runtime] is None:
            measurement.peak_rss_bytes = measurement.peak_rss_bytes or ending.peak_bytes
    return ending.entry


def _compared(job: Job, measurements: list[Measurement]) -> list[Measurement]:
    """Where runtimes left their outputs for want of expected ones, let each judge the others."""
    if not job.task.compares_runtimes:
        return measurements
    left = [
        each
        for each in sorted(measurements, key=lambda m: job.task.lineup.index(m.cell.runtime))
        if each.status == "completed" and job.outputs_file(each.cell.runtime).exists()
    ]
    if len(left) < 2:
        return measurements
    left[0].status = "pending"
    work, first = partial(cross_check, job, left), Entry("verification", left)
    ending = _supervise(job, work, first, _comparing_seconds(job.task))
    judged = {each.cell: each for each in ending.entry.measurements}
    return [judged.get(each.cell, each) for each in measurements]


def _comparing_seconds(task: Task) -> float:
    return len(task.trials) * task.limits.timeout


def _supervise(job: Job, work: Callable[[Journal], None], first: Entry, seconds: float) -> Ending:
    try:
        return supervise(job, work, first, seconds)
    finally:
        clear_guests(job.guests.values(), job.task.run_id)


def _failed(trials: Sequence[Trial], error: Exception) -> list[Measurement]:
    status, message = describe_error(error, "start-up")
    host = socket.gethostname()
    return [Measurement(cell=t.cell, status=status, error=message, host=host) for t in trials]
