"""The real `backend` command on 5,000 and 50,000 tasks: memory, time and rows per second.

To find the collector's own limit, a stand-in for 256 slots answers each task at once with a copy of
one real row. With --real-workers a worker measures them instead, which takes minutes.
Needs redis-server.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
import redis
from farm_common import (
    COMMAND,
    SMALLEST_CASE,
    make_task,
    private_redis,
    wait_for_workers,
    workers,
)
from targets import show

from onnx_light.cases.selection import select_cases
from onnx_light.machine.topology import allowed_cores
from onnx_light.measure.host import describe_worker, resolve_isa
from onnx_light.measure.supervisor import Slot, run_task
from onnx_light.records.cpu import CpuDescriptor
from onnx_light.records.run import CaseQuery
from onnx_light.records.task import Measurement, Task, TaskResult
from onnx_light.tasks.messages import Finished, Presence, Started, encode_reply, session_of
from onnx_light.tasks.redis_broker import (
    WORKERS_KEY,
    queue_key,
    replies_key,
    starts_key,
    worker_key,
)

CASES = 50
SLOTS = 256


def measure_once(cpu: CpuDescriptor, samples: int) -> Measurement:
    task = make_task(0, cpu.id, SMALLEST_CASE, samples)
    (measurement,) = run_task(task, Slot(allowed_cores()[:1], cpu.isa)).measurements
    return msgspec.structs.replace(measurement, uses_kernel=True)


def copied_result(task: Task, measurement: Measurement) -> TaskResult:
    copy = msgspec.structs.replace(measurement, cell=task.trials[0].cell)
    return TaskResult(task_id=task.id, run_id=task.run_id, measurements=[copy])


def answer_at_once(url: str, samples: int) -> None:
    info = describe_worker("stand-in", [(0,)] * SLOTS, resolve_isa(None))
    info = msgspec.structs.replace(info, runtimes={"native": info.versions["build"]})
    measurement = measure_once(info.cpu, samples)
    client = redis.Redis.from_url(url, socket_timeout=None)
    client.set(worker_key(info.name), msgspec.json.encode(Presence(info)))
    client.sadd(WORKERS_KEY, info.name)
    queue = queue_key(info.kind)
    while True:
        _, first = client.brpop(queue)
        batch = client.pipeline(transaction=False)
        for message in map(msgspec.json.decode, [first, *(client.rpop(queue, SLOTS) or ())]):
            ticket = message["headers"]["id"]
            task = msgspec.json.decode(msgspec.json.decode(message["body"])[0][0], type=Task)
            session, result = session_of(ticket), copied_result(task, measurement)
            batch.rpush(starts_key(session), encode_reply(Started(ticket, info.name)))
            batch.rpush(replies_key(session), encode_reply(Finished(ticket, result)))
        batch.execute()


@contextmanager
def stand_in(url: str, samples: int) -> Iterator[None]:
    process = multiprocessing.Process(target=answer_at_once, args=(url, samples))
    process.start()
    try:
        wait_for_workers(url, 1)
        yield
    finally:
        process.kill()
        process.join()


def sweep(url: str, tasks: int) -> tuple[float, float]:
    """The seconds and the peak megabytes of the command, from its start to its JSON report."""
    names = [case.name for case in select_cases(CaseQuery(source="builtin")).cases[:CASES]]
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        command = [
            *(*COMMAND, "backend", "--broker", url, "--source", "builtin"),
            *("--regex", f"^({'|'.join(names)})$"),
            *("--kernel", "Abs", "--dtype", "FLOAT", "--no-confirm", "-o", str(report)),
            *("--parameter", f"parallel.minimum_elements=default,1..{tasks // CASES - 1}+1"),
        ]
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        counted = msgspec.defstruct("Counted", [("counts", dict[str, int])])
        counts = msgspec.json.decode(report.read_bytes(), type=counted).counts
    if status or counts != {"completed": tasks}:
        sys.exit(f"The sweep of {tasks:,} tasks ended with {counts}.")
    megabytes = usage.ru_maxrss * 1024 / 1e6
    print(f"{tasks:,} tasks: {seconds:.1f} s, {megabytes:.0f} MB")
    return seconds, megabytes


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--real-workers", action="store_true")
    parser.add_argument("--samples", type=int, default=100, help="in each row of the stand-in")
    arguments = parser.parse_args()
    real = arguments.real_workers
    flags = ("--threads", 1, "--max-tasks-per-child", 0)
    with private_redis() as url, workers(url, flags) if real else stand_in(url, arguments.samples):
        small, _ = sweep(url, 5_000)
        large, megabytes = sweep(url, 50_000)
    met = [
        show("peak memory of the command at 50,000 tasks", megabytes, "MB", at_most=400),
        show("time for ten times the tasks", large / small, "×", at_most=11),
    ]
    if not real:
        rate = 50_000 / large
        met.append(show("rows absorbed, the report included", rate, "rows/s", at_least=1000))
        print(f"One run can feed {rate / 10:,.0f} slots at 0.1 s a task, and {rate:,.0f} at 1 s.")
    return all(met)


if __name__ == "__main__":
    sys.exit(not main())
