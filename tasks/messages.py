"""What a run and its workers tell each other. All of it is validated when it is read."""

import secrets
from typing import Annotated, Any, Final, Literal, TypeAlias

import msgspec
from msgspec import Meta, Struct

from onnx_light.records.cpu import WorkerInfo
from onnx_light.records.farm import Digest
from onnx_light.records.task import Task, TaskResult

__all__ = [
    "TASK_NAME",
    "UNREADABLE",
    "Failed",
    "Finished",
    "Lost",
    "NeedsFiles",
    "Order",
    "Presence",
    "Reply",
    "Started",
    "admit_message",
    "decode_reply",
    "encode_order",
    "encode_reply",
    "session_of",
    "ticket_of_message",
]

TASK_NAME: Final = "onnx_light.measure"
# What decoding raises on bytes that are not the message they should be.
UNREADABLE = (msgspec.DecodeError, UnicodeError, RecursionError)

# `<session>.<number>`: one delivery of one task. It is also the id of the Celery task.
_Ticket: TypeAlias = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,199}\.[0-9]+\Z")]


def session_of(ticket: str) -> str:
    return ticket.rpartition(".")[0]


class Order(Struct, frozen=True):
    """A task on its way to a worker."""

    ticket: str
    task: Task
    # The `kind` of the workers that may take it.
    kind: str
    # Celery's hard limit, in seconds.
    time_limit: float
    # A retry goes to the head of the queue.
    urgent: bool = False


class Started(Struct, frozen=True, tag=True):
    ticket: _Ticket
    worker: str


class NeedsFiles(Struct, frozen=True, tag=True):
    """The worker lacks a bundle that the task brings."""

    ticket: _Ticket
    digest: Digest


class Finished(Struct, frozen=True, tag=True):
    ticket: _Ticket
    result: TaskResult


class Failed(Struct, frozen=True, tag=True):
    """The task could not be run, and another try would end the same way."""

    ticket: _Ticket
    reason: str


class Lost(Struct, frozen=True, tag=True):
    """The pool process or its supervisor died, or was killed at the hard limit."""

    ticket: _Ticket
    reason: str


Reply: TypeAlias = Started | NeedsFiles | Finished | Failed | Lost


class Presence(Struct, frozen=True):
    """A worker's heartbeat."""

    worker: WorkerInfo
    # Counts up, so that a reader can tell fresh news from old without comparing clocks.
    beat: int = 0
    held: tuple[str, ...] = ()


_reply_decoder = msgspec.msgpack.Decoder(Reply)


def encode_reply(reply: Reply) -> bytes:
    return msgspec.msgpack.encode(reply)


def decode_reply(data: bytes) -> Reply | None:
    try:
        return _reply_decoder.decode(data)
    except UNREADABLE:
        return None


class _Headers(Struct):
    task: Literal["onnx_light.measure"]
    id: _Ticket
    timelimit: tuple[Annotated[float, Meta(gt=0, le=1e15)], None]
    argsrepr: str = ""


class _Message(Struct):
    """The parts of a Celery message that we use."""

    headers: _Headers
    body: str


def encode_order(order: Order, queue: str) -> bytes:
    """The Celery message, in protocol 2, as kombu keeps it in a queue.

    Writing it here lets a run send a whole batch in one round trip, without importing Celery.
    """
    headers = _Headers(TASK_NAME, order.ticket, (order.time_limit, None), order.task.case.name)
    task_json = msgspec.json.encode(order.task).decode()
    return msgspec.json.encode(_celery_message(headers, task_json, queue))


def admit_message(message: object, queue: str) -> dict[str, Any] | None:
    """Rebuild a message from its checked parts; None if it is not one of our tasks.

    So Celery never meets callbacks, other serializers or fields that would crash its consumer.
    """
    try:
        parts = msgspec.convert(message, _Message)
        (task_json,), _, _ = msgspec.json.decode(parts.body, type=tuple[tuple[str], Any, Any])
    except UNREADABLE:
        return None
    return _celery_message(parts.headers, task_json, queue)


def ticket_of_message(data: bytes) -> str | None:
    try:
        return msgspec.json.decode(data, type=_Message).headers.id
    except UNREADABLE:
        return None


def _celery_message(headers: _Headers, task_json: str, queue: str) -> dict[str, Any]:
    return {
        "body": msgspec.json.encode([[task_json], {}, {}]).decode(),
        "content-type": "application/json",
        "content-encoding": "utf-8",
        "headers": {"lang": "py", **msgspec.structs.asdict(headers)},
        "properties": {
            "correlation_id": headers.id,
            "delivery_tag": secrets.token_hex(8),
            "delivery_info": {"exchange": "", "routing_key": queue},
        },
    }
