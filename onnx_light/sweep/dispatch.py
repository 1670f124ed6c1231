"""Gets exactly one result for each task, whatever happens to workers and broker.

No broker is trusted to deliver. A task that is neither queued nor held by a live worker is sent
again, and the first valid result for it wins.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress

from onnx_light.errors import FarmError, IncompleteError
from onnx_light.records.cpu import WorkerInfo
from onnx_light.records.run import Target
from onnx_light.records.task import Task, TaskResult
from onnx_light.sweep.flights import MAXIMUM_TRIES, Flight, Lane
from onnx_light.sweep.roster import left_out, unequal_speeds
from onnx_light.sweep.suitability import difference, incompatibility
from onnx_light.tasks.client import BrokerAwayError, Client, Survey
from onnx_light.tasks.delays import WAIT_VARIABLE
from onnx_light.tasks.messages import Failed, Finished, Lost, NeedsFiles, Presence, Reply, Started

__all__ = ["Dispatcher"]

# Redis ends a blocking read up to 0.1 s late, and a batch is due every 0.25 s.
_RECEIVE_SECONDS = 0.15
# Deliveries that never start are no fault of the task, but must not go on for ever.
_MAXIMUM_DELIVERIES = 20


class Dispatcher:
    def __init__(
        self, client: Client, warn: Callable[[str], None], targets: Iterable[Target] = ()
    ) -> None:
        self._client = client
        self._warn = warn
        # The embedded pool is the only worker there is, and takes its tuning from the tasks.
        self._traits = {target.cpu.id: target.traits for target in targets if client.is_farm}

    def run(self, tasks: Mapping[str, Iterable[Task]]) -> Iterator[list[TaskResult]]:
        """Send each descriptor's tasks, lazily and in order, and yield results as they arrive.

        Batches may be empty. Raises IncompleteError when broker or workers stay away.
        """
        dispatch = _Dispatch(self._client, self._warn, self._traits, tasks)
        try:
            while not dispatch.is_done:
                yield dispatch.step()
        finally:
            # A task that was sent again may still be in a queue as well.
            if not dispatch.is_done or dispatch.has_sent_again:
                with suppress(IncompleteError):
                    self._client.withdraw()


class _Dispatch:
    """The state of one call of `Dispatcher.run`."""

    def __init__(
        self,
        client: Client,
        warn: Callable[[str], None],
        traits: Mapping[str, Mapping[str, str]],
        tasks: Mapping[str, Iterable[Task]],
    ) -> None:
        self._client = client
        self._delays = client.delays
        self._warn = warn
        self._traits = traits
        self._lanes = {cpu_id: Lane(cpu_id, each) for cpu_id, each in tasks.items()}
        self._by_ticket: dict[str, Flight] = {}
        self._results: list[TaskResult] = []
        self._check_at = 0.0
        self._away_since: float | None = None
        # Why each worker that has been seen is left out, or None.
        self._seen: dict[str, str | None] | None = None
        self.has_sent_again = False
        self._fatal: IncompleteError | None = None

    @property
    def is_done(self) -> bool:
        return all(lane.is_done for lane in self._lanes.values())

    def step(self) -> list[TaskResult]:
        if self._fatal is not None:
            raise self._fatal
        try:
            if time.monotonic() >= self._check_at:
                self._check()
            self._send()
            self._receive(0 if self._results else _RECEIVE_SECONDS)
            # Now, so that workers are fed while the caller stores the batch.
            self._send()
            self._away_since = None
        except BrokerAwayError as error:
            self._wait_for_broker(error)
        except IncompleteError as error:
            # Raised by the next step, once the caller has what has arrived.
            self._fatal = error
        results, self._results = self._results, []
        return results

    def _send(self) -> None:
        orders = []
        for lane in self._lanes.values():
            for flight in lane.departures():
                order = self._client.new_order(
                    flight.task, flight.kind, urgent=bool(flight.tickets)
                )
                self.has_sent_again |= order.urgent
                flight.deliver(order.ticket)
                self._by_ticket[order.ticket] = flight
                orders.append(order)
        if orders:
            # If this fails, the next checks find them missing.
            self._client.submit(orders)

    def _receive(self, timeout: float) -> None:
        asked = set()
        for reply in self._client.receive(timeout):
            if isinstance(reply, NeedsFiles):
                # Requests pile up during a long upload.
                if reply in asked:
                    continue
                asked.add(reply)
            if flight := self._by_ticket.get(reply.ticket):
                self._lanes[flight.task.cpu_id].idle_since = None
                self._handle(reply, flight)
            if isinstance(reply, NeedsFiles) and reply.ticket not in self._by_ticket:
                # The task has its result, be it from another delivery. The worker asks again.
                with suppress(BrokerAwayError):
                    self._client.dismiss(reply.ticket)

    def _handle(self, reply: Reply, flight: Flight) -> None:
        lane = self._lanes[flight.task.cpu_id]
        is_current = reply.ticket == flight.tickets[-1] and flight in lane.flying
        match reply:
            case Finished(result=result) if flight.is_answered_by(result):
                self._finish(flight, result)
            case Finished():
                self._warn(f"Ignored a result that does not fit its task, {flight.task.case.name}.")
            case Failed(reason=reason):
                self._finish(flight, flight.failure("error", reason))
            case NeedsFiles():
                self._send_files(flight, reply)
            case Started(worker=worker) if is_current:
                flight.worker = worker
            case Lost(reason=reason) if is_current:
                self._count_loss(flight, reason)

    def _send_files(self, flight: Flight, request: NeedsFiles) -> None:
        try:
            self._client.send_files(flight.task, request)
        except BrokerAwayError:
            pass  # The worker asks again, and the replies after this one are still wanted.
        except (FarmError, OSError) as error:
            self._finish(flight, flight.failure("error", str(error)))

    def _finish(self, flight: Flight, result: TaskResult) -> None:
        self._lanes[flight.task.cpu_id].land(flight)
        for ticket in flight.tickets:
            del self._by_ticket[ticket]
        self._results.append(result)

    def _count_loss(self, flight: Flight, reason: str) -> None:
        flight.losses += 1
        if flight.losses < MAXIMUM_TRIES:
            self._lanes[flight.task.cpu_id].retry(flight)
        else:
            error = f"Its worker was lost in each of {MAXIMUM_TRIES} tries. The last: {reason}"
            self._finish(flight, flight.failure("crashed", error))

    def _check(self) -> None:
        survey = self._client.survey()
        # A task that was no longer held during the survey has its result on the way by now.
        self._receive(0)
        now = time.monotonic()
        self._check_at = now + self._delays.check
        usable = self._admit(survey)
        lanes = [lane for lane in self._lanes.values() if not lane.is_done]
        for lane in lanes:
            had_workers = bool(lane.workers)
            lane.staff([each for each in usable if each.worker.cpu.id == lane.cpu_id])
            if had_workers and not lane.workers and not survey.forgotten:
                self._warn(f"No worker of {lane.cpu_id} is left. {self._waiting()}")
                lane.idle_since = now
            self._find_lost(lane, survey, now)
        # The descriptors that still have workers finish first.
        stalled = [lane for lane in lanes if self._is_stalled(lane, now)]
        if stalled and len(stalled) == len(lanes):
            raise IncompleteError(" ".join(map(self._explain_stall, stalled)))

    def _find_lost(self, lane: Lane, survey: Survey, now: float) -> None:
        # One that was left out since still finishes what it holds.
        workers = [each for each in survey.workers if each.worker.cpu.id == lane.cpu_id]
        held = {ticket for each in workers for ticket in each.held}
        beats = {each.worker.name: each.beat for each in workers}
        stranded = lane.stranded(survey.queued)
        for flight in sorted(lane.flying, key=lambda flight: flight.task.id):
            if survey.forgotten:
                flight.worker = None
            ticket = flight.tickets[-1]
            if ticket in held or (ticket in survey.queued and flight not in stranded):
                flight.sighted()
            elif flight.stays_missing(beats, now, patience=2 * self._delays.heartbeat):
                self._send_again(lane, flight)

    def _send_again(self, lane: Lane, flight: Flight) -> None:
        if flight.worker is not None:
            self._count_loss(flight, f"{flight.worker} died or was cut off while it ran.")
        elif len(flight.tickets) < _MAXIMUM_DELIVERIES:
            lane.retry(flight)
        else:
            raise IncompleteError(
                f"{flight.task.case.name} was sent {_MAXIMUM_DELIVERIES} times and never started. "
                "See the logs of the workers and of the broker."
            )

    def _is_stalled(self, lane: Lane, now: float) -> bool:
        # Workers that are busy with another user's tasks will come to ours.
        if any(presence.held for presence in lane.workers):
            lane.idle_since = None
            return False
        if lane.idle_since is None:
            lane.idle_since = now
        # Finding a task lost takes a few heartbeats, in which live workers may well be idle.
        allowance = self._delays.lease if lane.workers else 0
        return now - lane.idle_since >= self._delays.wait + allowance

    def _explain_stall(self, lane: Lane) -> str:
        if lane.workers:
            return f"The workers of {lane.cpu_id} are alive but take no task. See their logs."
        return (
            f"No worker of {lane.cpu_id} came within {self._delays.wait:g} s. "
            "Start one with `onnx-light worker --broker URL`."
        )

    def _wait_for_broker(self, error: BrokerAwayError) -> None:
        now = time.monotonic()
        if self._away_since is None:
            self._away_since = now
            self._warn(f"The broker went away. {self._waiting()}")
        if now - self._away_since >= self._delays.wait:
            self._fatal = IncompleteError(f"Gave up after {self._delays.wait:g} s. {error}")
        for lane in self._lanes.values():
            lane.idle_since = None
            for flight in lane.flying:
                flight.worker = None  # What is lost now is not the task's doing.
        self._check_at = 0.0
        time.sleep(_RECEIVE_SECONDS)

    def _waiting(self) -> str:
        return f"Waiting up to {self._delays.wait:g} s ({WAIT_VARIABLE})."

    def _admit(self, survey: Survey) -> list[Presence]:
        """Those that may serve. Says of newcomers, and of changes, what the roster would have."""
        workers = [presence.worker for presence in survey.workers]
        reasons = {worker.name: self._objection(worker) for worker in workers}
        usable = [each for each in survey.workers if not reasons[each.worker.name]]
        if self._seen is not None:
            news = [each for each in workers if self._seen.get(each.name, "") != reasons[each.name]]
            grown = {each.cpu.id for each in news if not reasons[each.name]} & self._lanes.keys()
            speeds = unequal_speeds(each.worker for each in usable if each.worker.cpu.id in grown)
            for warning in left_out(news, self._objection) + speeds:
                self._warn(warning)
        self._seen = (self._seen or {}) | reasons
        return usable

    def _objection(self, worker: WorkerInfo) -> str | None:
        return incompatibility(worker) or difference(worker, self._traits.get(worker.cpu.id, {}))
