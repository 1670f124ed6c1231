"""Progress on stderr: a bar on a terminal, and an occasional plain line elsewhere."""

import sys
import time
from datetime import timedelta
from typing import TYPE_CHECKING

from onnx_light.cli.console import print_warnings
from onnx_light.sweep.observer import Observer

if TYPE_CHECKING:
    from rich.progress import Progress

__all__ = ["ProgressDisplay"]

# Drawing runs on the cores that are being measured, so it happens rarely and on no thread.
_BAR_SECONDS = 0.25
_LINE_SECONDS = 10.0
_PLAIN_BAR_WIDTH = 20


class ProgressDisplay(Observer):
    def __init__(self) -> None:
        self._bar: Progress | None = None
        self.warnings: list[str] = []

    def begin(self, label: str, total: int) -> None:
        self._label, self._total = label, total
        self._measured = self._failed = self._skipped = 0
        self._started = self._shown = time.monotonic()
        self._bar = _start_bar(label, total) if sys.stderr.isatty() else None
        self._show()

    def advance(self, *, measured: int = 0, failed: int = 0, skipped: int = 0) -> None:
        self._measured += measured
        self._failed += failed
        self._skipped += skipped
        if time.monotonic() - self._shown >= (_BAR_SECONDS if self._bar else _LINE_SECONDS):
            self._show()

    def end(self) -> None:
        self._show()
        if self._bar:
            self._bar.stop()
            self._bar = None

    def warn(self, message: str) -> None:
        self.warnings.append(message)
        print_warnings([message])

    def _show(self) -> None:
        self._shown = time.monotonic()
        done = self._measured + self._skipped
        status = f"{done}/{self._total}, {self._failed} failed, {self._time_left(done)} left"
        if self._bar:
            self._bar.update(self._bar.task_ids[0], completed=done, status=status, refresh=True)
        else:
            filled = "#" * (_PLAIN_BAR_WIDTH * done // max(self._total, done, 1))
            print(f"{self._label} [{filled:-<{_PLAIN_BAR_WIDTH}}] {status}", file=sys.stderr)

    def _time_left(self, done: int) -> str:
        left = max(0, self._total - done)
        if left and not self._measured:
            return "-:--:--"
        pace = (self._shown - self._started) / max(1, self._measured)
        return str(timedelta(seconds=round(left * pace)))


def _start_bar(label: str, total: int) -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress

    bar = Progress(
        "{task.description}",
        BarColumn(),
        "{task.fields[status]}",
        console=Console(stderr=True),
        auto_refresh=False,
        redirect_stdout=False,
    )
    bar.add_task(label, total=total, status="")
    bar.start()
    return bar
