"""The farm's Redis: its keys, its connections and its errors."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import msgspec
import redis
from redis.backoff import NoBackoff
from redis.exceptions import NoPermissionError
from redis.retry import Retry

from onnx_light.errors import UsageError
from onnx_light.records.cpu import CpuDescriptor, WorkerInfo
from onnx_light.tasks.address import BrokerAddress
from onnx_light.tasks.client import BrokerAwayError
from onnx_light.tasks.messages import UNREADABLE, Presence

__all__ = [
    "QUEUE",
    "SOCKET_SECONDS",
    "WORKERS_KEY",
    "BrokerFullError",
    "Memory",
    "RedisBroker",
    "files_key",
    "lease_key",
    "milliseconds",
    "queue_key",
    "replies_key",
    "starts_key",
    "worker_key",
]

SOCKET_SECONDS = 3.0
_SLICE_BYTES = 1 << 18
# Refusals that only another URL or another Redis can mend. READONLY, MISCONF, BUSY, LOADING and
# their like pass by themselves, so a service must try again.
_FOR_GOOD = re.compile("DB index|wrong number of arguments|unknown command|cluster mode", re.I)
_REFUSALS = (redis.AuthenticationError, NoPermissionError, redis.exceptions.AskError)

# What Celery takes for the name of a worker's queue.
QUEUE = "onnx-light:queue"

# The names of the workers that may be alive. These two keys are the same in every protocol.
WORKERS_KEY = "onnx-light:workers"


def worker_key(name: str) -> str:
    return f"onnx-light:worker:{name}"


def queue_key(kind: str) -> str:
    """Runs share it, and only workers of that kind look at it."""
    return f"{QUEUE}:{kind}"


def lease_key(session: str) -> str:
    return f"onnx-light:run:{session}:lease"


def replies_key(session: str) -> str:
    return f"onnx-light:run:{session}:replies"


def starts_key(session: str) -> str:
    """Apart from the other replies, so that it does not wake the run as a measurement begins."""
    return f"onnx-light:run:{session}:starts"


def files_key(session: str, digest: str) -> str:
    return f"onnx-light:run:{session}:files:{digest}"


def milliseconds(seconds: float) -> int:
    return round(seconds * 1000)


class BrokerFullError(BrokerAwayError):
    """It has reached its `maxmemory`."""


class Memory(NamedTuple):
    """In bytes."""

    limit: int
    free: int


class _Connection(redis.Connection):
    def send_packed_command(self, command: Any, check_health: bool = True) -> None:
        # The socket's timeout covers each piece whole, and a big model needs longer than that.
        slices = [
            memoryview(piece)[start : start + _SLICE_BYTES]
            for piece in command
            for start in range(0, len(piece), _SLICE_BYTES)
        ]
        super().send_packed_command(slices, check_health)


class _TlsConnection(_Connection, redis.SSLConnection):
    pass


class RedisBroker:
    """Survives a fork: the child opens connections of its own."""

    def __init__(self, address: BrokerAddress) -> None:
        self.address = address
        self._pool = redis.ConnectionPool(
            connection_class=_TlsConnection if address.tls else _Connection,
            socket_timeout=SOCKET_SECONDS,
            socket_connect_timeout=SOCKET_SECONDS,
            retry=Retry(NoBackoff(), 0),
            protocol=2,
            **address.connection_options(),
        )
        self._redis = redis.Redis(connection_pool=self._pool)

    @contextmanager
    def connection(self) -> Iterator[Any]:
        """The redis-py client; whatever goes wrong with it becomes BrokerAwayError."""
        try:
            yield self._redis
        except redis.OutOfMemoryError:
            raise BrokerFullError(
                f"The broker at {self.address} is full. Raise Redis's maxmemory."
            ) from None
        except redis.RedisError as error:
            fix = (
                "See Redis's log."
                if isinstance(error, redis.ResponseError | redis.BusyLoadingError)
                else "Check the URL, and that Redis runs and can be reached from here."
            )
            raise BrokerAwayError(
                f"Cannot use the broker at {self.address}: {self._explain(error)}. {fix}"
            ) from None

    def check(self) -> None:
        """Fail now if the broker is absent (BrokerAwayError) or will not have us (UsageError)."""
        with self.connection() as client:
            try:
                client.scard(WORKERS_KEY)
                client.lpop(replies_key("check"), 1)  # Redis before 6.2 refuses the count.
                client.eval("return 1", 1, WORKERS_KEY)
            except (redis.AuthenticationError, redis.ResponseError) as error:
                if not isinstance(error, _REFUSALS) and not _FOR_GOOD.search(str(error)):
                    raise
                raise UsageError(
                    f"The broker at {self.address} refused us: {self._explain(error)}. "
                    "Check the user, password and database in the URL, the user's rights, "
                    "and that Redis is 6.2 or later, and no cluster."
                ) from None

    def presences(self) -> list[Presence]:
        with self.connection() as client:
            members = sorted(client.smembers(WORKERS_KEY))
            keys = [worker_key(member.decode(errors="replace")) for member in members]
            beats = client.mget(keys) if keys else []
            # One that comes back adds itself again with its next heartbeat.
            if gone := [member for member, beat in zip(members, beats, strict=True) if not beat]:
                client.srem(WORKERS_KEY, *gone)
        return list(filter(None, map(_decode_presence, filter(None, beats))))

    def memory(self) -> Memory | None:
        """None if Redis has no `maxmemory`, or will not tell this user."""
        with self.connection() as client:
            try:
                info = client.info("memory")
            except redis.ResponseError:
                return None
        limit = info.get("maxmemory", 0)
        return Memory(limit, max(0, limit - info["used_memory"])) if limit else None

    def close(self) -> None:
        self._pool.disconnect()

    def _explain(self, error: Exception) -> str:
        # A pipeline's error quotes its command, which may hold a user's data.
        cause = str(error).rpartition("caused error: ")[2]
        return self.address.scrub(cause).rstrip(". ")


class _AnyWorker(msgspec.Struct):
    """What every protocol says of a worker."""

    name: str
    host: str
    protocol: int


class _AnyPresence(msgspec.Struct):
    worker: _AnyWorker


_UNKNOWN_CPU = CpuDescriptor(
    id="unknown",
    model_name="unknown",
    vendor="",
    architecture="",
    logical_cores=0,
    physical_cores=0,
    isa="",
    threads=0,
)


def _decode_presence(data: bytes) -> Presence | None:
    try:
        worker = msgspec.json.decode(data, type=_AnyPresence).worker
    except UNREADABLE:
        return None
    try:
        return msgspec.json.decode(data, type=Presence)
    except UNREADABLE:
        known = msgspec.structs.asdict(worker)
        return Presence(WorkerInfo(**known, cpu=_UNKNOWN_CPU, slots=0, cores=(), versions={}))
