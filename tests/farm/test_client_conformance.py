"""What the dispatcher relies on, of the embedded client and of the Redis client alike."""

import time

import onnx
import pytest

from onnx_light.measure.host import resolve_isa
from onnx_light.runtime.build import build_id
from onnx_light.sweep.dispatch import Dispatcher
from onnx_light.tasks.connect import PoolOptions, open_client
from onnx_light.tasks.messages import Failed, Finished, Started
from support.farm import cores_taken, make_task, new_order
from support.processes import wait_for


@pytest.fixture(scope="module", params=["embedded", "redis"])
def connection(request, private_home):
    broker, locks = None, private_home / "locks"
    if request.param == "redis":
        farm = request.getfixturevalue("staffed_farm")
        broker, locks = farm.url, farm.workers[0].locks
    with open_client("run", broker or PoolOptions(1, resolve_isa(None), fork=False)) as client:
        yield client, locks


@pytest.fixture
def client(connection):
    return connection[0]


@pytest.fixture
def locks(connection):
    return connection[1]


@pytest.fixture
def worker(client):
    (worker,) = client.workers()
    return worker


def submit(client, tasks, **keywords):
    orders = [new_order(client, task, **keywords) for task in tasks]
    client.submit(orders)
    return [order.ticket for order in orders]


def replies_until(client, kind, count):
    replies = []

    def enough():
        client.survey()
        replies.extend(client.receive(0.1))
        return sum(isinstance(reply, kind) for reply in replies) >= count

    wait_for(enough, seconds=60, what=f"{count} × {kind.__name__}")
    return replies


def held(client):
    return {ticket for presence in client.survey().workers for ticket in presence.held}


def test_the_worker_says_what_it_is(worker):
    assert (worker.cpu.threads, worker.versions["build"]) == (1, build_id())
    assert worker.slots >= 1


def test_a_task_is_started_and_then_finished_in_a_pinned_process(client, worker):
    (ticket,) = submit(client, [make_task(1, worker.cpu.id)])
    started, finished = replies_until(client, Finished, 1)
    assert isinstance(started, Started)
    assert started.ticket == finished.ticket == ticket
    (measurement,) = finished.result.measurements
    assert (measurement.status, measurement.verified) == ("completed", True)
    assert len(measurement.cores) == 1
    assert measurement.cores[0] in worker.cores


def test_a_model_comes_back_with_the_result(client, worker):
    submit(client, [make_task(1, worker.cpu.id, return_model=True)])
    model = replies_until(client, Finished, 1)[-1].result.model
    assert onnx.load_from_string(model).graph.name == "test_cc_abs"


def test_receiving_nothing_takes_the_timeout_and_no_cpu(client):
    client.receive(0)
    wall, cpu = time.monotonic(), time.process_time()
    assert client.receive(0.2) == []
    assert time.monotonic() - wall >= 0.19
    assert time.process_time() - cpu < 0.05


def test_a_slot_takes_one_task_and_the_rest_stay_queued_until_withdrawn(client, worker, locks):
    with cores_taken(locks):
        tickets = submit(client, [make_task(n, worker.cpu.id) for n in range(worker.slots + 3)])
        replies_until(client, Started, worker.slots)
        wait_for(lambda: held(client) == set(tickets[: worker.slots]), what="held tasks")
        assert client.survey().queued == set(tickets[worker.slots :])
        client.withdraw()
        assert not client.survey().queued
    finished = replies_until(client, Finished, worker.slots)
    assert {reply.ticket for reply in finished} == set(tickets[: worker.slots])
    wait_for(lambda: not held(client), what="an idle worker")
    assert client.receive(0) == []


def test_a_retry_overtakes_the_queue(client, worker, locks):
    count = 3 * worker.slots
    with cores_taken(locks):
        submit(client, [make_task(n, worker.cpu.id) for n in range(count)])
        replies_until(client, Started, worker.slots)
        (urgent,) = submit(client, [make_task(count, worker.cpu.id)], urgent=True)
    replies = replies_until(client, Finished, count + 1)
    assert (
        urgent in [reply.ticket for reply in replies if isinstance(reply, Started)][: worker.slots]
    )


def test_a_task_of_another_protocol_is_refused_with_the_reason(client, worker):
    submit(client, [make_task(1, worker.cpu.id, protocol=99)])
    assert "protocol 99" in replies_until(client, Failed, 1)[-1].reason


def test_the_dispatcher_gets_one_result_for_each_task_from_a_process_of_its_own(client, worker):
    tasks = [make_task(n, worker.cpu.id) for n in range(25)]
    warnings = []
    batches = Dispatcher(client, warnings.append).run({worker.cpu.id: tasks})
    results = [result for batch in batches for result in batch]
    assert sorted(result.task_id for result in results) == sorted(task.id for task in tasks)
    assert len({result.measurements[0].pid for result in results}) == len(tasks)
    assert not warnings


def test_a_consumer_that_stops_early_leaves_nothing_queued(client, worker, locks):
    tasks = (make_task(n, worker.cpu.id) for n in range(10**9))
    with cores_taken(locks):
        batches = Dispatcher(client, print).run({worker.cpu.id: tasks})
        next(batches)
        assert client.survey().queued
        batches.close()
        assert not client.survey().queued
