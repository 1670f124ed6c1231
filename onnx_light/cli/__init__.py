"""The command line. One file per command; each imports its heavy parts when it is called."""

import sys

from onnx_light.cli.process import prepare_process
from onnx_light.errors import ExitCode, FarmError

__all__ = ["main"]


def main() -> None:
    prepare_process()

    from onnx_light.cli.app import command_line
    from onnx_light.cli.console import print_error

    try:
        command_line()(prog_name="onnx-light")
    except FarmError as error:
        print_error(str(error))
        sys.exit(error.exit_code)
    except KeyboardInterrupt:
        sys.exit(ExitCode.INTERRUPTED)
