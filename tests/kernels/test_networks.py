import numpy as np
import pytest

from onnx_light import Evaluator
from onnx_light.cases.builtin import builtin_cases
from onnx_light.cases.builtin.oracles import onnxruntime_outputs


# Between them they have every operator of the nine, and none has a large dense layer.
@pytest.mark.parametrize(
    "network", ["inception_v1", "inception_v2", "resnet50", "shufflenet", "squeezenet"]
)
def test_a_network_gives_the_logits_of_its_oracle_and_of_onnxruntime(network):
    (declared,) = (case for name, case in builtin_cases().items() if f"light_{network}" in name)
    case = declared.materialize()
    assert set(declared.operators) == {node.op_type for node in case.model.graph.node}
    (data,) = case.data_sets
    logits = data.expected[-1]
    assert 0.1 < logits.std() < 20
    for outputs in (
        Evaluator(case.model, 2).run(None, data.inputs),
        onnxruntime_outputs(case.model, data.inputs),
    ):
        np.testing.assert_allclose(outputs[-1], logits, rtol=0, atol=2e-5 * np.abs(logits).max())
