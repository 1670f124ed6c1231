"""Measuring with our own package as installed in another environment.

That environment's interpreter stays alive as a guest and forks a fresh process per trial, just as
we do, so that neither side pays for imports. The two speak JSON, a line a message.
"""

import os
import subprocess
from collections.abc import Sequence
from functools import cache

import msgspec

from onnx_light.errors import UsageError
from onnx_light.measure.slot import Slot
from onnx_light.records.task import NATIVE, PROTOCOL_VERSION, Measurement, Task, Trial

__all__ = ["Greeting", "Request", "describe_other_build", "measure_in_other_build"]

# -I keeps the current folder and PYTHONPATH from handing the guest this build instead of its own.
_GUEST_ARGUMENTS = ("-I", "-m", "onnx_light.measure.guest")
_START_SECONDS = 60


class Greeting(msgspec.Struct):
    protocol: int
    versions: dict[str, str]


class Request(msgspec.Struct):
    task: Task
    cores: tuple[int, ...]
    isa: str


def describe_other_build(python: str) -> dict[str, str]:
    """The other build's versions, or the reason why it cannot measure."""
    fix = "Give --against onnxruntime, or the Python of an environment with onnx-light-farm."
    try:
        guest = subprocess.run(
            [python, *_GUEST_ARGUMENTS], input=b"", capture_output=True, timeout=_START_SECONDS
        )
        greeting = msgspec.json.decode(guest.stdout, type=Greeting)
    except OSError as error:
        raise UsageError(f"Cannot start {python}: {error.strerror}. {fix}") from None
    except subprocess.TimeoutExpired:
        raise UsageError(f"{python} did not answer in {_START_SECONDS} s. {fix}") from None
    except msgspec.DecodeError:
        said = guest.stderr.decode(errors="replace").strip().splitlines() or ["no answer"]
        raise UsageError(f"{python} cannot measure ({said[-1]}). {fix}") from None
    if greeting.protocol != PROTOCOL_VERSION:
        raise UsageError(
            f"{python} speaks protocol {greeting.protocol} and this build {PROTOCOL_VERSION}. "
            "Run each on its own with --rounds and use `onnx-light compare`."
        )
    return greeting.versions


def measure_in_other_build(task: Task, trials: Sequence[Trial], slot: Slot) -> list[Measurement]:
    if (python := slot.environments.get(trials[0].runtime.environment or "")) is None:
        raise UsageError("This worker has no other build. Run --against PYTHON without --broker.")
    replace = msgspec.structs.replace
    as_native = tuple(replace(t, cell=replace(t.cell, runtime=NATIVE)) for t in trials)
    request = Request(replace(task, trials=as_native, return_model=False), slot.cores, slot.isa)
    guest = _guest(python, os.getpid())
    assert guest.stdin and guest.stdout
    try:
        guest.stdin.write(msgspec.json.encode(request) + b"\n")
        guest.stdin.flush()
        measurements = msgspec.json.decode(guest.stdout.readline(), type=list[Measurement])
    except (OSError, msgspec.DecodeError):
        guest.kill()
        guest.wait()
        _guest.cache_clear()
        raise RuntimeError(f"{python} stopped answering.") from None
    return [replace(m, cell=trial.cell) for m, trial in zip(measurements, trials, strict=True)]


@cache
def _guest(python: str, owner_pid: int) -> subprocess.Popen[bytes]:
    """One guest per pool process; `owner_pid` keeps a fork from using its parent's."""
    guest = subprocess.Popen(
        [python, *_GUEST_ARGUMENTS], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    assert guest.stdout
    guest.stdout.readline()
    return guest
