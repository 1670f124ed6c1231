import ml_dtypes
import numpy as np
import pytest

from support.kernels import check_node, run_node
from support.windows import Window, random_window, square_window, with_specials

FLOATS = (np.float32, np.float64, np.float16, ml_dtypes.bfloat16)
TOLERANCES = {np.float32: 1e-5, np.float64: 1e-13, np.float16: 2e-3, ml_dtypes.bfloat16: 2e-2}
POOLS = ("MaxPool", "AveragePool", "LpPool")


def values(rng, window, dtype=np.float32):
    shape = (rng.integers(1, 3), rng.integers(1, 4), *window.size)
    return rng.integers(0 if dtype is np.uint8 else -100, 100, shape).astype(dtype)


def pooled(op_type, window, x, count_include_pad=0, p=2):
    wide = x.astype(np.float64)
    with np.errstate(invalid="ignore"):
        if op_type == "MaxPool":
            lowest = np.iinfo(x.dtype).min if x.dtype.kind in "iu" else -np.inf
            y = window.taps(wide, lowest).max(axis=0)
        elif op_type == "LpPool":
            y = window.taps(np.abs(wide) ** p, 0).sum(axis=0) ** (1 / p)
        else:
            counts = window.taps(np.ones_like(wide), count_include_pad).sum(axis=0)
            y = window.taps(wide, 0).sum(axis=0) / counts
    return y.astype(x.dtype)


def random_options(rng, op_type):
    return {
        "MaxPool": {},
        "AveragePool": {"count_include_pad": int(rng.integers(2))},
        "LpPool": {"p": int(rng.choice([1, 2, 2, 3]))},
    }[op_type]


def check_pool(rng, op_type, window, x, opset=22):
    options = random_options(rng, op_type)
    expected = [pooled(op_type, window, x, **options)]
    rtol = 0 if op_type == "MaxPool" else TOLERANCES[x.dtype.type]
    attributes = window.attributes() | options
    check_node(op_type, {"x": x}, attributes, expected=expected, opset=opset, rtol=rtol, atol=0)


@pytest.mark.parametrize(
    ("op_type", "dtype"),
    [*((op, t) for op in POOLS for t in FLOATS), ("MaxPool", np.int8), ("MaxPool", np.uint8)],
)
def test_pooling_follows_its_definition_for_any_window(op_type, dtype):
    rng = np.random.default_rng(1)
    for _ in range(80 if dtype is np.float32 else 15):
        window = random_window(rng, rounds_up=True)
        check_pool(rng, op_type, window, values(rng, window, dtype))


@pytest.mark.parametrize("op_type", POOLS)
@pytest.mark.parametrize("opset", [7, 8, 10, 11, 12, 18, 19])
def test_earlier_versions_pool_alike(op_type, opset):
    rng = np.random.default_rng(opset)
    dilates = opset >= {"MaxPool": 10, "AveragePool": 19, "LpPool": 18}[op_type]
    rounds_up = opset >= (18 if op_type == "LpPool" else 10)
    for _ in range(5):
        window = random_window(rng, dilates=dilates, rounds_up=rounds_up)
        check_pool(rng, op_type, window, values(rng, window), opset)


def avoid_faults_of_the_reference(op_type, window):
    """It misplaces padding in these cases, where onnxruntime agrees with the definition above."""
    if any(window.pads):
        window.ceil_mode = 0
    if op_type == "MaxPool" and (window.auto_pad == "SAME_LOWER" or max(window.strides) == 1):
        window.auto_pad, window.pads = "NOTSET", [0] * len(window.pads)
        window.size = np.maximum(window.size, window.kernel).tolist()


@pytest.mark.parametrize("op_type", POOLS)
@pytest.mark.parametrize("oracle", ["reference", "onnxruntime"])
def test_pooling_agrees_with_the_other_implementations(op_type, oracle):
    rng = np.random.default_rng(2)
    for _ in range(25):
        window = random_window(rng, rank=rng.integers(1, 4), dilates=False, rounds_up=True)
        # They shift the windows where SAME would need negative padding.
        window.strides = np.minimum(window.strides, window.kernel).tolist()
        options = random_options(rng, op_type)
        if options.get("count_include_pad") and oracle == "onnxruntime":
            window.ceil_mode = 0
        if oracle == "reference":
            avoid_faults_of_the_reference(op_type, window)
        attributes = window.attributes() | options
        check_node(op_type, {"x": values(rng, window)}, attributes, expected=oracle, opset=22)


@pytest.mark.parametrize("op_type", POOLS)
def test_nan_and_infinity_reach_just_the_windows_that_hold_them(op_type):
    rng = np.random.default_rng(3)
    for _ in range(40):
        window = random_window(rng, rounds_up=True)
        check_pool(rng, op_type, window, with_specials(rng, values(rng, window)))


@pytest.mark.parametrize("op_type", POOLS)
@pytest.mark.parametrize(
    "window",
    [
        Window([40, 1], [3, 1], [2, 1], [1, 1], [1, 0, 1, 0]),
        Window([5000], [4], [2], [3], [3, 3]),
        square_window([7, 7], 7, 1, [0] * 4),
        square_window([70, 90], 3, 2),
        square_window([20, 20], 13),
        square_window([3, 3], 2, 1, [3] * 4),
    ],
)
def test_pooling_handles_unusual_shapes(op_type, window):
    rng = np.random.default_rng(4)
    check_pool(rng, op_type, window, values(rng, window))


@pytest.mark.parametrize("storage_order", [0, 1])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.uint8])
def test_indices_name_the_first_maximum_or_nan(storage_order, dtype):
    rng = np.random.default_rng(5)
    for _ in range(30):
        window = random_window(rng, dilates=False, rounds_up=True)
        x = values(rng, window, dtype) // 30
        x = x if dtype is np.uint8 else with_specials(rng, x, [np.nan, np.inf])
        plane = np.arange(np.prod(window.size)).reshape(window.size, order="CF"[storage_order])
        starts = np.arange(0, x.size, plane.size).reshape(*x.shape[:2], *[1] * plane.ndim)
        winners = window.taps(x.astype(np.float64), -np.inf).argmax(axis=0)
        indices = np.take_along_axis(window.taps(starts + plane, -1), winners[None], axis=0)[0]
        attributes = window.attributes() | {"storage_order": storage_order}
        expected = [pooled("MaxPool", window, x), indices]
        check_node("MaxPool", {"x": x}, attributes, outputs=2, expected=expected, rtol=0)


@pytest.mark.parametrize("storage_order", [0, 1])
def test_indices_agree_with_onnxruntime(storage_order):
    x = np.random.default_rng(6).standard_normal((2, 3, 5, 8, 9), np.float32)
    window = Window([5, 8, 9], [2, 3, 2], [1, 2, 2], [2, 1, 2], [0, 1, 1, 1, 1, 0])
    attributes = window.attributes() | {"storage_order": storage_order}
    check_node("MaxPool", {"x": x}, attributes, outputs=2, expected="onnxruntime")


@pytest.mark.parametrize("op_type", POOLS)
@pytest.mark.parametrize("shape", [(0, 2, 4, 4), (2, 0, 4, 4), (1, 2, 0, 4), (1, 2, 4, 0)])
def test_an_empty_input_gives_an_empty_result(op_type, shape):
    x = np.ones(shape, "f")
    check_node(op_type, {"x": x}, {"kernel_shape": [3, 3], "pads": [1] * 4}, expected=[x])


@pytest.mark.parametrize("op_type", POOLS)
@pytest.mark.parametrize(
    ("shape", "attributes", "message"),
    [
        ((4, 4), {"kernel_shape": [2]}, "N x C"),
        ((1, 1, 4, 4), {}, "kernel_shape"),
        ((1, 1, 4, 4), {"kernel_shape": [2]}, "spatial axes"),
        ((1, 1, 4), {"kernel_shape": [0]}, "kernel's shape"),
        ((1, 1, 4), {"kernel_shape": [9]}, "does not fit"),
        ((1, 1, 4), {"kernel_shape": [2], "strides": [0]}, "strides"),
        ((1, 1, 4), {"kernel_shape": [2], "pads": [1]}, "pads"),
    ],
)
def test_an_invalid_window_is_refused_with_the_cause(op_type, shape, attributes, message):
    with pytest.raises(ValueError, match=message):
        run_node(op_type, {"x": np.ones(shape, "f")}, attributes)
