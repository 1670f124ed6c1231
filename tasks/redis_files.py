"""Bundles on their way through Redis: a list of pieces that lives only while workers read it."""

import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import redis

from onnx_light.cases.bundles.packing import PIECE_BYTES, Members, pack, size_of
from onnx_light.errors import FarmError
from onnx_light.tasks.client import BrokerAwayError
from onnx_light.tasks.delays import Delays
from onnx_light.tasks.messages import session_of
from onnx_light.tasks.redis_broker import RedisBroker, files_key, lease_key, milliseconds

__all__ = ["Uploader", "download"]

_POLL_SECONDS = 0.02
# A restart of the broker explains a second upload for one delivery, but hardly a fifth.
_MAXIMUM_UPLOADS = 4


def _dismissal_key(ticket: str) -> str:
    return f"onnx-light:run:{session_of(ticket)}:dismissed:{ticket}"


def _life(delays: Delays) -> int:
    """Since its last piece was written or read. A worker that comes later asks again."""
    return milliseconds(3 * delays.heartbeat)


class Uploader:
    """The run's side."""

    def __init__(self, broker: RedisBroker, session: str, delays: Delays) -> None:
        self._broker = broker
        self._session = session
        self._delays = delays
        # By digest: how many pieces it had, since when it has lacked room, and why it was refused.
        self._lengths: dict[str, int] = {}
        self._cramped_since: dict[str, float] = {}
        self._refusals: dict[str, str] = {}
        self._uploads = Counter[tuple[str, str]]()
        self._dismissed: set[str] = set()

    def keys(self) -> list[str]:
        files = [files_key(self._session, digest) for digest in self._lengths]
        return [*files, *map(_dismissal_key, self._dismissed)]

    def send(self, ticket: str, digest: str, members: Members) -> None:
        """Raises FarmError if the bundle cannot travel. It may also wait for the next request."""
        if digest not in self._refusals:
            with self._broker.connection() as client:
                try:
                    self._send(client, ticket, digest, members)
                except BrokerAwayError:
                    raise
                except (FarmError, OSError) as error:
                    self._refusals[digest] = f"Cannot send its files. {error}"
                    client.delete(files_key(self._session, digest))
        if digest in self._refusals:
            raise FarmError(self._refusals[digest])

    def dismiss(self, ticket: str) -> None:
        self._dismissed.add(ticket)
        with self._broker.connection() as client:
            client.set(_dismissal_key(ticket), 1, px=milliseconds(self._delays.lease))

    def _send(self, client: Any, ticket: str, digest: str, members: Members) -> None:
        key = files_key(self._session, digest)
        if (length := client.llen(key)) and length == self._lengths.get(digest):
            client.pexpire(key, _life(self._delays))
            return
        client.delete(key)
        size = size_of(members)
        if not self._has_room(client, digest, size):
            return
        self._uploads[ticket, digest] += 1
        if self._uploads[ticket, digest] > _MAXIMUM_UPLOADS:
            raise _too_large(size, f"the broker dropped them {_MAXIMUM_UPLOADS} times")
        try:
            self._upload(client, digest, members)
        except redis.OutOfMemoryError:
            client.delete(key)
            self._wait_for_room(client, digest, _too_large(size, "the broker has less free"))
        else:
            self._cramped_since.pop(digest, None)

    def _upload(self, client: Any, digest: str, members: Members) -> None:
        key, lease = files_key(self._session, digest), lease_key(self._session)
        self._lengths[digest] = 0
        for number, piece in enumerate(pack(members, digest), 1):
            # Only if it is whole so far. A reader would take a new list's head for the listing.
            batch = client.pipeline(transaction=False)
            (batch.rpush if number == 1 else batch.rpushx)(key, piece)
            batch.pexpire(key, _life(self._delays)).pexpire(lease, milliseconds(self._delays.lease))
            if batch.execute()[0] != number:
                return
        self._lengths[digest] = number

    def _has_room(self, client: Any, digest: str, size: int) -> bool:
        """Asked first, because a full Redis may make room by evicting the farm's heartbeats."""
        memory = self._broker.memory()
        # A piece is also in the buffers of the connections that write and read it.
        needed = size + 4 * min(size, PIECE_BYTES)
        if memory is None or needed <= memory.free:
            return True
        error = _too_large(size, f"the broker has {memory.free / 1e6:,.0f} MB free")
        if needed > memory.limit:
            raise error
        self._wait_for_room(client, digest, error)
        return False

    def _wait_for_room(self, client: Any, digest: str, otherwise: FarmError) -> None:
        """Other bundles soon expire: this run's for certain, and other runs' in all likelihood."""
        now = time.monotonic()
        if self._lengths and client.exists(*(files_key(self._session, d) for d in self._lengths)):
            self._cramped_since.pop(digest, None)
        elif now - self._cramped_since.setdefault(digest, now) >= self._delays.worker_life:
            raise otherwise


def _too_large(size: int, cause: str) -> FarmError:
    return FarmError(
        f"They take {size / 1e6:,.0f} MB, and {cause} under its maxmemory. "
        "Raise Redis's maxmemory, or run this case without --broker."
    )


def download(
    broker: RedisBroker, ticket: str, digest: str, delays: Delays, ask: Callable[[], bool]
) -> Iterator[bytes]:
    """The worker's side. It waits while the run lives, which answers every request."""
    key, ask_at = files_key(session_of(ticket), digest), 0.0
    for index in itertools.count():
        while True:
            with broker.connection() as client:
                look = client.pipeline(transaction=False).lindex(key, index)
                piece, dismissed = look.exists(_dismissal_key(ticket)).execute()
                if piece is not None:
                    client.pexpire(key, _life(delays))
                    break
            if dismissed:
                raise BrokerAwayError("The run no longer wants the task.")
            if time.monotonic() >= ask_at:
                if not ask():
                    raise BrokerAwayError("The run went away before it sent the files.")
                ask_at = time.monotonic() + delays.heartbeat
            time.sleep(_POLL_SECONDS)
        ask_at = time.monotonic() + delays.heartbeat
        yield piece
