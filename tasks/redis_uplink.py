"""A farm worker's link to the runs that it serves."""

import logging
import time
from contextlib import suppress
from typing import Any

import msgspec
from filelock import FileLock

from onnx_light.errors import FarmError
from onnx_light.files import cache_dir
from onnx_light.records.cpu import WorkerInfo
from onnx_light.records.task import CaseRef
from onnx_light.tasks.client import BrokerAwayError
from onnx_light.tasks.delays import Delays
from onnx_light.tasks.messages import (
    Finished,
    NeedsFiles,
    Presence,
    Reply,
    Started,
    encode_reply,
    session_of,
)
from onnx_light.tasks.redis_broker import (
    SOCKET_SECONDS,
    WORKERS_KEY,
    RedisBroker,
    files_key,
    lease_key,
    milliseconds,
    queue_key,
    replies_key,
    starts_key,
    worker_key,
)
from onnx_light.tasks.uplink import Uplink

__all__ = ["MAXIMUM_MODEL_BYTES", "RedisUplink"]

_log = logging.getLogger(__name__)

# Redis takes 512 MB in one value, and a script holds it twice.
MAXIMUM_MODEL_BYTES = 256 << 20
_FILES_POLL_SECONDS = 0.05

# One step, so that a late reply cannot bring back a key of a run that has ended.
_PUSH_IF_LEASED = """
local left = redis.call('PTTL', KEYS[1])
if left <= 0 then return 0 end
redis.call('RPUSH', KEYS[2], ARGV[1])
return redis.call('PEXPIRE', KEYS[2], left)
"""


class RedisUplink(Uplink):
    def __init__(self, broker: RedisBroker, worker: WorkerInfo) -> None:
        self._broker = broker
        self._name = worker.name
        self._queue = queue_key(worker.versions["build"], worker.cpu.id)
        self._delays = Delays.from_environment()

    def celery_settings(self) -> dict[str, Any]:
        from onnx_light.tasks.redis_transport import Transport

        Transport.address = self._broker.address
        Transport.task_queue = self._queue
        return {
            "broker_url": f"redis://{self._broker.address.location}",
            # This only picks the kind of connection; the transport adds the URL's options.
            "broker_use_ssl": self._broker.address.tls and {"ssl_cert_reqs": "required"},
            "broker_transport": "onnx_light.tasks.redis_transport:Transport",
            "broker_transport_options": {
                "priority_steps": [0],
                "socket_timeout": SOCKET_SECONDS,
                "socket_connect_timeout": SOCKET_SECONDS,
                # So that a connection which died without a word is noticed and replaced.
                "health_check_interval": self._delays.worker_life,
            },
            "task_default_queue": self._queue,
        }

    def announce(self, presence: Presence) -> None:
        life = milliseconds(self._delays.worker_life)
        # Celery reports a lost broker itself, and reconnects.
        with suppress(BrokerAwayError), self._broker.connection() as client:
            batch = client.pipeline()
            batch.set(worker_key(self._name), msgspec.json.encode(presence), px=life)
            batch.sadd(WORKERS_KEY, self._name).execute()

    def leave(self) -> None:
        with suppress(BrokerAwayError), self._broker.connection() as client:
            client.pipeline().delete(worker_key(self._name)).srem(WORKERS_KEY, self._name).execute()

    def reply(self, reply: Reply) -> bool:
        session = session_of(reply.ticket)
        list_key = starts_key if isinstance(reply, Started) else replies_key
        keys = lease_key(session), list_key(session)
        # Only a measurement is worth waiting out a broker's hiccup.
        patience = self._delays.worker_life if isinstance(reply, Finished) else 0
        data = encode_reply(_within_size_limit(reply))
        deadline = time.monotonic() + patience
        while True:
            try:
                with self._broker.connection() as client:
                    return bool(client.eval(_PUSH_IF_LEASED, len(keys), *keys, data))
            except BrokerAwayError as error:
                if time.monotonic() >= deadline:
                    _log.warning(
                        "Task %s is left to its run to send again. %s", reply.ticket, error
                    )
                    return False
                time.sleep(self._delays.check)

    def localize(self, ticket: str, case: CaseRef) -> CaseRef:
        case = msgspec.structs.replace(case, path=None)
        if case.source != "user":
            return case
        from onnx_light.cases import bundles

        if case.bundle is None:
            raise FarmError("the files of the case did not come with it")
        if not bundles.has_bundle(case.bundle):
            # So that the slots of a worker do not each fetch the same files.
            with FileLock(cache_dir() / "fetching" / f"{case.bundle[:2]}.lock"):
                if not bundles.has_bundle(case.bundle):
                    bundles.store_bundle(case.bundle, self._fetch(ticket, case.bundle))
        return bundles.localize(case)

    def _fetch(self, ticket: str, digest: str) -> bytes:
        session = session_of(ticket)
        ask_at = 0.0
        with self._broker.connection() as client:
            while (data := client.get(files_key(session, digest))) is None:
                if time.monotonic() >= ask_at:
                    if not self.reply(NeedsFiles(ticket)):
                        raise BrokerAwayError("The run went away before it sent the case's files.")
                    ask_at = time.monotonic() + self._delays.heartbeat
                time.sleep(_FILES_POLL_SECONDS)
        _log.info("Received the files %s (%d bytes).", digest, len(data))
        return data


def _within_size_limit(reply: Reply) -> Reply:
    if not isinstance(reply, Finished) or len(reply.result.model or b"") <= MAXIMUM_MODEL_BYTES:
        return reply
    for measurement in reply.result.measurements:
        measurement.warnings.append(
            f"The model was not saved: over {MAXIMUM_MODEL_BYTES >> 20} MiB, it is too large "
            "for the broker. Save it in a run without --broker."
        )
    return Finished(reply.ticket, msgspec.structs.replace(reply.result, model=None))
