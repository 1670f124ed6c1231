"""Setting up the command's process, so that what happens to its terminal loses no report."""

import io
import os
import signal
import sys
import warnings
from typing import Any, NoReturn

from onnx_light.cli.console import print_warnings

__all__ = ["outlive_hangup", "prepare_process"]


class _Lossy(io.FileIO):
    """Progress and warnings that cannot be shown are no reason to stop measuring."""

    def write(self, data: Any) -> int:
        try:
            return super().write(data) or len(data)
        except OSError:
            return len(data)


def prepare_process() -> None:
    # Before numpy loads: OpenBLAS's idle threads would take time from the pinned cores.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # A closed standard stream's number would go to the next file opened, such as a run's store.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    sys.stdout = sys.stdout or io.TextIOWrapper(io.FileIO(1, "w", closefd=False))
    sys.stderr = io.TextIOWrapper(
        _Lossy(2, "w", closefd=False), sys.stdout.encoding, "backslashreplace", write_through=True
    )
    warnings.showwarning = lambda message, *_, **__: print_warnings([str(message)])
    # SIGINT too: a script's background jobs inherit it as ignored.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, _interrupt_once)


def outlive_hangup() -> None:
    signal.signal(signal.SIGHUP, signal.SIG_IGN)


def _interrupt_once(number: int, frame: object) -> NoReturn:
    """A dropped connection sends two: the shell's and the terminal's."""
    outlive_hangup()
    raise KeyboardInterrupt
