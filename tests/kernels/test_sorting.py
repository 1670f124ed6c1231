import numpy as np
import pytest

from support.kernels import check_node, run_node
from support.tensors_along_axes import (
    pick,
    random_axis,
    random_shape,
    random_values,
    seeds,
    with_special_values,
)

TYPES = ("float32",) * 4 + ("float64", "float16", "int8", "int32", "int64", "uint32", "uint64")
EXACT = {"rtol": 0, "atol": 0}


@seeds(60)
def test_top_k_follows_the_reference_with_ties_and_special_values(seed):
    rng = np.random.default_rng(seed)
    shape = pick(rng, [random_shape(rng), (3, 2500)])
    spread = pick(rng, (1, 3, 30000))
    x = rng.integers(-spread, spread, shape).astype(pick(rng, TYPES))
    if x.dtype.kind == "f":
        x = with_special_values(rng, x, pick(rng, (0, 0.1)))
    axis = -1 if seed % 3 else random_axis(rng, x.ndim)
    k = min(shape[axis], pick(rng, (1, 2, 9, 70, 300, 2500)))
    attributes = {"axis": axis, "largest": seed % 2}
    check_node("TopK", {"x": x, "k": np.array([k])}, attributes, outputs=2, **EXACT)


def test_top_k_takes_k_as_an_attribute_before_opset_10():
    x = random_values(np.random.default_rng(0), (4, 9))
    check_node("TopK", {"x": x}, {"k": 3}, outputs=2, opset=7, expected="onnxruntime")


def test_top_k_of_zero_is_empty_and_past_the_axis_raises():
    x = np.ones((2, 3), np.float32)
    expected = [x[:, :0], np.ones((2, 0), np.int64)]
    check_node("TopK", {"x": x, "k": np.array([0])}, outputs=2, expected=expected)
    for k in (-1, 4):
        with pytest.raises(ValueError, match=f"k is {k}"):
            run_node("TopK", {"x": x, "k": np.array([k])}, outputs=2)


@seeds(40)
def test_unique_follows_the_reference_flat_and_along_an_axis(seed):
    rng = np.random.default_rng(seed)
    spread = pick(rng, (1, 3, 1000))
    x = rng.integers(-spread, spread, random_shape(rng)).astype(pick(rng, (*TYPES, "bool")))
    attributes = {"sorted": seed % 2}
    if seed % 4 < 2:
        attributes["axis"] = random_axis(rng, x.ndim)
    elif x.dtype.kind == "f":
        x = with_special_values(rng, x)
    check_node("Unique", {"x": x}, attributes, outputs=4, **EXACT)


@pytest.mark.parametrize(
    "x",
    [
        np.array(["b", "é", "", "b", "ab", "a"], object),
        np.array([1 + 2j, 1 - 2j, -1, 1 + 2j], np.complex64),
        np.array([], np.float32),
        np.array(5),
    ],
    ids=["strings", "complex", "empty", "scalar"],
)
def test_unique_takes_every_kind_of_tensor(x):
    check_node("Unique", {"x": x}, outputs=4)


@seeds(24)
def test_non_max_suppression_agrees_with_onnxruntime(seed):
    rng = np.random.default_rng(seed)
    count = pick(rng, (1, 9, 60, 400))
    inputs = {
        # Whole numbers give boxes without area, and overlaps exactly at the threshold.
        "boxes": rng.integers(0, pick(rng, (5, 40)), (2, count, 4)).astype(np.float32),
        "scores": (rng.integers(-5, 50, (2, 3, count)) / 50).astype(np.float32),
        "limit": np.array([pick(rng, (0, 3, 20, 2**62))]),
        "iou": np.float32([pick(rng, (0, 0.25, 0.5, 1))]),
        "floor": pick(rng, (None, np.float32([0.5]))),
    }
    expected = "reference" if count < 10 else "onnxruntime"
    check_node("NonMaxSuppression", inputs, {"center_point_box": seed % 2}, expected=expected)


def test_boxes_that_do_not_match_their_scores_raise():
    inputs = {"boxes": np.ones((1, 3, 4), np.float32), "scores": np.ones((1, 1, 4), np.float32)}
    with pytest.raises(ValueError, match="the boxes must be"):
        run_node("NonMaxSuppression", inputs)
