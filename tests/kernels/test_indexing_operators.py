from functools import partial

import numpy as np
import pytest

from support import kernels
from support.kernels import run_node
from support.random_tensors import (
    ints,
    pick,
    random_axis,
    random_indices,
    random_like,
    random_shape,
    random_tensor,
    seeds,
    with_extent,
)

check_node = partial(kernels.check_node, rtol=0, atol=0)
X = np.arange(6, dtype=np.float32).reshape(2, 3)
REDUCTIONS = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}
REDUCED_TYPES = ("FLOAT", "DOUBLE", "INT8", "UINT16", "INT32", "UINT32", "INT64", "UINT64", "BOOL")


def element_places(rng, shape, axis):
    """Indices for the operators on elements, and the same as numpy takes them."""
    smaller = with_extent([rng.integers(1, n + 1) for n in shape], axis, pick(rng, 1, 3, 40))
    place = list(np.indices(smaller, sparse=True))
    place[axis] = random_indices(rng, smaller, shape[axis])
    return place[axis], tuple(place)


def tuples(rng, shape, extents):
    return np.stack([rng.integers(-extent, extent, shape) for extent in extents], axis=-1)


@seeds(50)
def test_gather_takes_indices_of_any_shape_along_any_axis(seed):
    rng = np.random.default_rng(seed)
    x = random_tensor(rng, random_shape(rng, 1, 4, empty=False, most=500))
    axis = random_axis(rng, x.ndim)
    indices = random_indices(rng, random_shape(rng, 0, 2, most=1500), x.shape[axis])
    expected = np.asarray(x.take(indices, axis), x.dtype)
    check_node("Gather", {"x": x, "indices": indices}, {"axis": axis}, expected=[expected])


@seeds(25)
def test_gather_elements_takes_indices_smaller_than_the_data(seed):
    rng = np.random.default_rng(seed)
    x = random_tensor(rng, random_shape(rng, 1, 4, empty=False))
    axis = random_axis(rng, x.ndim)
    indices, place = element_places(rng, x.shape, axis)
    check_node("GatherElements", {"x": x, "indices": indices}, {"axis": axis}, expected=[x[place]])


@seeds(25)
def test_gather_nd_takes_batches_and_tuples_of_any_length(seed):
    rng = np.random.default_rng(seed)
    x = random_tensor(rng, random_shape(rng, 1, 4, empty=False, most=900))
    batch = int(rng.integers(x.ndim))
    shape = (*x.shape[:batch], pick(rng, 0, 1, 5, 50))
    indices = tuples(rng, shape, x.shape[batch : rng.integers(batch + 1, x.ndim + 1)])
    expected = x[(*np.indices(shape, sparse=True)[:batch], *np.moveaxis(indices, -1, 0))]
    inputs = {"x": x, "indices": indices.astype(pick(rng, np.int32, np.int64))}
    check_node("GatherND", inputs, {"batch_dims": batch}, opset=29, expected=[expected])


@seeds(70)
def test_scatters_apply_repeated_indices_in_order_on_any_number_of_threads(seed):
    rng = np.random.default_rng(seed)
    reduction = pick(rng, "none", "none", *REDUCTIONS)
    dtype = (
        pick(rng, "FLOAT", "UINT8", "STRING") if reduction == "none" else REDUCED_TYPES[seed % 9]
    )
    x = random_tensor(rng, random_shape(rng, 1, 3, empty=False, most=2000), dtype)
    if seed % 2:
        op_type, attributes = "ScatterElements", {"axis": random_axis(rng, x.ndim)}
        indices, place = element_places(rng, x.shape, attributes["axis"])
    else:
        op_type, attributes = "ScatterND", {}
        indices = tuples(rng, (3, 4), x.shape[: rng.integers(1, x.ndim + 1)])
        place = tuple(np.moveaxis(indices, -1, 0))
    updates, expected = random_tensor(rng, x[place].shape, dtype), x.copy()
    if reduction == "none":
        expected[place] = updates
    else:
        with np.errstate(over="ignore"):
            REDUCTIONS[reduction].at(expected, place, updates)
    inputs = {"x": x, "indices": indices, "updates": updates}
    check_node(op_type, inputs, {**attributes, "reduction": reduction}, expected=[expected])


@pytest.mark.parametrize("reduction", ["max", "min", "mean"])
@pytest.mark.parametrize(
    "values",
    [
        np.float32([np.nan, 1, np.inf, 3e38, 2, np.nan, -np.inf, 3e38]),
        np.float64([1e308, -1, 0, 5, 1e308, -2, 7, 1]),
        np.int64([2**63 - 1, -3, 0, 5, 2**63 - 2, -4, 7, -9]),
        np.float16([6e4, 1, 2, 3, 6e4, 5, 6, 7]),
    ],
)
def test_reductions_keep_nan_and_a_mean_does_not_overflow(reduction, values):
    inputs = {"x": values[:4], "indices": np.arange(4)[:, None], "updates": values[4:]}
    check_node("ScatterND", inputs, {"reduction": reduction}, opset=29)


@seeds(12)
def test_tensor_scatter_and_reverse_sequence_agree_with_the_reference(seed):
    rng = np.random.default_rng(seed)
    x = random_tensor(rng, random_shape(rng, 2, 4, empty=False, most=300), "FLOAT16")
    axis, mode = int(rng.integers(1, x.ndim)), pick(rng, "linear", "circular")
    length = rng.integers(1, x.shape[axis] + 1)
    starts = rng.integers(0, 99 if mode == "circular" else x.shape[axis] - length + 1, len(x))
    inputs = {"x": x, "update": random_like(rng, with_extent(x.shape, axis, length), x)}
    check_node("TensorScatter", {**inputs, "starts": starts}, {"axis": axis, "mode": mode})
    batch = seed % 2
    lengths = rng.integers(1, x.shape[1 - batch] + 1, x.shape[batch])
    attributes = {"batch_axis": batch, "time_axis": 1 - batch}
    check_node("ReverseSequence", {"x": x, "n": lengths}, attributes, expected="onnxruntime")


@seeds(30)
def test_non_zero_and_compress_find_any_share_of_the_elements(seed):
    rng = np.random.default_rng(seed)
    x = random_tensor(rng, random_shape(rng, 1, 4))
    share = pick(rng, 0, 0.01, 0.5, 1)
    x[rng.random(x.shape) >= share] = "" if x.dtype == object else 0
    check_node("NonZero", {"x": x}, expected=[ints(x.nonzero())])
    axis = pick(rng, None, random_axis(rng, x.ndim))
    length = x.size if axis is None else x.shape[axis]
    condition = rng.random(max(length - seed % 2, 0)) < share
    attributes = {} if axis is None else {"axis": axis}
    expected = [np.compress(condition, x, axis)]
    check_node("Compress", {"x": x, "condition": condition}, attributes, expected=expected)


def test_non_zero_counts_nan_but_not_minus_zero_and_gives_a_scalar_no_coordinates():
    check_node("NonZero", {"x": np.float32([-0.0, np.nan, 1e-45])}, expected=[ints([[1, 2]])])
    check_node("NonZero", {"x": np.array(True)}, expected=[np.empty((0, 1), np.int64)])


@seeds(15)
def test_one_hot_ignores_indices_out_of_range(seed):
    rng = np.random.default_rng(seed)
    shape, depth, opset = random_shape(rng, 0, 3, most=300), pick(rng, 1, 4, 19), pick(rng, 9, 11)
    indices = np.asarray(rng.integers(-depth - 2, depth + 2, shape))
    values, axis = random_tensor(rng, (2,)), random_axis(rng, len(shape) + 1)
    hot = (indices + depth * (indices < 0) * (opset >= 11))[..., None] == np.arange(depth)
    inputs = {"i": indices.astype(pick(rng, "f", "i")), "depth": ints(depth), "values": values}
    expected = [np.moveaxis(values[hot.astype(int)], -1, axis)]
    check_node("OneHot", inputs, {"axis": axis}, opset=opset, expected=expected)


@pytest.mark.parametrize("index", [2, -3, 2**63 - 1, -(2**63)])
@pytest.mark.parametrize(
    "op_type", ["Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND"]
)
def test_an_index_out_of_range_is_named(op_type, index):
    indices = np.zeros((70, 1), np.int64)
    indices[41] = index
    inputs = {"x": X, "indices": indices}
    if op_type.startswith("Scatter"):
        inputs["updates"] = np.zeros((70, 3 if op_type == "ScatterND" else 1), np.float32)
    with pytest.raises(ValueError, match=f"index {index} is out of range"):
        run_node(op_type, inputs)


@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes", "message"),
    [
        ("GatherElements", [[[0] * 4]], {}, "do not fit"),
        ("GatherND", [[0, 0, 0]], {}, "do not fit"),
        ("GatherND", [[[0]] * 3], {"batch_dims": 1}, "do not fit"),
        ("ScatterElements", [[[0]], X], {}, "updates must have shape"),
        ("ScatterND", [[[0]], X], {}, "updates must have shape"),
        ("TensorScatter", [X[:, :2], [0, 2]], {"axis": 1}, "do not fit in a cache"),
        ("TensorScatter", [X[:1]], {"axis": 1}, "does not fit"),
        ("Compress", [[False, False, True]], {"axis": 0}, "entry 2 of only 2"),
        ("ReverseSequence", [[1, 3, 1]], {}, "does not fit"),
        ("OneHot", [-1, [0, 1]], {}, "depth cannot be"),
    ],
)
def test_invalid_arguments_raise(op_type, inputs, attributes, message):
    named = {f"input{i}": np.asarray(each) for i, each in enumerate([X, *inputs])}
    with pytest.raises(ValueError, match=message):
        run_node(op_type, named, attributes)
