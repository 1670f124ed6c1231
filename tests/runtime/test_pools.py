"""The pool of buffers and the pool of threads."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx import helper

from onnx_light import Evaluator
from onnx_light.cases.builtin.models import graph_model
from onnx_light.runtime.native import native

X = np.arange(1 << 19, dtype=np.float32)

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
needs_reuse = pytest.mark.skipif(
    "ONNX_LIGHT_SANITIZED" in os.environ, reason="a sanitized build never reuses a buffer"
)


def chain(length, threads):
    nodes = [helper.make_node("Neg", [f"v{i}"], [f"v{i + 1}"]) for i in range(length)]
    model = graph_model(nodes, {"v0": X}, [f"v{length}"])
    model.graph.input[0].type.tensor_type.ClearField("shape")
    evaluator = Evaluator(model, threads)
    return lambda x: evaluator.run(None, {"v0": x})[0]


def holds_in_a_child(condition):
    if (pid := os.fork()) == 0:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(30)
        try:
            os._exit(0 if condition() else 1)
        finally:
            os._exit(2)
    return os.waitpid(pid, 0)[1] == 0


def held_bytes():
    pool = native.pool_statistics()
    return pool["live_bytes"] + pool["cached_bytes"]


def thread_ids():
    return {int(name) for name in os.listdir("/proc/self/task")}


@needs_reuse
def test_steady_runs_ask_the_system_for_no_memory():
    run = chain(5, threads=2)
    run(X)
    allocations = native.pool_statistics()["system_allocations"]
    for _ in range(10):
        run(X)
    assert native.pool_statistics()["system_allocations"] == allocations


@needs_reuse
def test_a_chain_of_elementwise_operators_works_in_one_buffer():
    run = chain(21, threads=1)
    before = held_bytes()
    assert np.array_equal(run(X), -X)
    assert held_bytes() - before < 1.5 * X.nbytes


def test_an_output_is_aligned_and_gives_its_memory_back_with_its_last_view():
    run = chain(1, threads=1)
    output = run(X)
    assert output.ctypes.data % 64 == 0
    live, view = native.pool_statistics()["live_bytes"], output[5:]
    del output
    run(X + 1)
    assert np.array_equal(view, -X[5:])
    del view
    assert native.pool_statistics()["live_bytes"] <= live - X.nbytes


def test_python_threads_may_share_evaluators_and_the_pool():
    runs = [chain(3, threads) for threads in (1, 2, 4)]

    def is_right(index):
        x = X[index : index + 150_000]
        return np.array_equal(runs[index % 3](x), -x)

    with ThreadPoolExecutor(4) as executor:
        assert all(executor.map(is_right, range(120)))


def test_workers_that_fell_asleep_wake_for_the_next_run():
    run = chain(1, threads=3)
    for pause in (0, 0.0009, 0.001, 0.0011, 0.01) * 3:
        time.sleep(pause)
        assert np.array_equal(run(X), -X)


def test_a_forked_child_starts_threads_only_for_large_inputs_and_shares_them():
    first, second = chain(1, threads=3), chain(3, threads=3)
    first(X)

    def check():
        before = thread_ids()
        first(X[:100])
        is_idle = thread_ids() == before
        is_right = np.array_equal(first(X), -X) and np.array_equal(second(X), -X)
        return is_idle and is_right and len(thread_ids() - before) == 2

    assert holds_in_a_child(check)


def test_workers_follow_the_callers_affinity_mask():
    def check():
        run, before = chain(1, threads=3), thread_ids()
        for core in sorted(os.sched_getaffinity(0))[:2]:
            os.sched_setaffinity(0, {core})
            time.sleep(0.05)
            run(X)
            if [os.sched_getaffinity(each) for each in thread_ids() - before] != [{core}] * 2:
                return False
        return True

    assert holds_in_a_child(check)
