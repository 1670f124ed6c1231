import numpy as np
import pytest
from onnx import helper, numpy_helper

from onnx_light import Evaluator
from onnx_light.cases.builtin import builtin_cases
from onnx_light.cases.builtin.families.networks import NETWORKS, load_network
from onnx_light.runtime.peer import OnnxruntimeSession


@pytest.mark.parametrize("network", NETWORKS)
def test_a_network_gives_the_output_that_ships_with_it(network):
    (declared,) = (case for name, case in builtin_cases().items() if f"light_{network}" in name)
    case = declared.materialize()
    assert set(declared.operators) == {node.op_type for node in case.model.graph.node}
    (data,) = case.data_sets
    (y,) = Evaluator(case.model, 2).run(None, data.inputs)
    np.testing.assert_allclose(y, data.expected[0], rtol=case.rtol, atol=case.atol)


def randomize_weights(model, rng):
    """The shipped weights are all equal, so they would hide any mix-up of channels."""
    graph = model.graph
    constants = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    roles = {name: (node.op_type, i) for node in graph.node for i, name in enumerate(node.input)}
    for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        constants[node.output[0]] = np.empty(constants.pop(node.input[0]), np.float32)
        graph.node.remove(node)
    del graph.initializer[:]
    for name, value in constants.items():
        if value.dtype == np.float32:
            value = 2 * rng.random(value.shape, np.float32) - 1
            if value.ndim > 1:
                value *= np.float32(np.sqrt(4 * len(value) / value.size))
            elif roles.get(name) in [("BatchNormalization", 1), ("BatchNormalization", 4)]:
                value = 1 + value / 2
            else:
                value /= 10
        graph.initializer.append(numpy_helper.from_array(value, name))


@pytest.mark.parametrize("network", ["resnet50", "shufflenet", "squeezenet"])
def test_a_network_with_random_weights_agrees_with_onnxruntime(network):
    rng = np.random.default_rng(1)
    model, feeds = load_network(network)
    randomize_weights(model, rng)
    logits = model.graph.node[-1].input[0]
    model.graph.output.append(helper.make_empty_tensor_value_info(logits))
    feeds = {name: rng.standard_normal(x.shape, np.float32) for name, x in feeds.items()}
    (expected,) = OnnxruntimeSession(model, 1).run([logits], feeds)
    assert expected.std() > 0.1 * np.abs(expected).mean() > 0
    (actual,) = Evaluator(model, 2).run([logits], feeds)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5 * np.abs(expected).max())
