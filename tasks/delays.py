"""How often workers and runs give a sign of life, and how long silence is tolerated."""

import math
import os
from dataclasses import dataclass

from onnx_light.errors import UsageError

__all__ = ["HEARTBEAT_VARIABLE", "WAIT_VARIABLE", "Delays"]

HEARTBEAT_VARIABLE = "ONNX_LIGHT_HEARTBEAT"
WAIT_VARIABLE = "ONNX_LIGHT_WAIT"


@dataclass(frozen=True)
class Delays:
    """In seconds."""

    heartbeat: float = 2.0
    # How long a run waits for a broker or for workers that went away.
    wait: float = 30.0

    @classmethod
    def from_environment(cls) -> "Delays":
        return cls(
            heartbeat=_read_seconds(HEARTBEAT_VARIABLE, cls.heartbeat),
            wait=_read_seconds(WAIT_VARIABLE, cls.wait),
        )

    @property
    def check(self) -> float:
        """Between two looks of a run at its queues and workers."""
        return self.heartbeat / 2

    @property
    def worker_life(self) -> float:
        """A worker that is silent for this long is gone."""
        return 5 * self.heartbeat

    @property
    def lease(self) -> float:
        """A run that is silent for this long is gone, and so are its keys."""
        return 10 * self.heartbeat


def _read_seconds(variable: str, default: float) -> float:
    text = os.environ.get(variable, "").strip()
    try:
        seconds = float(text or default)
    except ValueError:
        seconds = math.nan
    if not 0.05 <= seconds <= 86_400:
        raise UsageError(
            f"{variable} is {text!r}. Set it to a number of seconds from 0.05 to 86400, "
            f"or unset it to get {default:g}."
        )
    return seconds
