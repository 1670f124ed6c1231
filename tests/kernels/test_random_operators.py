import numpy as np
import pytest
from onnx import TensorProto

from onnx_light import Evaluator
from onnx_light.cases.builtin.models import node_model
from support.kernels import check_node, run_node

COUNT = 40000
# Six standard deviations of the mean of so many draws, each of deviation one.
MARGIN = 6 / COUNT**0.5


@pytest.mark.parametrize("op_type", ["RandomUniformLike", "RandomNormalLike"])
@pytest.mark.parametrize("shape", [(0, 3), (1,), (7, 211)])
def test_a_seed_gives_the_numbers_of_the_reference(op_type, shape):
    attributes = {"seed": 123.0, "dtype": TensorProto.DOUBLE}
    check_node(op_type, {"x": np.zeros(shape, np.int32)}, attributes, rtol=1e-12, atol=0)


def test_without_a_seed_every_run_differs_although_there_is_no_input():
    evaluator = Evaluator(node_model("RandomUniform", {}, {"shape": [8]}), 1)
    assert not np.array_equal(evaluator.run(None, {})[0], evaluator.run(None, {})[0])


def test_normal_draws_have_their_mean_and_scale():
    attributes = {"shape": [COUNT], "mean": 3.0, "scale": 0.5, "seed": -1.5}
    (y,) = run_node("RandomNormal", {}, attributes)
    assert (y.mean(), y.std()) == pytest.approx((3, 0.5), abs=MARGIN)


def test_bernoulli_and_multinomial_draw_with_the_given_chances():
    chances = np.float32([0, 0.1, 0.3, 0.6, 0])
    (y,) = run_node("Bernoulli", {"x": np.tile([*chances, 1], (COUNT, 1))}, {"seed": 1.0})
    assert y.mean(axis=0) == pytest.approx([*chances, 1], abs=MARGIN)
    with np.errstate(divide="ignore"):
        logits = np.log(chances)[None] + 500
    (y,) = run_node("Multinomial", {"x": logits}, {"seed": 1.0, "sample_size": COUNT})
    assert set(y[0]) == {1, 2, 3}
    assert np.bincount(y[0], minlength=5) / COUNT == pytest.approx(chances, abs=MARGIN)


@pytest.mark.parametrize(("opset", "mask_type"), [(7, np.float16), (10, bool), (22, bool)])
def test_dropout_keeps_everything_outside_training(opset, mask_type):
    x = np.float16([[1, np.nan, -3]])
    check_node(
        "Dropout", {"x": x}, outputs=2, opset=opset, expected=[x, np.ones((1, 3), mask_type)]
    )


@pytest.mark.parametrize(
    ("op_type", "inputs", "message"),
    [
        ("Bernoulli", [[1.5]], "probability"),
        ("Multinomial", [[[0, np.nan]]], "finite"),
        ("Multinomial", [np.zeros((1, 0))], "finite"),
        ("Dropout", [[1.0], 1.0, True], "ratio must be"),
    ],
)
def test_impossible_chances_raise(op_type, inputs, message):
    with pytest.raises(ValueError, match=message):
        run_node(op_type, {f"input{i}": np.asarray(each) for i, each in enumerate(inputs)})
