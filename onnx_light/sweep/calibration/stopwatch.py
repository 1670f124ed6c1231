"""A calibration's time limit."""

import time

from onnx_light.errors import IncompleteError
from onnx_light.sweep.observer import Observer
from onnx_light.sweep.vetting_stage import VETTING

__all__ = ["OUT_OF_TIME", "Stopwatch"]

OUT_OF_TIME = "The time ran out before a verdict, so nothing changes: raise --maximum-duration-ms."


class Stopwatch(Observer):
    """Passes progress on, and ends a run once `seconds` are spent.

    It stands still while a plug-in is vetted: that cannot be cut down to fit, as a search can.
    """

    def __init__(self, observer: Observer, seconds: float) -> None:
        self._observer, self._seconds = observer, seconds
        self._started = time.monotonic()
        self._paused_at: float | None = None
        self._tasks_left = 0
        self.expired = False
        self.measured = 0

    @property
    def spent(self) -> float:
        return (self._paused_at or time.monotonic()) - self._started

    @property
    def left(self) -> float:
        return self._seconds - self.spent

    def begin(self, label: str, total: int) -> None:
        self._tasks_left = total
        self._paused_at = time.monotonic() if label == VETTING else None
        self._observer.begin(label, total)

    def advance(self, *, measured: int = 0, failed: int = 0, skipped: int = 0) -> None:
        self._observer.advance(measured=measured, failed=failed, skipped=skipped)
        self.measured += measured
        self._tasks_left -= measured + skipped
        if self._tasks_left > 0 and self.left < 0:
            self.expired = True
            raise IncompleteError(OUT_OF_TIME)

    def end(self) -> None:
        self._started, self._paused_at = time.monotonic() - self.spent, None
        self._observer.end()
