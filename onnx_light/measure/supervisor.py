"""Running one task on a slot: the entry point of every worker."""

import socket
from collections.abc import Sequence

from onnx_light.cases.loading import prepare_case, warm_case_imports
from onnx_light.machine.locks import hold_cores
from onnx_light.measure.other_build import measure_in_other_build
from onnx_light.measure.phases import describe_error
from onnx_light.measure.slot import Slot
from onnx_light.measure.watchdog import SAVING_SECONDS, measure_in_fresh_process
from onnx_light.records.task import ONNXRUNTIME, OTHER_BUILD, Measurement, Task, TaskResult, Trial
from onnx_light.runtime.evaluator import warn_once_if_stale
from onnx_light.runtime.peer import import_onnxruntime
from onnx_light.runtime.registry import kernels, tuning_schemas

__all__ = ["Slot", "longest_seconds", "run_on_held_cores", "run_task", "warm_up"]

# Starting another interpreter, or importing a peer, from a cold disk.
_PEER_START_SECONDS = 60.0


def warm_up() -> None:
    """Do once, in a parent, what each measuring process would otherwise repeat."""
    warm_case_imports()
    warn_once_if_stale()
    tuning_schemas()
    kernels()


def longest_seconds(task: Task) -> float:
    """How long `run_task` can take once it holds its cores."""
    processes = len(_processes(task))
    peers = any(trial.cell.runtime in (ONNXRUNTIME, OTHER_BUILD) for trial in task.trials)
    saving = SAVING_SECONDS if task.return_model else 0
    return processes * task.limits.timeout + saving + (_PEER_START_SECONDS if peers else 0)


def run_task(task: Task, slot: Slot) -> TaskResult:
    """One measurement per trial, whatever happens to the case."""
    with hold_cores(slot.cores):
        return run_on_held_cores(task, slot)


def run_on_held_cores(task: Task, slot: Slot) -> TaskResult:
    measurements: list[Measurement] = []
    model = None
    slot = slot.serving(task.cpu_id)
    for trials in _processes(task):
        try:
            measured, returned = _measure(task, trials, slot)
        except Exception as error:
            measured, returned = _failed(trials, error), None
        measurements += measured
        model = model or returned
    return TaskResult(task_id=task.id, run_id=task.run_id, measurements=measurements, model=model)


def _processes(task: Task) -> list[tuple[Trial, ...]]:
    return [task.trials] if task.interleaved else [(trial,) for trial in task.trials]


def _measure(
    task: Task, trials: Sequence[Trial], slot: Slot
) -> tuple[list[Measurement], bytes | None]:
    runtime = trials[0].cell.runtime
    if runtime == OTHER_BUILD:
        return measure_in_other_build(task, trials, slot), None
    if runtime == ONNXRUNTIME:
        import_onnxruntime()
    prepare_case(task.case)
    return measure_in_fresh_process(task, trials, slot)


def _failed(trials: Sequence[Trial], error: Exception) -> list[Measurement]:
    status, message = describe_error(error)
    host = socket.gethostname()
    return [Measurement(cell=t.cell, status=status, error=message, host=host) for t in trials]
