"""What plug-ins declare, found out by a process that may crash in our place."""

import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import msgspec

from onnx_light.errors import UsageError
from onnx_light.records.plugin import PluginKernel
from onnx_light.runtime.plugins.building import library_for
from onnx_light.runtime.plugins.loading import load_plugins

__all__ = ["inspect_plugins"]

_LOADING_SECONDS = 10.0
_START = """import sys
sys.path[:] = sys.argv.pop(1).split({!r})
from onnx_light.runtime.plugins.inspection import describe
describe(*sys.argv[1:])"""


def inspect_plugins(paths: Sequence[Path]) -> tuple[PluginKernel, ...] | None:
    """None if one crashes or hangs while it loads. Raises if one is refused."""
    for path in paths:
        library_for(path)
    search = os.pathsep.join(map(os.path.abspath, sys.path))
    with tempfile.NamedTemporaryFile() as answer:
        subprocess.run(
            [sys.executable, "-P", "-c", _START.format(os.pathsep), search, answer.name, *paths],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        content = answer.read()
    found = msgspec.json.decode(content or b"null", type=tuple[PluginKernel, ...] | str | None)
    if isinstance(found, str):
        raise UsageError(found)
    return found


def describe(answer: str, *paths: str) -> None:
    """Its own alarm ends it, even if the command that started it has been killed."""
    signal.setitimer(signal.ITIMER_REAL, _LOADING_SECONDS)
    found: object
    try:
        found = [each.declared for each in load_plugins(paths)]
    except UsageError as error:
        found = str(error)
    Path(answer).write_bytes(msgspec.json.encode(found))
    os._exit(0)
