"""What a pool process does with a task."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

import msgspec

from onnx_light.adapters import BUILT_IN
from onnx_light.cases.loading import prepare_case
from onnx_light.errors import FarmError
from onnx_light.machine.locks import hold_cores
from onnx_light.measure.nursery import Nursery
from onnx_light.measure.slot import Slot
from onnx_light.records.cpu import PLUGINS, WorkerInfo
from onnx_light.records.task import PROTOCOL_VERSION, Task, TaskResult
from onnx_light.tasks.backstop import BackstopClocks
from onnx_light.tasks.client import BrokerAwayError
from onnx_light.tasks.messages import Failed, Finished, Started
from onnx_light.tasks.uplink import Uplink

__all__ = ["Executor"]

_log = logging.getLogger(__name__)
_task_decoder = msgspec.json.Decoder(Task)
# In our words, in C++'s and in those of onnxruntime and OpenVINO.
_OUT_OF_MEMORY = re.compile("out of memory|bad_alloc|(failed to|cannot) allocate", re.IGNORECASE)
# Among onnxruntime's session keys are some that make it read or write a file.
_PATH = re.compile("/|(file|path|folder|dir)[a-z_]*=", re.IGNORECASE)


class Executor:
    def __init__(
        self, worker: WorkerInfo, slots: Sequence[Slot], uplink: Uplink, nursery: Nursery
    ) -> None:
        self.clocks = BackstopClocks(len(slots))
        self._worker = worker
        self._slots = slots
        self._uplink = uplink
        self._nursery = nursery

    def execute(self, ticket: str, task_json: str, process_index: int) -> str:
        """Run the task and reply to its run. Returns the outcome in a word, for monitors."""
        self.clocks.stop(process_index)
        if not self._uplink.reply(Started(ticket, self._worker.name)):
            return "dropped"
        try:
            task = self._uplink.localize(ticket, self._read(task_json))
            result = self._measure(task, process_index)
        except BrokerAwayError:
            return "dropped"
        except (FarmError, OSError, ValueError) as error:
            _log.warning("Cannot run task %s: %s", ticket, error)
            self._uplink.reply(Failed(ticket, f"{self._worker.host} cannot run it: {error}"))
            return "failed"
        self._uplink.reply(Finished(ticket, result))
        return ",".join(sorted({measurement.status for measurement in result.measurements}))

    def _read(self, task_json: str) -> Task:
        task = _task_decoder.decode(task_json)
        if task.protocol != PROTOCOL_VERSION:
            raise FarmError(f"the task has protocol {task.protocol}, not {PROTOCOL_VERSION}")
        served = {self._worker.cpu.id, *self._slots[0].narrower}
        if task.cpu_id not in served or any(t.cell.cpu_id != task.cpu_id for t in task.trials):
            raise FarmError(f"the task is for another descriptor than {self._worker.cpu.id}")
        if any(t.runtime.source is None and t.runtime.name not in BUILT_IN for t in task.trials):
            raise FarmError("the task names a runtime that this build does not have")
        # Before any of it is fetched.
        if not self._slots[0].allow_plugins and (reach := next(_reaches(task), None)):
            raise FarmError(f"{reach}, and the worker was started without {PLUGINS}")
        return task

    def _measure(self, task: Task, process_index: int) -> TaskResult:
        # `celery control pool_grow` adds processes but no cores; the core locks keep them apart.
        slot = self._slots[process_index % len(self._slots)]
        result = self._run(task, replace(slot, sharers=len(self._slots)), slot.cores, process_index)
        errors = [each.error or "" for each in result.measurements if each.status == "error"]
        if len(self._slots) > 1 and any(map(_OUT_OF_MEMORY.search, errors)):
            # Its share was too small. While it holds every slot, the memory is all its own.
            all_cores = [core for each in self._slots for core in each.cores]
            return self._run(task, slot, all_cores, process_index)
        return result

    def _run(self, task: Task, slot: Slot, cores: Iterable[int], process_index: int) -> TaskResult:
        with hold_cores(cores):
            with suppress(Exception):  # It fails again below, and then becomes the row's error.
                prepare_case(task.case)
            self.clocks.start(process_index)
            try:
                return self._nursery.run(task, slot)
            finally:
                self.clocks.stop(process_index)


def _reaches(task: Task) -> Iterator[str]:
    """The ways in which the task could touch more of this machine than its own model."""
    for trial in task.trials:
        if trial.runtime.brings_code:
            yield "the task brings code"
        for name, value in (trial.runtime.options | trial.parameters | task.baseline).items():
            if isinstance(value, str) and _PATH.search(f"{name}={value}"):
                yield f"the option {name} names a file"
