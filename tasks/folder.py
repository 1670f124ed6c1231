"""The embedded pool's broker: queues in a private folder."""

import os
import select
import time
from contextlib import suppress
from pathlib import Path

import msgspec

from onnx_light.files import replacing
from onnx_light.tasks.messages import Presence

__all__ = ["FolderQueue", "PoolFolder"]


class FolderQueue:
    """A file per message. Renaming makes it appear whole, and a FIFO wakes the one reader."""

    def __init__(self, path: Path) -> None:
        self._path = str(path)
        path.mkdir(exist_ok=True)
        bell = path.with_suffix(".bell")
        with suppress(FileExistsError):
            os.mkfifo(bell)
        # Open at both ends: opening never blocks, and the reader never sees end of file.
        self._bell = os.open(bell, os.O_RDWR | os.O_NONBLOCK)

    def fileno(self) -> int:
        """Readable once a message was put."""
        return self._bell

    def put(self, label: str, data: bytes, *, first: bool = False, ring: bool = True) -> None:
        name = f"{int(not first)}{time.monotonic_ns():020d}_{label}"
        # Plain strings here and in `take`: pathlib's objects cost a task a millisecond.
        with open(draft := f"{self._path}/.{name}", "wb") as file:
            file.write(data)
        os.rename(draft, f"{self._path}/{name}")
        if ring:
            self.ring()

    def ring(self) -> None:
        with suppress(BlockingIOError):  # A full FIFO wakes the reader just as well.
            os.write(self._bell, b".")

    def wait(self, timeout: float) -> None:
        """Sleep until the bell has rung, and silence it."""
        poller = select.poll()
        poller.register(self._bell, select.POLLIN)
        if poller.poll(timeout * 1000):
            with suppress(BlockingIOError):
                os.read(self._bell, 1 << 16)

    def labels(self) -> list[str]:
        return [name.partition("_")[2] for name in self._names()]

    def take(self, limit: int | None = None) -> list[bytes]:
        """Remove and return the oldest messages."""
        messages = []
        for name in self._names()[:limit]:
            path = f"{self._path}/{name}"
            # Its sender may withdraw it meanwhile.
            with suppress(FileNotFoundError), open(path, "rb", buffering=0) as file:
                os.unlink(path)
                messages.append(file.readall())
        return messages

    def close(self) -> None:
        os.close(self._bell)

    def _names(self) -> list[str]:
        return sorted(name for name in os.listdir(self._path) if not name.startswith("."))


class PoolFolder:
    """All that a run and its embedded worker share."""

    QUEUE = "tasks"

    def __init__(self, path: Path) -> None:
        self.path = path
        self.tasks = FolderQueue(path / self.QUEUE)
        self.replies = FolderQueue(path / "replies")
        self._presence = path / "presence.json"

    def write_presence(self, presence: Presence) -> None:
        with replacing(self._presence) as draft:
            draft.write_bytes(msgspec.json.encode(presence))

    def read_presence(self) -> Presence | None:
        try:
            return msgspec.json.decode(self._presence.read_bytes(), type=Presence)
        except FileNotFoundError:
            return None

    def remove_presence(self) -> None:
        self._presence.unlink(missing_ok=True)

    def close(self) -> None:
        self.tasks.close()
        self.replies.close()
