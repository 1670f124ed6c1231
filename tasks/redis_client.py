"""The client of a farm. Every key it makes expires soon after its last sign of life."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from onnx_light.records.cpu import WorkerInfo
from onnx_light.records.task import Task
from onnx_light.tasks.address import BrokerAddress
from onnx_light.tasks.client import BrokerAwayError, Client, Survey
from onnx_light.tasks.luggage import members_of, without_paths
from onnx_light.tasks.messages import (
    NeedsFiles,
    Order,
    Reply,
    decode_reply,
    encode_order,
    session_of,
    ticket_of_message,
)
from onnx_light.tasks.redis_broker import (
    RedisBroker,
    lease_key,
    milliseconds,
    queue_key,
    replies_key,
    starts_key,
)
from onnx_light.tasks.redis_files import Uploader

__all__ = ["RedisClient"]

_ALL = 2**31 - 1


class RedisClient(Client):
    is_farm = True

    def __init__(self, run_id: str, address: BrokerAddress) -> None:
        super().__init__(run_id)
        self._broker = RedisBroker(address)
        self._broker.check()
        self._lease = lease_key(self.session)
        self._replies = replies_key(self.session)
        self._starts = starts_key(self.session)
        self._lease_ms = milliseconds(self.delays.lease)
        self._queues: set[str] = set()
        self._uploader = Uploader(self._broker, self.session, self.delays)
        self._forgotten = False

    def workers(self) -> list[WorkerInfo]:
        return [presence.worker for presence in self._broker.presences()]

    def submit(self, orders: Sequence[Order]) -> None:
        with self._broker.connection() as client:
            batch = self._begin(client)
            for order in orders:
                queue = queue_key(order.kind)
                self._queues.add(queue)
                # Workers pop from the right.
                push = batch.rpush if order.urgent else batch.lpush
                push(queue, encode_order(replace(order, task=without_paths(order.task)), queue))
            self._commit(batch)

    def receive(self, timeout: float) -> list[Reply]:
        with self._broker.connection() as client:
            batch = client.pipeline(transaction=False)
            if timeout >= 0.01:  # To Redis, a timeout of 0 is for ever.
                batch.blpop(self._replies, timeout)
            *woken, rest, starts = (
                batch.lpop(self._replies, _ALL).lpop(self._starts, _ALL).execute()
            )
        first = [message for _, message in filter(None, woken)]
        return list(filter(None, map(decode_reply, [*(starts or ()), *first, *(rest or ())])))

    def send_files(self, task: Task, request: NeedsFiles) -> None:
        self._uploader.send(request.ticket, request.digest, members_of(task, request.digest))

    def dismiss(self, ticket: str) -> None:
        self._uploader.dismiss(ticket)

    def survey(self) -> Survey:
        with self._broker.connection() as client:
            self._commit(self._begin(client))
            queued = frozenset(ticket for _, ticket, _ in self._queued(client))
        # After the queues, so that a task on its way from one to a worker is more likely seen.
        workers = self._broker.presences()
        forgotten, self._forgotten = self._forgotten, False
        return Survey(workers, queued, forgotten)

    def withdraw(self) -> None:
        with self._broker.connection() as client:
            batch = client.pipeline()
            for queue, _, message in self._queued(client):
                batch.lrem(queue, 0, message)
            batch.execute()

    def close(self) -> None:
        with suppress(BrokerAwayError), self._broker.connection() as client:
            # Without the lease, workers can add nothing more.
            client.delete(self._lease, self._replies, self._starts, *self._uploader.keys())
            self.withdraw()
        self._broker.close()

    def _begin(self, client: Any) -> Any:
        """Open a transaction that renews the lease."""
        return client.pipeline().exists(self._lease).set(self._lease, 1, px=self._lease_ms)

    def _commit(self, batch: Any) -> None:
        for key in (self._replies, self._starts, *self._queues):
            batch.pexpire(key, self._lease_ms)
        had_lease, *_ = batch.execute()
        self._forgotten |= not had_lease

    def _queued(self, client: Any) -> list[tuple[str, str, bytes]]:
        """The queue, ticket and message of each of our tasks that waits."""
        return [
            (queue, ticket, message)
            for queue in self._queues
            for message in client.lrange(queue, 0, -1)
            if (ticket := ticket_of_message(message)) and session_of(ticket) == self.session
        ]
