"""Setting a case up on the runtime that a trial names."""

from dataclasses import dataclass

from onnx_light.cases.case import Case
from onnx_light.measure.slot import Slot
from onnx_light.measure.timing import PythonCalls, Subject
from onnx_light.records.task import NATIVE, ONNXRUNTIME, KernelValues, Task, Trial
from onnx_light.runtime.evaluator import Evaluator
from onnx_light.runtime.peer import OnnxruntimeSession
from onnx_light.runtime.plan import Plan

__all__ = ["Contender", "set_up"]


@dataclass(frozen=True)
class Contender:
    # Gives the row's samples and the outputs that are verified.
    subject: Subject
    plan: Plan | None = None
    # The same plan through `Evaluator.run`, when a peer is to be compared with it.
    call: Subject | None = None

    def parallel_tasks(self) -> int:
        return self.plan.counters().tasks if self.plan else 0


def set_up(case: Case, task: Task, trial: Trial, slot: Slot) -> Contender:
    feeds = [data_set.inputs for data_set in case.data_sets]
    threads = len(slot.cores)
    if trial.cell.runtime == ONNXRUNTIME:
        return Contender(PythonCalls(OnnxruntimeSession(case.model, threads).run, feeds))
    if trial.cell.runtime != NATIVE:
        raise ValueError(f"This worker has no runtime named {trial.cell.runtime!r}.")
    # The trial's values lie over this process's own copy of the tuning cache, and die with it.
    tuning: dict[tuple[str, str], KernelValues] = {}
    if task.tuned:
        tuning[task.tuned.kernel, task.tuned.element_type] = {
            n: int(v) for n, v in trial.parameters.items()
        }
    evaluator = Evaluator(case.model, threads, isa=slot.isa, tuning=tuning)
    call = PythonCalls(evaluator.run, feeds) if task.time_python_call else None
    return Contender(evaluator.plan.bind(feeds), evaluator.plan, call)
