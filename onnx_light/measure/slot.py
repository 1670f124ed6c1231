"""Where a task runs."""

from collections.abc import Mapping
from dataclasses import dataclass, field

__all__ = ["Slot"]


@dataclass(frozen=True)
class Slot:
    cores: tuple[int, ...]
    isa: str
    # Interpreters by name. The worker knows them; a message never names a program.
    environments: Mapping[str, str] = field(default_factory=dict)
    # Whether to run code that came with a task: a plug-in, or a user's adapter.
    allow_plugins: bool = False
