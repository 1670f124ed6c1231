"""Data is only moved here, so numpy gives the exact result for every type."""

from functools import partial

import numpy as np
import pytest

from support import kernels
from support.kernels import run_node
from support.random_tensors import (
    MOVED_TYPES,
    ints,
    pick,
    random_axis,
    random_like,
    random_shape,
    random_tensor,
    seeds,
)

check_node = partial(kernels.check_node, rtol=0, atol=0)
LARGEST = np.iinfo(np.int64).max
X = np.arange(24, dtype=np.float32).reshape(2, 3, 4)


def check_with_lists(op_type, x, lists, as_attributes, attributes=None, **options):
    """Several operators took their lists as attributes before they took them as inputs."""
    if as_attributes:
        check_node(op_type, {"x": x}, {**(attributes or {}), **lists}, **options)
    else:
        inputs = {name: ints(values) for name, values in lists.items()}
        check_node(op_type, {"x": x, **inputs}, attributes, **options)


@seeds(15)
def test_views_have_the_shapes_that_the_reference_gives(seed):
    rng = np.random.default_rng(seed)
    x = random_tensor(rng, random_shape(rng, 1, empty=False, most=200))
    start, end = rng.integers(-7, 8, 2).tolist()
    check_node("Shape", {"x": x}, {"start": start, "end": end}, expected=[ints(x.shape[start:end])])
    check_node("Size", {"x": x})
    check_node("Flatten", {"x": x}, {"axis": int(rng.integers(-x.ndim, x.ndim + 1))})
    check_node("Reshape", {"x": x, "shape": ints([0, 1, -1])}, opset=pick(rng, 7, 14, 25))
    opset, axes = pick(rng, 11, 13), rng.permutation(x.ndim + 2)[:2] - pick(rng, 0, x.ndim + 2)
    wide, lists = np.expand_dims(x, tuple(axes)), {"axes": axes.tolist()}
    check_with_lists("Unsqueeze", x, lists, opset < 13, opset=opset, expected=[wide])
    check_with_lists("Squeeze", wide, lists, opset < 13, opset=opset, expected=[x])
    check_node("Squeeze", {"x": wide}, opset=opset, expected=[x.squeeze()])


@seeds(120)
def test_transpose_takes_any_permutation(seed):
    rng = np.random.default_rng(seed)
    x = random_tensor(rng, random_shape(rng, 0, pick(rng, 3, 4, 10), most=20000))
    perm = rng.permutation(x.ndim).tolist() if x.ndim and seed % 8 else None
    check_node("Transpose", {"x": x}, perm and {"perm": perm}, expected=[x.transpose(perm)])


@pytest.mark.parametrize("dtype", MOVED_TYPES[:-1])
def test_transpose_is_right_around_every_vector_and_tile_size(dtype):
    rng = np.random.default_rng(0)
    for side in (2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 63, 64, 65, 127, 129, 257, 513):
        for shape in ((side, 531), (531, side)):
            x = random_tensor(rng, shape, dtype)
            check_node("Transpose", {"x": x}, expected=[x.T])


@seeds(12)
def test_depth_to_space_and_space_to_depth_undo_each_other(seed):
    rng = np.random.default_rng(seed)
    block = pick(rng, 1, 2, 3, 4)
    x = random_tensor(rng, (2, 3 * block**2, pick(rng, 1, 5), pick(rng, 2, 19, 41)))
    attributes = {"blocksize": block, "mode": pick(rng, "DCR", "CRD")}
    check_node("DepthToSpace", {"x": x}, attributes)
    (y,) = run_node("DepthToSpace", {"x": x}, attributes)
    check_node("SpaceToDepth", {"x": y}, attributes, opset=28, expected=[x])


@seeds(60)
def test_slice_clamps_its_bounds_and_takes_any_step(seed):
    rng = np.random.default_rng(seed)
    x = random_tensor(rng, random_shape(rng, 1))
    axes = rng.permutation(x.ndim)[: rng.integers(1, x.ndim + 1)].tolist()
    opset, place = pick(rng, 9, 10, 13), [slice(None)] * x.ndim
    for axis in axes:
        extent = x.shape[axis]
        step = 1 if opset < 10 else pick(rng, 1, 1, 2, 3, -1, -2, LARGEST, -LARGEST - 1)
        near = pick(rng, 0, 1, -extent), pick(rng, -1, extent // 2, extent + 3, LARGEST)
        far = pick(rng, -1, extent - 1, LARGEST), pick(rng, 0, extent // 3, -LARGEST - 1)
        place[axis] = slice(*(near if step > 0 else far), step)
    lists = {
        "starts": [place[axis].start for axis in axes],
        "ends": [place[axis].stop for axis in axes],
        "axes": [axis - x.ndim * (opset > 10) for axis in axes],
    } | ({"steps": [place[axis].step for axis in axes]} if opset >= 10 else {})
    check_with_lists("Slice", x, lists, opset < 10, opset=opset, expected=[x[tuple(place)]])


def test_a_backward_slice_that_starts_before_the_axis_takes_its_first_element():
    lists = {"starts": [-9], "ends": [-9], "axes": [2], "steps": [-1]}
    check_with_lists("Slice", X, lists, False, expected=[X[..., :1]])


@seeds(40)
def test_concat_and_split_undo_each_other(seed):
    rng = np.random.default_rng(seed)
    x = random_tensor(rng, random_shape(rng, 1, 4, most=20000))
    axis, opset = random_axis(rng, x.ndim), pick(rng, 11, 13, 18)
    parts = np.split(x, np.sort(rng.integers(0, x.shape[axis] + 1, pick(rng, 0, 1, 3, 20))), axis)
    check_node("Concat", {f"x{i}": p for i, p in enumerate(parts)}, {"axis": axis}, expected=[x])
    lists = {"split": [part.shape[axis] for part in parts]}
    options = {"opset": opset, "outputs": len(parts), "expected": parts}
    check_with_lists("Split", x, lists, opset < 13, {"axis": axis}, **options)


@seeds(30)
def test_expand_and_tile_repeat_any_axes(seed):
    rng = np.random.default_rng(seed)
    shape = random_shape(rng)
    narrow = [pick(rng, 1, length) for length in shape][rng.integers(len(shape) + 1) :]
    x = random_tensor(rng, narrow)
    check_node("Expand", {"x": x, "shape": ints(shape)}, expected=[np.broadcast_to(x, shape)])
    repeats = [pick(rng, 1, 1, 2, 3, 0 if seed % 7 == 0 else 2) for _ in narrow]
    check_node("Tile", {"x": x, "repeats": ints(repeats)}, expected=[np.tile(x, repeats)])


@seeds(80)
def test_pad_crops_and_then_pads_in_every_mode(seed):
    rng = np.random.default_rng(seed)
    x = random_tensor(rng, random_shape(rng, 1, 4, empty=False, most=800))
    mode, value = pick(rng, "constant", "reflect", "edge", "wrap"), random_like(rng, (), x)
    axes = rng.permutation(x.ndim)[: rng.integers(1, x.ndim + 1)]
    pads = np.zeros((2, x.ndim), np.int64)
    for axis in axes:
        pads[:, axis] = [pick(rng, 0, 1, 2, 9, -((x.shape[axis] - 1) // 2)) for _ in range(2)]
    kept = tuple(slice(max(-a, 0), n + min(b, 0)) for a, b, n in zip(*pads, x.shape, strict=True))
    sources = np.pad(np.arange(1, x.size + 1).reshape(x.shape)[kept], pads.clip(0).T, mode)
    inputs = {"x": x, "pads": pads[:, axes].ravel(), "value": value, "axes": axes - x.ndim}
    check_node("Pad", inputs, {"mode": mode}, expected=[np.append(value, x)[sources]])


@pytest.mark.parametrize("pads", [[0, 1, 2, 1, 0, -1], [0, 0, -5, 0, 0, 3], [-2, 0, 0, 0, 0, 1]])
def test_pad_takes_attributes_before_opset_11_and_may_crop_everything(pads):
    check_node("Pad", {"x": X}, {"pads": pads, "value": 1.5}, opset=10)


@seeds(12)
def test_filling_operators_agree_with_the_reference(seed):
    rng = np.random.default_rng(seed)
    x = random_tensor(rng, random_shape(rng, 2, 4), pick(rng, *MOVED_TYPES[:4]))
    k = pick(rng, 0, 1, -2, 200, -200)
    check_node("Trilu", {"x": x, "k": ints(k)}, {"upper": seed % 2})
    matrix = random_like(rng, x.shape[-2:], x)
    check_node("EyeLike", {"x": matrix}, {"k": k}, expected=[np.eye(*matrix.shape, k, x.dtype)])
    check_node("ConstantOfShape", {"shape": ints(x.shape)}, {"value": random_like(rng, (1,), x)})
    axis = random_axis(rng, x.ndim)
    check_node("CenterCropPad", {"x": x, "shape": ints([rng.integers(1, 12)])}, {"axes": [axis]})


@pytest.mark.parametrize(
    ("dtype", "bounds"),
    [
        (np.int64, (-LARGEST, LARGEST, LARGEST // 2)),
        (np.int32, (5000, -3, -2)),
        (np.int16, (4, 4, 1)),
        (np.float32, (0.5, 3000, 0.7)),
        (np.float64, (1, -1, 0.5)),
        (np.float16, (0, 4000, 1)),
    ],
)
def test_range_computes_each_element_from_its_index(dtype, bounds):
    start, limit, delta = (dtype(each).item() for each in bounds)
    expected = [start + i * delta for i in range(int(-((start - limit) // delta)))]
    inputs = {name: np.array(each, dtype) for name, each in zip("abc", bounds, strict=True)}
    check_node("Range", inputs, opset=27, expected=[np.array(expected, dtype)])


def test_results_too_large_for_the_caches_are_right_at_odd_alignments():
    x = np.random.default_rng(0).integers(0, 2**16, (5003, 2531), np.uint16)
    for op_type, inputs, attributes, expected in [
        ("Transpose", {}, {}, x.T),
        ("Concat", {"more": x[:, :301]}, {"axis": 1}, np.hstack([x, x[:, :301]])),
        ("Pad", {"pads": ints([3, 301, 1, 2])}, {}, np.pad(x, [(3, 1), (301, 2)])),
        ("Trilu", {}, {}, np.triu(x)),
        ("Trilu", {}, {"upper": 0}, np.tril(x)),
        ("Gather", {"rows": np.arange(5002, -1, -1)}, {}, x[::-1]),
    ]:
        (y,) = run_node(op_type, {"x": x, **inputs}, attributes, threads=2)
        assert np.array_equal(y, expected), op_type


@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes", "message"),
    [
        ("Reshape", [[5, -1]], {}, "cannot reshape"),
        ("Reshape", [[-1, -1]], {}, "more than one -1"),
        ("Reshape", [[2**62, 4, 2]], {}, "too many elements"),
        ("Reshape", [[1, 1, 24, 0]], {}, "lacks"),
        ("Flatten", [], {"axis": 4}, "out of range"),
        ("Squeeze", [[1]], {}, "not of size 1"),
        ("Unsqueeze", [[0, -5]], {}, "twice"),
        ("Transpose", [], {"perm": [0, 1]}, "does not suit"),
        ("Transpose", [], {"perm": [0, 1, 1]}, "twice"),
        ("Concat", [X[:, :2]], {"axis": 0}, "cannot be joined"),
        ("Split", [[3]], {}, "add up to 3"),
        ("Slice", [[0], [1], [0], [0]], {}, "step cannot be 0"),
        ("Slice", [[0, 0], [1]], {}, "differ in length"),
        ("Expand", [[5, 4]], {}, "do not broadcast"),
        ("Expand", [[-1, 1, 1, 1]], {}, "negative"),
        ("Expand", [[2**40, 1, 1, 1]], {}, "memory"),
        ("Tile", [[1, 1, LARGEST]], {}, "overflow"),
        ("Pad", [[0, 0, LARGEST, 0, 0, 1]], {}, "overflow"),
        ("Pad", [[0, 0, -5, 0, 0, 0]], {}, "exceed"),
        ("Pad", [[0, 0, -4, 0, 0, 1]], {"mode": "edge"}, "empty axis"),
        ("Pad", [[1, 1]], {}, "two entries"),
        ("DepthToSpace", [], {"blocksize": 2}, "four axes"),
        ("EyeLike", [], {}, "matrix"),
    ],
)
def test_invalid_arguments_raise(op_type, inputs, attributes, message):
    named = {f"input{i}": np.asarray(each) for i, each in enumerate([X, *inputs])}
    with pytest.raises(ValueError, match=message):
        run_node(op_type, named, attributes)


@pytest.mark.parametrize("bounds", [(0, 1, 0), (0, np.inf, 1), (np.nan, 1, 1), (1, 0, 0)])
def test_an_endless_range_raises(bounds):
    with pytest.raises(ValueError, match="cannot count"):
        run_node("Range", dict(zip("abc", np.float32(bounds), strict=True)))
