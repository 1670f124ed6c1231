"""A farm worker's link to the runs that it serves."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import msgspec
from redis.backoff import ConstantBackoff
from redis.retry import Retry

from onnx_light.cases.bundles.cache import drop_unused_bundles, obtain_bundle
from onnx_light.measure.host import with_current_tuning
from onnx_light.records.cpu import WorkerInfo
from onnx_light.records.task import Task
from onnx_light.tasks.client import BrokerAwayError
from onnx_light.tasks.delays import Delays
from onnx_light.tasks.luggage import with_local_files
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
    WORKERS_KEY,
    BrokerFullError,
    RedisBroker,
    lease_key,
    milliseconds,
    queue_key,
    replies_key,
    starts_key,
    worker_key,
)
from onnx_light.tasks.redis_files import download
from onnx_light.tasks.redis_transport import Transport, broker_settings
from onnx_light.tasks.uplink import Uplink

__all__ = ["MAXIMUM_MODEL_BYTES", "RedisUplink"]

_log = logging.getLogger(__name__)

# Redis takes 512 MB in one value, and a script holds it twice.
MAXIMUM_MODEL_BYTES = 256 << 20
# Only a measurement is worth waiting out a broker's hiccup: for as long as a worker may be silent.
_RETRIES_OF_A_RESULT = 10
_BEATS_PER_SWEEP = 5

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
        self._worker = worker
        self._name = worker.name
        self._delays = Delays.from_environment()

    def celery_settings(self) -> dict[str, Any]:
        Transport.task_queue = queue_key(self._worker.kind)
        return broker_settings(self._broker.address, self._delays)

    def announce(self, beat: int, held: tuple[str, ...]) -> None:
        presence = Presence(with_current_tuning(self._worker), beat, held)
        Transport.task_queue = queue_key(presence.worker.kind)
        life = milliseconds(self._delays.worker_life)
        # Celery reports a lost broker itself, and reconnects.
        with suppress(BrokerAwayError), self._broker.connection() as client:
            batch = client.pipeline()
            batch.set(worker_key(self._name), msgspec.json.encode(presence), px=life)
            batch.sadd(WORKERS_KEY, self._name).execute()
        if beat % _BEATS_PER_SWEEP == 1:
            drop_unused_bundles()

    def leave(self) -> None:
        with suppress(BrokerAwayError), self._broker.connection() as client:
            client.pipeline().delete(worker_key(self._name)).srem(WORKERS_KEY, self._name).execute()

    def reply(self, reply: Reply) -> bool:
        retries = _RETRIES_OF_A_RESULT if isinstance(reply, Finished) else 0
        retry = Retry(ConstantBackoff(self._delays.check), retries, (BrokerAwayError,))
        try:
            return retry.call_with_retry(partial(self._deliver, reply), fail=lambda _: None)
        except BrokerAwayError as error:
            _log.warning("Task %s is left to its run to send again. %s", reply.ticket, error)
            return False

    def localize(self, ticket: str, task: Task) -> Task:
        @cache
        def folder_of(digest: str) -> Path:
            def ask() -> bool:
                return self.reply(NeedsFiles(ticket, digest))

            def fetch() -> Iterator[bytes]:
                _log.info("Fetching the files %s.", digest)
                return download(self._broker, ticket, digest, self._delays, ask)

            return obtain_bundle(digest, fetch)

        return with_local_files(task, folder_of)

    def _deliver(self, reply: Reply) -> bool:
        if not isinstance(reply, Finished) or not (size := len(reply.result.model or b"")):
            return self._push(reply)
        memory = self._broker.memory()
        if size > MAXIMUM_MODEL_BYTES:
            return self._push(_without_model(reply, f"{MAXIMUM_MODEL_BYTES >> 20} MiB"))
        if memory is None or 3 * size <= memory.free:
            with suppress(BrokerFullError):
                return self._push(reply)
        return self._push(_without_model(reply, "what Redis's maxmemory leaves"))

    def _push(self, reply: Reply) -> bool:
        session = session_of(reply.ticket)
        list_key = starts_key if isinstance(reply, Started) else replies_key
        keys = lease_key(session), list_key(session)
        with self._broker.connection() as client:
            return bool(client.eval(_PUSH_IF_LEASED, len(keys), *keys, encode_reply(reply)))


def _without_model(reply: Finished, limit: str) -> Finished:
    replace = msgspec.structs.replace
    warning = f"The model was not saved: it is over {limit}. Save it in a run without --broker."
    rows = [replace(row, warnings=[*row.warnings, warning]) for row in reply.result.measurements]
    return Finished(reply.ticket, replace(reply.result, measurements=rows, model=None))
