"""The dispatcher at its default delays, on a simulated clock."""

import itertools
import random

import msgspec
import pytest

from onnx_light.errors import IncompleteError
from onnx_light.sweep import dispatch
from onnx_light.tasks.messages import Finished, NeedsFiles
from support.farm import make_task
from support.simulated_farm import SimulatedFarm, completed


@pytest.fixture
def farm(monkeypatch):
    farm = SimulatedFarm()
    farm.warnings, farm.results = [], []
    monkeypatch.setattr(dispatch, "time", farm)
    return farm


def run(farm, **counts):
    """The status of each task, having checked that none has two results."""
    numbers = itertools.count()
    tasks = {cpu: [make_task(next(numbers), cpu) for _ in range(n)] for cpu, n in counts.items()}
    for batch in dispatch.Dispatcher(farm, farm.warnings.append).run(tasks):
        farm.results += batch
    assert len({r.task_id for r in farm.results}) == len(farm.results) == sum(counts.values())
    return {result.task_id: result.measurements[0].status for result in farm.results}


def test_tasks_are_drawn_lazily_and_start_in_order(farm):
    farm.join("a", slots=4)
    drawn = itertools.count()
    batches = dispatch.Dispatcher(farm, print).run({"cpu": (make_task(n, "cpu") for n in drawn)})
    done = sum(len(batch) for batch in itertools.islice(batches, 100))
    assert done > 20
    assert next(drawn) <= done + 2 * 4 + 3
    assert farm.starts == [f"task-{n}" for n in range(len(farm.starts))]


def test_a_killed_workers_task_starts_again_within_thirty_seconds(farm):
    victim = farm.join("a")
    farm.join("b")
    farm.task_seconds = lambda task: 5
    times = []

    def on_start(worker, task):
        if task.id == "task-0":
            times.append(farm.now)
        if worker is victim:
            farm.alive.remove(victim)

    farm.on_start = on_start
    assert set(run(farm, cpu=30).values()) == {"completed"}
    assert len(times) == 2
    assert times[1] - times[0] < 30


def test_a_case_of_ten_minutes_runs_once(farm):
    farm.join("a")
    farm.join("b")
    farm.task_seconds = lambda task: 600
    run(farm, cpu=3)
    assert sorted(farm.starts) == ["task-0", "task-1", "task-2"]


def test_the_neighbours_of_a_task_that_kills_workers_are_not_blamed(farm):
    names = (f"worker-{n}" for n in itertools.count())
    farm.join(next(names), slots=8)

    def on_start(worker, task):
        if task.id == "task-3":
            farm.alive.remove(worker)
            farm.join(next(names), slots=8)

    farm.on_start = on_start
    statuses = run(farm, cpu=8)
    assert statuses.pop("task-3") == "crashed"
    assert set(statuses.values()) == {"completed"}
    assert farm.starts.count("task-3") == 3


def test_restarts_of_the_broker_are_not_held_against_a_task(farm):
    worker = farm.join("a")

    def on_tick():
        if worker.running and len(farm.starts) <= 5:
            worker.running.clear()
            farm.restart_broker()

    farm.on_tick = on_tick
    assert run(farm, cpu=1) == {"task-0": "completed"}
    assert len(farm.starts) == 6


@pytest.mark.parametrize(
    "spoil",
    [
        {"task_id": "task-9"},
        {"run_id": "another"},
        {"measurements": []},
        {"measurements": completed(make_task(0, "cpu", case="../other")).measurements},
        {"measurements": completed(make_task(0, "cpu")).measurements * 2},
        {"model": b"unasked"},
    ],
)
def test_a_result_that_does_not_fit_its_task_is_ignored(farm, spoil):
    farm.join("a")
    farm.result_of = lambda task: msgspec.structs.replace(
        completed(task), **(spoil if len(farm.starts) == 1 else {})
    )
    run(farm, cpu=1)
    assert farm.results == [completed(make_task(0, "cpu"))]
    assert farm.warnings == ["Ignored a result that does not fit its task, test_cc_abs."]


def test_files_that_cannot_be_read_make_an_error_row(farm):
    farm.join("a")
    farm.on_start = lambda worker, task: farm.replies.append(
        NeedsFiles(worker.running[0][0].ticket, "0" * 64)
    )
    assert run(farm, cpu=1) == {"task-0": "error"}
    assert "model.onnx" in farm.results[0].measurements[0].error


def test_other_descriptors_finish_before_an_abandoned_one_ends_the_run(farm):
    farm.join("a", "served")
    with pytest.raises(IncompleteError, match="No worker of abandoned came within 30 s"):
        run(farm, served=200, abandoned=1)
    assert len(farm.results) == 200


def test_a_broker_that_stays_away_ends_the_run_after_the_stated_wait(farm):
    farm.join("a")
    farm.on_tick = lambda: setattr(farm, "is_away", farm.now > 5)
    with pytest.raises(IncompleteError, match="Gave up after 30 s"):
        run(farm, cpu=100)
    assert 35 <= farm.now < 36
    assert farm.warnings == ["The broker went away. Waiting up to 30 s (ONNX_LIGHT_WAIT)."]


def test_a_worker_that_takes_nothing_does_not_hold_the_run_for_ever(farm):
    farm.join("a", slots=0)
    with pytest.raises(IncompleteError, match="alive but take no task"):
        run(farm, cpu=1)


def test_a_queue_that_swallows_tasks_does_not_hold_the_run_for_ever(farm):
    farm.join("a")
    farm.on_tick = farm.queue.clear
    with pytest.raises(IncompleteError):
        run(farm, cpu=1)


def test_a_foreign_worker_that_joins_later_is_named_once(farm):
    farm.join("a")
    farm.on_start = lambda worker, task: task.id == "task-5" and farm.join("b", "x", protocol=0)
    run(farm, cpu=30)
    (warning,) = farm.warnings
    assert warning.startswith("Worker b is left out: it speaks protocol 0")


@pytest.mark.parametrize("seed", range(25))
def test_any_mix_of_mishaps_ends_with_one_result_for_each_task(farm, seed):
    chance = random.Random(seed)
    names = (f"worker-{n}" for n in itertools.count())
    for cpu_id in ("x", "x", "y"):
        farm.join(next(names), cpu_id, slots=chance.randint(1, 3))
    farm.task_seconds = lambda task: chance.expovariate(1)

    def replace_a_worker():
        dead = farm.alive.pop(chance.randrange(len(farm.alive)))
        farm.join(next(names), dead.info.cpu.id, slots=dead.info.slots)

    def echo_a_result():
        for order, _ in chance.choice(farm.alive).running:
            farm.replies += [Finished(order.ticket, completed(order.task))] * 2

    mishaps = [
        replace_a_worker,
        echo_a_result,
        farm.restart_broker,
        lambda: farm.queue and farm.queue.pop(),
        lambda: farm.queue and farm.queue.append(farm.queue[0]),
        lambda: setattr(farm, "is_away", True),
    ]

    def on_tick():
        farm.is_away &= chance.random() > 0.1
        if chance.random() < 0.04:
            chance.choice(mishaps)()

    farm.on_tick = on_tick
    for task_id, status in run(farm, x=60, y=30).items():
        assert status == "completed" or farm.starts.count(task_id) >= 3


def test_a_worker_that_asks_for_the_files_of_a_finished_task_is_sent_away(farm):
    farm.join("a")
    late = NeedsFiles(f"{farm.session}.1", "0" * 64)
    farm.on_start = lambda worker, task: task.id == "task-3" and farm.replies.append(late)
    assert set(run(farm, cpu=4).values()) == {"completed"}
    assert farm.dismissed == [late.ticket]


def test_an_idle_kind_of_worker_takes_what_waits_behind_a_long_task_of_another(farm):
    slow = farm.join("slow", allow_plugins=True)
    farm.join("quick")

    def stall(worker, task):
        if worker is slow:
            worker.running[:] = [(order, farm.now + 200) for order, _ in worker.running]

    farm.on_start = stall
    assert set(run(farm, cpu=12).values()) == {"completed"}
    assert farm.now < 210 and not farm.queue
