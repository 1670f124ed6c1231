"""What a pool process does with a task."""

import logging
from collections.abc import Sequence
from contextlib import suppress

import msgspec

from onnx_light.cases.loading import prepare_case
from onnx_light.errors import FarmError
from onnx_light.machine.locks import hold_cores
from onnx_light.measure.supervisor import Slot, run_on_held_cores
from onnx_light.records.cpu import WorkerInfo
from onnx_light.records.task import PROTOCOL_VERSION, Task, TaskResult
from onnx_light.tasks.backstop import BackstopClocks
from onnx_light.tasks.client import BrokerAwayError
from onnx_light.tasks.messages import Failed, Finished, Started
from onnx_light.tasks.uplink import Uplink

__all__ = ["Executor"]

_log = logging.getLogger(__name__)
_task_decoder = msgspec.json.Decoder(Task)


class Executor:
    def __init__(self, worker: WorkerInfo, slots: Sequence[Slot], uplink: Uplink) -> None:
        self.clocks = BackstopClocks(len(slots))
        self._worker = worker
        self._slots = slots
        self._uplink = uplink

    def execute(self, ticket: str, task_json: str, process_index: int) -> str:
        """Run the task and reply to its run. Returns the outcome in a word, for monitors."""
        self.clocks.stop(process_index)
        if not self._uplink.reply(Started(ticket, self._worker.name)):
            return "dropped"
        try:
            result = self._measure(ticket, self._read(task_json), process_index)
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
        return task

    def _measure(self, ticket: str, task: Task, process_index: int) -> TaskResult:
        task = msgspec.structs.replace(task, case=self._uplink.localize(ticket, task.case))
        # `celery control pool_grow` adds processes but no cores; the core locks keep them apart.
        slot = self._slots[process_index % len(self._slots)]
        with hold_cores(slot.cores):
            with suppress(Exception):  # It fails again below, and then becomes the row's error.
                prepare_case(task.case)
            self.clocks.start(process_index)
            try:
                return run_on_held_cores(task, slot)
            finally:
                self.clocks.stop(process_index)
