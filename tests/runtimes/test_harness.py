import io
import os
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from onnx_light.adapters import onnxruntime, openvino
from onnx_light.adapters.harness.bench import Bench
from onnx_light.adapters.harness.wire import receive, send
from onnx_light.cases.identity import _pieces
from onnx_light.measure.caches import cache_sweeps
from onnx_light.runtime.portable import portable
from support.own_cases import FLOAT, floats, make_model, save_model, weighted_model

TYPES = st.sampled_from([np.float32, np.float16, np.int64, np.uint8, np.bool_, np.complex64])
TENSORS = arrays.arrays(TYPES, arrays.array_shapes(min_dims=0, min_side=0, max_side=3))
ODD_ONES = st.sampled_from(
    [None, np.array([["é", ""]], object), np.arange(3).astype(ml_dtypes.bfloat16)]
)
VALUES = st.recursive(
    TENSORS | TENSORS.map(np.transpose) | ODD_ONES,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.integers(), inner, max_size=2),
    max_leaves=5,
)


@settings(derandomize=True, deadline=None, database=None, max_examples=60)
@given(VALUES)
def test_any_value_crosses_to_a_guest_unchanged_and_half_of_one_is_an_end(value):
    send(file := io.BytesIO(), value)
    whole = file.getvalue()
    channel = io.BufferedReader(io.BytesIO(whole * 2 + whole[:-1]))
    for _ in range(2):
        assert list(map(bytes, _pieces(receive(channel)))) == list(map(bytes, _pieces(value)))
    with pytest.raises(EOFError):
        receive(channel)


def bench_of(run, *data_sets):
    adapter = SimpleNamespace(open=lambda model, threads, options: SimpleNamespace(run=run))
    bench = Bench(adapter, "model.onnx", 1, {}, {"isa": "avx2"})
    bench.bind(list(data_sets), True)
    return bench


def test_a_runtime_that_reuses_its_buffers_is_judged_on_each_data_sets_own_outputs():
    buffer = np.zeros(1)
    bench = bench_of(lambda feeds: [np.negative(feeds["x"], buffer)], {"x": 1.0}, {"x": 2.0})
    bench.time(2, 1.0)
    assert bench.outputs() == [[-1.0], [-2.0]]


def test_emptying_the_caches_precedes_each_iteration_and_is_no_part_of_time_or_memory(monkeypatch):
    events, cores = [], os.sched_getaffinity(0)
    bench = bench_of(lambda feeds: events.append("run"), {})
    peak = bench.peak_bytes()
    bench.keep_cold(dict.fromkeys(cores, 1 << 20))
    evict = bench._evict
    monkeypatch.setattr(bench, "_evict", lambda: (evict(), events.append("evict")))
    assert len(bench.time(3, 60.0)) == 3 and events == ["evict", "run"] * 3
    assert bench.peak_bytes() == peak and os.sched_getaffinity(0) == cores


def test_a_shared_cache_is_swept_once(tmp_path):
    for core in (0, 1):
        for index, size, sharers in ((2, "1024K", core), (3, "8192K", "0-1")):
            (cache := tmp_path / f"cpu{core}/cache/index{index}").mkdir(parents=True)
            (cache / "size").write_text(size)
            (cache / "shared_cpu_list").write_text(str(sharers))
    assert cache_sweeps([0, 1], tmp_path) == {0: 27 << 20, 1: 3 << 20}


def test_a_peer_may_fold_weights_that_are_listed_as_inputs_unless_they_are_fed(tmp_path):
    nodes = [
        onnx.helper.make_node("Sqrt", ["w"], ["root"]),
        onnx.helper.make_node("Add", ["x", "root"], ["y"]),
    ]
    declared = dict.fromkeys("xw", (FLOAT, [2]))
    model = make_model(nodes, declared, {"y": (FLOAT, [2])}, {"w": floats(4, 9)})

    def operators_run(fed):
        session = onnxruntime.open(portable(model, fed).SerializeToString(), 1, {})
        feeds = dict.fromkeys(fed, floats(1, 1))
        return [step["op"] for step in session.profile(feeds, 1, str(tmp_path))]

    assert operators_run(["x"]) == ["Add"] and operators_run(["x", "w"]) == ["Sqrt", "Add"]


def test_the_advice_sets_onnxruntime_up_as_it_was_measured(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_model(weighted_model(floats(1, 2)), tmp_path / "model.onnx")
    given = {"graph_optimization_level": "basic", "allow_spinning": 0, "enable_mem_pattern": 0}
    exec(onnxruntime.advice(3, given), made := {})
    advised = made["session"].get_session_options()
    measured = onnxruntime.open("model.onnx", 3, given).run.func.__self__.get_session_options()
    for options in (advised, measured):
        assert options.graph_optimization_level.name == "ORT_ENABLE_BASIC"
        assert (options.intra_op_num_threads, options.enable_mem_pattern) == (3, False)
        assert options.get_session_config_entry("session.intra_op.allow_spinning") == "0"


def test_openvino_keeps_a_models_precision(tmp_path):
    weights = np.random.default_rng(0).standard_normal((64, 64), np.float32)
    node, declared = onnx.helper.make_node("MatMul", ["x", "w"], ["y"]), (FLOAT, weights.shape)
    model = make_model([node], {"x": declared}, {"y": declared}, {"w": weights})
    session = openvino.open(str(save_model(model, tmp_path / "m.onnx")), 1, {})
    np.testing.assert_allclose(session.run({"x": weights})[0], weights @ weights, atol=1e-4)
