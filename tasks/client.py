"""A run's side of the queue. The embedded pool and a Redis farm both implement it."""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from onnx_light.errors import IncompleteError
from onnx_light.machine.topology import allowed_cores, split_into_slots
from onnx_light.measure.host import describe_worker, with_current_tuning
from onnx_light.measure.supervisor import longest_seconds
from onnx_light.records.cpu import WorkerInfo
from onnx_light.records.task import Task
from onnx_light.tasks.delays import Delays
from onnx_light.tasks.messages import NeedsFiles, Order, Presence, Reply

__all__ = ["BrokerAwayError", "Client", "PoolOptions", "Survey"]

# The hard limit stands this many heartbeats behind the supervisor's own, so that it strikes only
# when the supervisor is stuck.
_BACKSTOP_HEARTBEATS = 10


class BrokerAwayError(IncompleteError):
    """The broker cannot be used just now; it may come back."""


@dataclass(frozen=True)
class PoolOptions:
    """The shape of the embedded pool."""

    threads: int
    isa: str
    max_tasks_per_child: int = 0
    # Other environments' interpreters.
    environments: tuple[str, ...] = ()
    # False starts a new interpreter: slower, but safe in a caller that has threads.
    fork: bool = True
    # Further descriptors, as (threads, isa), that each slot serves with some of its cores.
    narrower: tuple[tuple[int, str], ...] = ()
    # Another file than the usual one.
    tuning_cache: str | None = None

    def describe(self, name: str) -> list[WorkerInfo]:
        """The pool as a worker of each of its descriptors."""
        slots = split_into_slots(allowed_cores(), self.threads)
        workers = [
            describe_worker(name, [split_into_slots(slot, threads)[0] for slot in slots], isa)
            for threads, isa in ((self.threads, self.isa), *self.narrower)
        ]
        return [with_current_tuning(worker, self.tuning_cache) for worker in workers]


@dataclass(frozen=True)
class Survey:
    """Where tasks are at one moment."""

    workers: Sequence[Presence]
    # This client's tickets that no worker has taken yet.
    queued: frozenset[str]
    # The broker had forgotten this client, so what is missing is not the fault of a task.
    forgotten: bool = False


class Client(ABC):
    """Promises no delivery: the dispatcher notices what is lost and sends it again.

    Any method but `close` may raise BrokerAwayError.
    """

    is_farm: bool

    def __init__(self, run_id: str) -> None:
        self.delays = Delays.from_environment()
        # A resumed run is a new session, so leftovers of the interrupted one never reach it.
        self.session = f"{run_id}-{secrets.token_hex(4)}"
        self.orders_made = 0

    def new_order(self, task: Task, kind: str, *, urgent: bool = False) -> Order:
        time_limit = longest_seconds(task) + _BACKSTOP_HEARTBEATS * self.delays.heartbeat
        self.orders_made += 1
        return Order(f"{self.session}.{self.orders_made}", task, kind, time_limit, urgent)

    @abstractmethod
    def workers(self) -> list[WorkerInfo]:
        """All that are alive, those of other builds included."""

    @abstractmethod
    def submit(self, orders: Sequence[Order]) -> None:
        """Queue each order for the workers of its kind."""

    @abstractmethod
    def receive(self, timeout: float) -> list[Reply]:
        """All replies that have arrived; waits up to `timeout` seconds for the first."""

    @abstractmethod
    def send_files(self, task: Task, request: NeedsFiles) -> None:
        """Raises FarmError if the files cannot travel."""

    @abstractmethod
    def dismiss(self, ticket: str) -> None:
        """Tell the worker of this delivery not to wait for files any longer."""

    @abstractmethod
    def survey(self) -> Survey:
        """Look at queues and workers. This is also the run's sign of life."""

    @abstractmethod
    def withdraw(self) -> None:
        """Drop this client's queued tasks."""

    @abstractmethod
    def close(self) -> None:
        """Leave nothing behind."""
