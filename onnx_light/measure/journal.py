"""How a measuring process tells its watchdog how far it got."""

import os
import struct
import tempfile
from typing import Literal, TypeAlias

import msgspec

from onnx_light.records.task import Measurement

__all__ = ["Entry", "Journal", "Phase"]

Phase: TypeAlias = Literal[
    "materialization",
    "setup",
    "warm-up",
    "measurement",
    "verification",
    "profiling",
    "saving",
    "done",
]

_LENGTH = struct.Struct("<Q")


class Entry(msgspec.Struct):
    """The phase that begins now, and all that is known before it."""

    phase: Phase
    measurements: list[Measurement]
    model: bytes | None = None


class Journal:
    """An unnamed file, not a pipe: a write must not wake the watchdog on the measured cores."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self.descriptor = self._file.fileno()

    def close(self) -> None:
        self._file.close()

    def write(self, entry: Entry) -> None:
        body = msgspec.msgpack.encode(entry)
        rest = memoryview(_LENGTH.pack(len(body)) + body)
        while rest:
            rest = rest[os.write(self.descriptor, rest) :]

    def last(self) -> Entry | None:
        """The latest entry that was written whole."""
        size = os.fstat(self.descriptor).st_size
        offset, latest = 0, None
        while offset + _LENGTH.size <= size:
            (length,) = _LENGTH.unpack(os.pread(self.descriptor, _LENGTH.size, offset))
            start, offset = offset + _LENGTH.size, offset + _LENGTH.size + length
            if offset <= size:
                latest = (length, start)
        if latest is None:
            return None
        return msgspec.msgpack.decode(os.pread(self.descriptor, *latest), type=Entry)
