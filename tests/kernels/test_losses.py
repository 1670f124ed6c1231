import numpy as np
import pytest

from support.kernels import check_node, run_node
from support.tensors_along_axes import pick, random_shape, random_values, seeds

each_loss = pytest.mark.parametrize(
    "op_type", ["NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss"]
)


@each_loss
@seeds(18)
def test_a_loss_follows_the_reference_with_weights_and_ignored_labels(op_type, seed):
    rng = np.random.default_rng(seed)
    shape = (2, 3, 1100) if seed < 3 else random_shape(rng, 2)
    x = random_values(rng, shape, pick(rng, ("float32", "float64")), -5, 0)
    labels = rng.integers(0, shape[1], (shape[0], *shape[2:]), pick(rng, ("int32", "int64")))
    inputs, attributes = (
        {"x": x, "labels": labels},
        {"reduction": ("mean", "sum", "none")[seed % 3]},
    )
    if rng.integers(2):
        inputs["weights"] = random_values(rng, shape[1], x.dtype, 0.5)
    if rng.integers(2):
        labels.flat[1::3] = attributes["ignore_index"] = -100
    outputs = 1 + (op_type == "SoftmaxCrossEntropyLoss" and seed % 2)
    check_node(
        op_type, inputs, attributes, outputs=outputs, opset=pick(rng, (12, 13, 22)), rtol=2e-5
    )


@each_loss
@pytest.mark.parametrize(
    ("labels", "weights", "message"),
    [
        ([0, 3], 3, "label 3"),
        ([-1, 0], 3, "label -1"),
        ([0], 3, "labels must"),
        ([0, 1], 2, "weights must"),
    ],
)
def test_labels_and_weights_that_do_not_fit_the_classes_raise(op_type, labels, weights, message):
    x = np.ones((2, 3), np.float32)
    with pytest.raises(ValueError, match=message):
        run_node(op_type, {"x": x, "labels": np.array(labels), "weights": x[0, :weights]})


@each_loss
@pytest.mark.parametrize(("reduction", "value"), [("sum", 0), ("mean", np.nan)])
def test_the_loss_of_no_samples_is_an_empty_sum_or_mean(op_type, reduction, value):
    inputs = {"x": np.ones((0, 3), np.float32), "labels": np.ones(0, np.int64)}
    check_node(op_type, inputs, {"reduction": reduction}, expected=[np.float32(value)])
