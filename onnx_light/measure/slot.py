"""Where a task runs."""

from dataclasses import dataclass

__all__ = ["Slot"]


@dataclass(frozen=True)
class Slot:
    cores: tuple[int, ...]
    isa: str
    # The interpreter of the other build. The worker knows it; a message never names a program.
    peer_python: str | None = None
