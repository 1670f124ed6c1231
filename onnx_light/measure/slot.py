"""Where a task runs."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from onnx_light.machine.topology import split_into_slots
from onnx_light.records.cpu import CpuDescriptor

__all__ = ["Slot"]


@dataclass(frozen=True)
class Slot:
    cores: tuple[int, ...]
    isa: str
    # Interpreters by name. The worker knows them; a message never names a program.
    environments: Mapping[str, str] = field(default_factory=dict)
    # Whether to run code that came with a task: a plug-in, or a user's adapter.
    allow_plugins: bool = False
    # Further descriptors, by id, that it serves with some of its cores while holding them all.
    narrower: Mapping[str, CpuDescriptor] = field(default_factory=dict)
    # How many slots share the memory.
    sharers: int = 1

    def serving(self, cpu_id: str) -> "Slot":
        if (cpu := self.narrower.get(cpu_id)) is None:
            return self
        return replace(self, cores=split_into_slots(self.cores, cpu.threads)[0], isa=cpu.isa)
