"""The command line. One file per command; each imports its heavy parts when it is called."""

import os
import signal
import sys

from onnx_light.errors import ExitCode, FarmError

__all__ = ["main"]


def main() -> None:
    # Before numpy loads: OpenBLAS's idle threads would take time from the pinned cores.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    # SIGINT too: a script's background jobs inherit it as ignored.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)

    from onnx_light.cli.app import app
    from onnx_light.cli.console import print_error

    try:
        app(prog_name="onnx-light")
    except FarmError as error:
        print_error(str(error))
        sys.exit(error.exit_code)
    except KeyboardInterrupt:
        sys.exit(ExitCode.INTERRUPTED)
