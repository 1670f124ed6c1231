import numpy as np
import onnx
import pytest

from onnx_light.adapters import native, onnxruntime, openvino
from onnx_light.cases.case import Case, DataSet
from onnx_light.cases.protos import node_name
from onnx_light.measure.attribution import Hint, attribute_nodes
from onnx_light.measure.profiles import describe_steps

RESIDUAL = """<ir_version: 8, opset_import: ["": 17]>
    g (float[1,16,8,8] x) => (float[1,16,8,8] y) {
        w = ConstantOfShape <value = float[1] {0.5}> (shape)
        shape = Constant <value = int64[4] {16, 16, 1, 1}> ()
        first = Conv(x, w)
        positive = Relu(first)
        second = Conv(positive, w)
        sum = Add(second, positive)
        y = Softmax(sum)
    }"""
WORKING = ["first", "positive", "second", "sum", "y"]


def residual():
    model = onnx.parser.parse_model(RESIDUAL)
    model.graph.node.insert(0, model.graph.node.pop(1))
    return model


@pytest.mark.parametrize(
    ("hints", "expected"),
    [
        (
            [
                ("Reorder", "x_a"),
                ("Conv", "positive_nchwc"),
                ("Conv", "second/x"),
                ("Softmax", "y"),
            ],
            [[], ["first", "positive"], ["second", "sum"], ["y"]],
        ),
        (
            [("Conv", "first"), ("Relu", "positive"), ("Mystery", "?"), ("Softmax", "Softmax_5")],
            [["first"], ["positive"], ["second", "sum"], ["y"]],
        ),
    ],
)
def test_nodes_that_were_fused_away_go_to_the_step_that_the_wiring_points_to(hints, expected):
    hints = [Hint(op, [name]) for op, name in hints]
    steps = attribute_nodes(residual(), {"x", *WORKING}, hints)
    assert [list(map(node_name, nodes)) for nodes in steps] == expected


@pytest.mark.parametrize("adapter", [native, onnxruntime, openvino])
def test_each_profiler_covers_each_working_node_once_and_counts_the_same_work(adapter, tmp_path):
    onnx.save(model := residual(), path := tmp_path / "model.onnx")
    feeds = {"x": np.ones((1, 16, 8, 8), np.float32)}
    raw = adapter.open(str(path), 1, {}).profile(feeds, 3, str(tmp_path))
    steps = describe_steps(Case("residual", model, [DataSet(feeds, None)]), [raw])
    assert sorted(name for step in steps for name in step.nodes if name in WORKING) == WORKING
    products = [step for step in steps if {"first", "second"} & set(step.nodes)]
    assert len(products) == 2
    assert all(step.flops >= 2 * 16 * 16 * 64 and step.bytes >= 2 * 4096 for step in products)
