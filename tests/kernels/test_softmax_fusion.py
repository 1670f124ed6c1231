import numpy as np
import pytest
from onnx.helper import make_node

from onnx_light.cases.builtin.models import graph_model
from onnx_light.runtime.plan import Plan
from support.kernels import check_model

FEEDS = {
    name: np.random.default_rng(i).random((4, 4, 4), np.float32) for i, name in enumerate("xz")
}
each_kind = pytest.mark.parametrize("op_type", ["Softmax", "LogSoftmax"])


def spelled_out(op_type, opset=18, peak_of="x", axes=([1], [-2]), keepdims=1, outputs=("y",)):
    constants = {}

    def reduction(name, source, target, listed):
        if opset < 18:
            return make_node(name, [source], [target], axes=listed, keepdims=keepdims)
        constants[f"{target}_axes"] = np.array(listed)
        return make_node(name, [source, f"{target}_axes"], [target], keepdims=keepdims)

    nodes = [
        reduction("ReduceMax", peak_of, "peak", axes[0]),
        make_node("Sub", ["x", "peak"], ["shifted"]),
        make_node("Exp", ["shifted"], ["e"]),
        reduction("ReduceSum", "e", "sum", axes[1]),
    ]
    if op_type == "Softmax":
        nodes.append(make_node("Div", ["e", "sum"], ["y"]))
    else:
        nodes += [make_node("Log", ["sum"], ["log"]), make_node("Sub", ["shifted", "log"], ["y"])]
    return graph_model(nodes, FEEDS, outputs, constants, {"": opset})


def checked_kernels(model):
    check_model(model, FEEDS)
    plan = Plan(model, threads=1)
    plan.run(FEEDS)
    return {kernel for kernel, _ in plan.kernels_used()}


@each_kind
@pytest.mark.parametrize("opset", [11, 18])
def test_a_spelled_out_softmax_runs_as_one_kernel(op_type, opset):
    assert checked_kernels(spelled_out(op_type, opset)) == {op_type}


@each_kind
@pytest.mark.parametrize(
    "change",
    [
        {"peak_of": "z"},
        {"axes": ([1], [2])},
        {"axes": ([1, 2], [1, 2])},
        {"keepdims": 0},
        {"outputs": ("y", "e")},
        {"outputs": ("y", "peak")},
    ],
    ids=str,
)
def test_a_graph_that_only_resembles_one_is_left_alone(op_type, change):
    assert op_type not in checked_kernels(spelled_out(op_type, **change))
