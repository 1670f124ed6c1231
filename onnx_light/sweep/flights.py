"""The tasks of one descriptor that are under way, and the rules for sending them again."""

from collections import Counter, deque
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from onnx_light.records.task import Measurement, Status, Task, TaskResult
from onnx_light.tasks.messages import Presence

__all__ = ["MAXIMUM_TRIES", "Flight", "Lane"]

# Deliveries that started and were lost; after so many the task is `crashed`.
MAXIMUM_TRIES = 3


@dataclass(eq=False)
class Flight:
    """A task from its first delivery to its result."""

    task: Task
    # Of every delivery, as a late result is as good as any. The last is the current one.
    tickets: list[str] = field(default_factory=list)
    # The kind of worker that the current delivery is for.
    kind: str = ""
    # Who started the current delivery.
    worker: str | None = None
    losses: int = 0
    _missing_since: float | None = None
    _beats_then: dict[str, int] = field(default_factory=dict)

    @property
    def is_last_try(self) -> bool:
        return self.losses == MAXIMUM_TRIES - 1

    def deliver(self, ticket: str) -> None:
        self.tickets.append(ticket)
        self.worker = None
        self.sighted()

    def sighted(self) -> None:
        self._missing_since = None

    def stays_missing(self, beats: dict[str, int], now: float, patience: float) -> bool:
        """Note that it is neither queued nor held. True once that cannot be old news."""
        if self._missing_since is None:
            self._missing_since, self._beats_then = now, beats
        # The next heartbeat may have been on its way already; the one after it must know.
        all_have_spoken = all(
            name not in beats or beats[name] >= beat + 2 for name, beat in self._beats_then.items()
        )
        return all_have_spoken and now - self._missing_since >= patience

    def is_answered_by(self, result: TaskResult) -> bool:
        task, cells = self.task, [measurement.cell for measurement in result.measurements]
        return (
            (result.task_id, result.run_id) == (task.id, task.run_id)
            and len(cells) == len(task.trials)
            and set(cells) == {trial.cell for trial in task.trials}
            and not any(each.status in ("pending", "pruned") for each in result.measurements)
            and (result.model is None or task.return_model)
        )

    def failure(self, status: Status, error: str) -> TaskResult:
        task = self.task
        rows = [Measurement(cell=trial.cell, status=status, error=error) for trial in task.trials]
        return TaskResult(task_id=task.id, run_id=task.run_id, measurements=rows)


class Lane:
    """Feeds the workers of one descriptor through a bounded window."""

    def __init__(self, cpu_id: str, tasks: Iterable[Task]) -> None:
        self.cpu_id = cpu_id
        self.workers: Sequence[Presence] = ()
        # By kind of worker, as each kind has a queue of its own.
        self.windows: dict[str, int] = {}
        self.flying: set[Flight] = set()
        # When its workers were first seen to be absent, or to take nothing.
        self.idle_since: float | None = None
        self._lost: deque[Flight] = deque()
        self._tasks = iter(tasks)
        self._next = next(self._tasks, None)

    @property
    def is_done(self) -> bool:
        return self._next is None and not self.flying and not self._lost

    def staff(self, workers: Sequence[Presence]) -> None:
        # One task at work and one queued for each slot: enough to leave no slot idle, and so few
        # that cancelling is quick and another user's tasks get their turn.
        self.workers, self.windows = workers, {}
        for worker in (presence.worker for presence in workers):
            kind = worker.kind
            self.windows[kind] = self.windows.get(kind, 2) + 2 * worker.slots

    def departures(self) -> Iterator[Flight]:
        """The flights to send now, each to the kind of worker that has least to do."""
        load = Counter(flight.kind for flight in self.flying)
        while self.windows:
            kind = min(self.windows, key=lambda kind: load[kind] / self.windows[kind])
            if load[kind] >= self.windows[kind] or not (flight := self._next_flight()):
                return
            flight.kind = kind
            load[kind] += 1
            self.flying.add(flight)
            yield flight

    def stranded(self, queued: Container[str]) -> list[Flight]:
        """Those that wait for a kind that is gone, or that is busy while another kind is idle."""
        if not self.windows:
            return []
        waiting = sorted(
            (f for f in self.flying if f.tickets[-1] in queued), key=lambda f: f.task.id
        )
        in_use = {flight.kind for flight in self.flying}
        idle = [p.worker for p in self.workers if not p.held and p.worker.kind not in in_use]
        orphans = [flight for flight in waiting if flight.kind not in self.windows]
        return orphans or waiting[: sum(worker.slots for worker in idle)]

    def retry(self, flight: Flight) -> None:
        self.flying.remove(flight)
        self._lost.append(flight)

    def land(self, flight: Flight) -> None:
        if flight in self.flying:
            self.flying.remove(flight)
        else:
            self._lost.remove(flight)

    def _next_flight(self) -> Flight | None:
        # A last try flies alone, so that no task is blamed for a neighbour that kills workers.
        if len(self.flying) == 1 and next(iter(self.flying)).is_last_try:
            return None
        if self._lost:
            return None if self._lost[0].is_last_try and self.flying else self._lost.popleft()
        if self._next is None:
            return None
        task, self._next = self._next, next(self._tasks, None)
        return Flight(task)
