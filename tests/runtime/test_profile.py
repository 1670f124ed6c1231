import numpy as np
from onnx import numpy_helper

from onnx_light import Evaluator
from onnx_light.machine.descriptor import describe_cpu
from onnx_light.runtime.ceilings import measure_peak
from support.graphs import parse

X = np.ones((4, 100), np.float32)


def test_a_profile_gives_the_steps_in_order_with_their_real_shapes_and_work():
    text = "g (float[n, 100] x) => (float[] y) { [dense] p = MatMul(x, w)  y = Sqrt(p) }"
    model = parse(text)
    model.graph.initializer.append(numpy_helper.from_array(np.ones((100, 50), np.float32), "w"))
    product, root = Evaluator(model, 1).profile({"x": X})
    assert (product.nodes, product.op, product.implementation) == (["dense"], "MatMul", "portable")
    assert (product.input_shapes, product.output_shapes) == ([[4, 100], [100, 50]], [[4, 50]])
    assert (product.flops, product.bytes) == (2 * 4 * 100 * 50, 4 * (400 + 5000 + 200))
    assert root.nodes == ["y"] and product.seconds > 0 < root.seconds


def test_steps_of_subgraphs_count_once_and_only_if_they_run():
    text = """g (float[4, 100] x, bool c) => (float[] y) <int64 turns = {7}> {
        [loop] y = Loop(turns, , x) <body = b (int64 i, bool go, float a) => (bool go, float r) {
            [choice] r = If(c) <then_branch = t () => (float[] p) { [taken] p = Neg(a) },
                                else_branch = e () => (float[] q) { [skipped] q = Abs(a) }> }> }"""
    evaluator, feeds = Evaluator(parse(text), 1), {"x": X, "c": np.array(True)}
    steps = evaluator.plan.time_steps(feeds, 3, 1)
    assert [(*step.nodes, step.calls) for step in steps] == [
        ("loop", 1),
        ("choice", 7),
        ("taken", 7),
    ]
    assert [step.op for step in evaluator.profile(feeds, 1)] == ["Loop", "If", "Neg"]
    assert np.array_equal(evaluator.run(None, feeds)[0], -X)


def test_the_peak_is_within_what_a_core_can_physically_do():
    peak = measure_peak(describe_cpu("baseline", 1), seconds=0)
    assert 1e7 < peak.flops_per_second < 1e12
    assert 1e6 < peak.bytes_per_second < 1e12
