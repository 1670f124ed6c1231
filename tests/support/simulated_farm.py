"""A client whose farm and clock are make-believe, for the dispatcher's rules at full delays."""

from collections import deque
from dataclasses import dataclass, field

from onnx_light.measure.host import harness_id
from onnx_light.records.cpu import CpuDescriptor, WorkerInfo
from onnx_light.records.task import PROTOCOL_VERSION, Measurement, TaskResult
from onnx_light.runtime.build import build_id
from onnx_light.tasks.client import BrokerAwayError, Client, Survey
from onnx_light.tasks.delays import Delays
from onnx_light.tasks.messages import Finished, Presence, Started

VERSIONS = {"build": build_id(), "harness": harness_id(), "onnx": "1.24"}


def worker_info(name, cpu_id="cpu", *, isa="avx2", threads=1, slots=1, **fields):
    cpu = CpuDescriptor(
        id=cpu_id,
        model_name="Imagined",
        vendor="",
        architecture="x86_64",
        logical_cores=8,
        physical_cores=8,
        isa=isa,
        threads=threads,
    )
    usual = {"protocol": PROTOCOL_VERSION, "versions": VERSIONS, "runtimes": {"native": "1"}}
    return WorkerInfo(name=name, host=name, cpu=cpu, slots=slots, cores=(0,), **usual | fields)


def completed(task):
    rows = [Measurement(cell=trial.cell, status="completed") for trial in task.trials]
    return TaskResult(task_id=task.id, run_id=task.run_id, measurements=rows)


@dataclass
class SimulatedWorker:
    info: WorkerInfo
    # The orders at work, each with the time at which it ends.
    running: list = field(default_factory=list)
    beat_at: float = 0.0
    beats: int = 0


class SimulatedFarm(Client):
    """Also stands in for the `time` module."""

    is_farm = True

    def __init__(self):
        super().__init__("run")
        self.delays = Delays()
        self.now = 0.0
        self.is_away = False
        self.alive = []
        self.queue = deque()
        self.replies = []
        self.starts = []
        self.dismissed = []
        self.task_seconds = lambda task: 0.5
        self.on_start = lambda worker, task: None
        self.on_tick = lambda: None
        self.result_of = completed
        self._presences = {}
        self._forgotten = False

    def join(self, name, cpu_id="cpu", **fields):
        self.alive.append(SimulatedWorker(worker_info(name, cpu_id, **fields)))
        self._beat(self.alive[-1])
        return self.alive[-1]

    def restart_broker(self):
        self.queue.clear()
        self.replies.clear()
        self._presences.clear()
        self._forgotten = True

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds
        assert self.now < 3600, "the run does not end"
        self.on_tick()
        for worker in list(self.alive):
            self._work(worker)

    def workers(self):
        return [presence.worker for presence in self.survey().workers]

    def submit(self, orders):
        self._reach()
        for order in orders:
            (self.queue.appendleft if order.urgent else self.queue.append)(order)

    def receive(self, timeout):
        self._reach()
        if timeout and not self.replies:
            self.sleep(timeout)
        replies, self.replies = self.replies, []
        return replies

    def send_files(self, task, request):
        raise FileNotFoundError("model.onnx")

    def dismiss(self, ticket):
        self.dismissed.append(ticket)

    def survey(self):
        self._reach()
        workers = [presence for presence, until in self._presences.values() if until > self.now]
        forgotten, self._forgotten = self._forgotten, False
        return Survey(workers, frozenset(order.ticket for order in self.queue), forgotten)

    def withdraw(self):
        self.queue.clear()

    def close(self):
        pass

    def _reach(self):
        if self.is_away:
            raise BrokerAwayError("Cannot use the broker.")

    def _work(self, worker):
        ended = [order for order, end in worker.running if end <= self.now]
        worker.running = [(order, end) for order, end in worker.running if end > self.now]
        if self.is_away:
            return
        self.replies += [Finished(order.ticket, self.result_of(order.task)) for order in ended]
        mine = [order for order in self.queue if order.kind == worker.info.kind]
        for order in mine[: worker.info.slots - len(worker.running)]:
            self.queue.remove(order)
            self.starts.append(order.task.id)
            self.replies.append(Started(order.ticket, worker.info.name))
            worker.running.append((order, self.now + self.task_seconds(order.task)))
            self.on_start(worker, order.task)
        if self.now >= worker.beat_at:
            self._beat(worker)

    def _beat(self, worker):
        worker.beats += 1
        worker.beat_at = self.now + self.delays.heartbeat
        presence = Presence(worker.info, worker.beats, tuple(o.ticket for o, _ in worker.running))
        self._presences[worker.info.name] = presence, self.now + self.delays.worker_life
