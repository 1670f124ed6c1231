"""Celery's own tools work against a worker, and each of its internals that we lean on holds."""

import inspect
import os
import subprocess
import sys
import time
from contextlib import closing

import billiard.pool
import celery
import psutil
import pytest
from celery.apps.worker import Worker
from celery.concurrency import asynpool, prefork
from celery.worker.consumer import Consumer
from kombu.transport import redis as kombu_redis
from kombu.transport import virtual

from onnx_light.sweep.dispatch import Dispatcher
from onnx_light.tasks.connect import open_client
from onnx_light.tasks.messages import Finished, Lost
from support.farm import Farm, cores_taken, faulty_command, make_task, new_order
from support.processes import wait_for
from support.redis_server import RedisServer

FAULTS = {
    "test_cc_neg": "hang",
    "test_cc_not": "kill-pool-process",
    "test_cc_mul": "slow-cache",
    "test_cc_sub": "kill-supervisor",
}


@pytest.fixture(scope="module")
def farm(tmp_path_factory):
    with closing(Farm(RedisServer(), tmp_path_factory.mktemp("farm"))) as farm:
        farm.start("--threads", 1, "--max-tasks-per-child", 1, command=faulty_command(FAULTS))
        yield farm


@pytest.fixture
def worker(farm):
    return farm.workers[0]


@pytest.fixture
def client(farm):
    with open_client("run", farm.url) as client:
        yield client


@pytest.fixture
def monitor(farm):
    with celery.Celery(broker=farm.url, set_as_current=False) as app:
        yield app


def outcome(client):
    def ended():
        client.survey()
        return [reply for reply in client.receive(0.1) if isinstance(reply, Finished | Lost)]

    return wait_for(ended, what="the end of the task")[0]


def submit_with_limit(client, task, time_limit):
    order = new_order(client, task)
    client.submit([type(order)(order.ticket, task, order.kind, time_limit)])


@pytest.mark.parametrize(
    ("owner", "name", "parameters"),
    [
        (asynpool.Worker, "after_fork", ""),
        (asynpool.Worker, "_ensure_messages_consumed", "completed"),
        (asynpool.Worker, "_do_exit", "pid exitcode exc"),
        (asynpool.AsynPool, "_event_process_exit", "hub proc"),
        (asynpool.AsynPool, "_on_hard_timeout", "job"),
        (asynpool.AsynPool, "process_flush_queues", "proc"),
        (asynpool.AsynPool, "register_with_event_loop", "hub"),
        (Consumer, "ensure_connected", "conn"),
        (Worker, "install_platform_tweaks", "worker"),
        (kombu_redis.Channel, "_connparams", "asynchronous"),
        (kombu_redis.Channel, "_brpop_read", "options"),
        (kombu_redis.Channel, "_q_for_pri", "queue pri"),
        (virtual.Transport, "_deliver", "message queue"),
    ],
)
def test_each_method_that_we_override_is_there_to_be_overridden(owner, name, parameters):
    assert list(inspect.signature(getattr(owner, name)).parameters)[1:] == parameters.split()


def test_each_setting_that_we_override_is_still_read():
    polled = billiard.pool.Worker._ensure_messages_consumed.__code__.co_names
    assert {f"GUARANTEE_MESSAGE_CONSUMPTION_RETRY_{x}" for x in ("INTERVAL", "LIMIT")} < set(polled)
    assert prefork.TaskPool.Pool is asynpool.AsynPool
    assert kombu_redis.Channel.do_restore and kombu_redis.Channel.ack_emulation


def test_each_task_has_a_pool_process_of_its_own(client, worker, monitor):
    def pool():
        return {process.pid for process in psutil.Process(worker.process.pid).children()}

    before, count = pool(), 8 * worker.info.slots
    tasks = [make_task(n, worker.info.cpu.id) for n in range(count)]
    assert sum(map(len, Dispatcher(client, print).run({worker.info.cpu.id: tasks}))) == count
    wait_for(lambda: len(pool() - before) == worker.info.slots, what="a new pool")
    stats = monitor.control.inspect(limit=1, timeout=20).stats()[worker.info.name]
    assert stats["total"].keys() == {"onnx_light.measure"}
    assert stats["pool"]["max-tasks-per-child"] == 1


def test_the_hard_limit_ends_a_task_whose_supervisor_is_stuck(client, worker):
    submit_with_limit(client, make_task(0, worker.info.cpu.id, "test_cc_neg"), 0.3)
    assert "TimeLimitExceeded" in outcome(client).reason
    # One child is the nursery, which keeps a supervisor for none but living pool processes.
    main = psutil.Process(worker.process.pid)
    wait_for(lambda: len(main.children(recursive=True)) == len(main.children()), what="its end")
    submit_with_limit(client, make_task(1, worker.info.cpu.id), 60)
    wait_for(lambda: isinstance(outcome(client), Finished))


def test_waiting_for_cores_and_for_the_cache_does_not_count_towards_the_hard_limit(client, worker):
    with cores_taken(worker.locks):
        submit_with_limit(client, make_task(0, worker.info.cpu.id, "test_cc_mul"), 0.6)
        worker.wait_until_busy()
        time.sleep(0.6)
    assert outcome(client).result.measurements[0].status == "completed"


@pytest.mark.parametrize(
    ("case", "words"), [("test_cc_not", "SIGKILL"), ("test_cc_sub", "supervised it died")]
)
def test_a_task_that_kills_what_runs_it_is_crashed_and_the_worker_lives(
    client, worker, case, words
):
    cpu_id = worker.info.cpu.id
    tasks = [make_task(0, cpu_id, case), make_task(1, cpu_id)]
    results = [r for batch in Dispatcher(client, print).run({cpu_id: tasks}) for r in batch]
    crashed, completed = (r.measurements[0] for r in sorted(results, key=lambda r: r.task_id))
    assert (crashed.status, completed.status) == ("crashed", "completed")
    assert words in crashed.error


def test_a_worker_whose_children_are_all_killed_goes_on(client, worker):
    children = psutil.Process(worker.process.pid).children()
    for child in children:
        child.kill()
    tasks = [make_task(n, worker.info.cpu.id) for n in range(3)]
    results = [
        r for batch in Dispatcher(client, print).run({worker.info.cpu.id: tasks}) for r in batch
    ]
    assert [r.measurements[0].status for r in results] == ["completed"] * 3
    assert not any(child.is_running() for child in children)


def test_the_celery_command_inspects_a_busy_worker(farm, client, worker):
    command = [
        sys.executable,
        "-m",
        "celery",
        "-A",
        "onnx_light.tasks.monitor",
        "inspect",
        "active",
    ]
    with cores_taken(worker.locks):
        orders = [
            new_order(client, make_task(n, worker.info.cpu.id)) for n in range(worker.info.slots)
        ]
        client.submit(orders)
        worker.wait_until_busy()
        shown = subprocess.run(
            [*command, "--json", "-t", "20", "-d", worker.info.name],
            env=os.environ | {"ONNX_LIGHT_BROKER": farm.url},
            capture_output=True,
            text=True,
        )
    assert orders[0].ticket in shown.stdout, shown.stderr
    assert "onnx_light.measure" in shown.stdout


def test_a_monitor_such_as_flower_gets_the_events_of_worker_and_tasks(client, worker, monitor):
    order, events = new_order(client, make_task(0, worker.info.cpu.id)), {}

    def note(event):
        if event["type"] == "worker-heartbeat" and not events:
            client.submit([order])
            events["worker-heartbeat"] = event
        elif event.get("uuid") == order.ticket:
            events[event["type"]] = event

    assert monitor.control.enable_events(reply=True, limit=1, timeout=20)
    with monitor.connection() as connection:
        receiver = monitor.events.Receiver(connection, handlers={"*": note})
        for _ in receiver.itercapture(timeout=20, wakeup=True):
            if "task-succeeded" in events:
                break
    assert list(events) == ["worker-heartbeat", "task-received", "task-started", "task-succeeded"]
    assert events["task-succeeded"]["result"] == "'completed'"


def test_an_idle_worker_uses_next_to_no_cpu(worker):
    wait_for(lambda: not worker.presence().held, what="an idle worker")
    main = psutil.Process(worker.process.pid)

    def used():
        return sum(sum(each.cpu_times()[:2]) for each in (main, *main.children(recursive=True)))

    before = used()
    time.sleep(0.6)
    assert used() - before < 0.06
