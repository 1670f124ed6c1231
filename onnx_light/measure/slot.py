"""Where a task runs."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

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

    def serving(self, cpu_id: str) -> "Slot":
        cpu = self.narrower.get(cpu_id)
        return replace(self, cores=self.cores[: cpu.threads], isa=cpu.isa) if cpu else self
