"""How a measuring process is confined."""

import os
import resource
import subprocess
import sys
from types import SimpleNamespace

import msgspec
import pytest

from onnx_light.machine.topology import allowed_cores
from onnx_light.measure import lifetime
from onnx_light.measure.slot import Slot
from onnx_light.records.task import Measurement, TaskResult
from onnx_light.tasks import execution
from support.farm import make_task
from support.simulated_farm import worker_info


def test_detaching_closes_what_is_open_without_counting_to_the_limit(monkeypatch):
    monkeypatch.delattr(os, "closerange")
    parent, (reader, writer) = os.getpid(), os.pipe()
    high = os.dup2(reader, resource.getrlimit(resource.RLIMIT_NOFILE)[0] - 1)
    if (pid := os.fork()) == 0:
        try:
            lifetime.detach(parent, keep_open=[writer])
            still = [fd for fd in (reader, writer, high) if os.path.exists(f"/proc/self/fd/{fd}")]
            os._exit(still != [writer])
        finally:
            os._exit(2)
    for descriptor in (reader, writer, high):
        os.close(descriptor)
    assert os.waitpid(pid, 0)[1] == 0


def test_slots_share_the_memory(monkeypatch):
    monkeypatch.setattr(lifetime, "_memory_at", lambda _: (10, 4000))
    assert [lifetime.memory_limit(slots) for slots in (1, 3)] == [3010, 1010]


@pytest.mark.parametrize(("error", "shares"), [("Out of memory", [2, 1]), ("Bad shape", [2])])
def test_a_case_too_large_for_its_share_runs_again_alone(monkeypatch, error, shares):
    seen, held = [], []
    hold = execution.hold_cores

    def measure(task, slot):
        seen.append(slot.sharers)
        row = Measurement(cell=task.trials[0].cell, status="error", error=error)
        return TaskResult(task_id=task.id, run_id=task.run_id, measurements=[row])

    monkeypatch.setattr(execution, "hold_cores", lambda cores: held.append([*cores]) or hold(cores))
    uplink = SimpleNamespace(reply=lambda _: True, localize=lambda _, task: task)
    slots, nursery = [Slot((0,), ""), Slot((1,), "")], SimpleNamespace(run=measure)
    executor = execution.Executor(worker_info("a"), slots, uplink, nursery)
    executor.execute("run.1", msgspec.json.encode(make_task(0, "cpu")).decode(), 1)
    assert (seen, held) == (shares, [[1], [0, 1]][: len(shares)])


@pytest.mark.parametrize("isolated", [True, False])
def test_on_isolated_cores_a_helper_thread_gets_a_core_of_its_own(monkeypatch, isolated):
    if len(cores := allowed_cores()) < 2:
        pytest.skip("MISSING a second core")
    monkeypatch.setattr(lifetime, "isolated_cores", lambda: frozenset(cores if isolated else ()))
    script = "import threading; t = threading.Thread(target=input); t.start(); print(t.native_id)"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-uc", script], **pipes) as process:
        helper = int(process.stdout.readline())
        lifetime.spread_threads(process.pid, cores)
        masks = [len(os.sched_getaffinity(thread)) for thread in (process.pid, helper)]
        process.kill()
    assert masks == [len(cores), 1 if isolated else len(cores)]
