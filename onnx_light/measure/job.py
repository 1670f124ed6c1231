"""What the processes of one task have in common."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from onnx_light.measure.engine import Engine
from onnx_light.measure.guest_link import Guest
from onnx_light.measure.slot import Slot
from onnx_light.records.task import Parameters, Runtime, Task

__all__ = ["Job"]


@dataclass(frozen=True)
class Job:
    task: Task
    slot: Slot
    # By label.
    guests: Mapping[str, Guest | None]
    # Private, and removed with the task.
    folder: Path

    def engine(self, runtime: Runtime, parameters: Parameters) -> Engine:
        guest = self.guests[runtime.label]
        return Engine.for_task(self.task, runtime, parameters, self.slot, guest, self.folder)

    def outputs_file(self, label: str) -> Path:
        """Where a runtime leaves its outputs for the others to be compared with."""
        return self.folder / f"outputs-{self.task.lineup.index(label)}"
