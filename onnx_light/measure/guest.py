"""The far end of `--against PYTHON`: measures for a host process that holds the cores."""

import gc
import os
import sys

import msgspec

from onnx_light.measure.host import package_versions
from onnx_light.measure.lifetime import die_with_parent
from onnx_light.measure.other_build import Greeting, Request
from onnx_light.measure.slot import Slot
from onnx_light.measure.supervisor import run_on_held_cores, warm_up
from onnx_light.records.task import PROTOCOL_VERSION
from onnx_light.runtime.build import require_fresh_build

__all__: list[str] = []


def _send(message: object) -> None:
    sys.stdout.buffer.write(msgspec.json.encode(message) + b"\n")
    sys.stdout.buffer.flush()


def _serve() -> None:
    die_with_parent(os.getppid())
    require_fresh_build()
    warm_up()
    gc.freeze()
    _send(Greeting(PROTOCOL_VERSION, package_versions()))
    for line in sys.stdin.buffer:
        request = msgspec.json.decode(line, type=Request)
        _send(run_on_held_cores(request.task, Slot(request.cores, request.isa)).measurements)


if __name__ == "__main__":
    _serve()
