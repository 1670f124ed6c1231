import ml_dtypes
import numpy as np
import pytest

from onnx_light.cases.builtin import builtin_cases
from onnx_light.cases.builtin.models import node_model
from onnx_light.runtime.plan import Plan
from support.kernels import check_node, run_node
from support.windows import WIDTHS, Window, random_window, square_window, with_specials


def convolve(window, x, w, b=None):
    groups = x.shape[1] // w.shape[1]
    taps = window.taps(x.astype(np.float64), 0)
    patches = taps.reshape(len(taps), len(x), groups, w.shape[1], -1)
    filters = w.astype(np.float64).reshape(groups, -1, w.shape[1], len(taps))
    with np.errstate(invalid="ignore", over="ignore"):
        y = np.einsum("tngcp,gfct->ngfp", patches, filters).reshape(len(x), len(w), -1)
        y += 0 if b is None else b.astype(np.float64)[:, None]
        return y.reshape(len(x), len(w), *taps.shape[3:]).astype(x.dtype)


def operands(rng, window, channels, filters, groups=1, batch=1, dtype=np.float32):
    """Small integers, whose sums are exact in any order."""
    shapes = {
        "x": (batch, groups * channels, *window.size),
        "w": (groups * filters, channels, *window.kernel),
        "b": (groups * filters,),
    }
    return {name: rng.integers(-4, 5, shape).astype(dtype) for name, shape in shapes.items()}


def check_conv(rng, window, inputs, expected=None, **options):
    groups = inputs["x"].shape[1] // inputs["w"].shape[1]
    inputs = inputs | ({} if rng.integers(4) else {"b": None})
    check_node(
        "Conv",
        inputs,
        window.attributes() | {"group": groups},
        expected=expected or [convolve(window, *inputs.values())],
        constants=("w", "b") if rng.integers(2) else (),
        **{"rtol": 0, "atol": 0} | options,
    )


def random_operands(rng, window, dtype=np.float32):
    channels, filters = rng.choice([1, 1, 2, 3, 9]), rng.choice([1, 2, 3, 4, 5, 6, 7, 13, 40])
    return operands(
        rng, window, channels, filters, rng.choice([1, 1, 2, 3]), rng.integers(1, 3), dtype
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, ml_dtypes.bfloat16])
def test_conv_is_exact_for_any_window(dtype):
    rng = np.random.default_rng(1)
    for _ in range(200 if dtype is np.float32 else 40):
        window = random_window(rng, wide_pads=True)
        opset = 22 if dtype is ml_dtypes.bfloat16 else int(rng.choice([7, 10, 11, 22]))
        check_conv(rng, window, random_operands(rng, window, dtype), opset=opset)


@pytest.mark.parametrize("oracle", ["reference", "onnxruntime"])
def test_conv_agrees_with_the_other_implementations(oracle):
    rng = np.random.default_rng(2)
    for _ in range(40):
        window = random_window(rng, rank=rng.integers(1, 4))
        if window.auto_pad != "NOTSET":
            # onnxruntime refuses dilations here, and crops where a stride exceeds the kernel.
            window.dilations = [1] * len(window.size)
            window.strides = np.minimum(window.strides, window.kernel).tolist()
        if oracle == "reference" and window.auto_pad == "VALID":
            window.auto_pad = "NOTSET"
        check_conv(rng, window, random_operands(rng, window), oracle)


@pytest.mark.parametrize("width", WIDTHS[3:])
def test_3x3_filters_over_many_channels_are_exact_at_every_width(width):
    rng = np.random.default_rng(width)
    for channels, filters, groups in [(8, 8, 2), (9, 35, 1), (67, 10, 1)]:
        window = square_window([rng.integers(6, 14), width], 3, pads=rng.integers(0, 4, 4).tolist())
        batch = 1 if width > 16 else 4
        check_conv(rng, window, operands(rng, window, channels, filters, groups, batch))


@pytest.mark.parametrize(("kernel", "stride"), [(3, 1), (3, 2), (5, 1), (1, 1), (1, 2)])
@pytest.mark.parametrize(("channels", "filters", "groups"), [(8, 9, 1), (8, 70, 1), (1, 1, 5)])
@pytest.mark.parametrize("operand", ["x", "w"])
def test_nan_and_infinity_reach_just_the_outputs_that_read_them(
    kernel, stride, channels, filters, groups, operand
):
    rng = np.random.default_rng(3)
    window = square_window([13, 19], kernel, stride)
    inputs = operands(rng, window, channels, filters, groups)
    for values in [(np.nan,), (np.inf,), (np.inf, -np.inf)]:
        check_conv(rng, window, inputs | {operand: with_specials(rng, inputs[operand], values)})


def test_huge_inputs_overflow_only_if_their_sum_does():
    rng = np.random.default_rng(4)
    window = square_window([12, 12], 3)
    inputs = operands(rng, window, 8, 8)
    inputs["x"] = np.sign(inputs["x"]) * np.float32(2.0**127)
    inputs["w"] *= np.float32(2.0**-20)
    inputs["b"] *= 0
    check_conv(rng, window, inputs)


@pytest.mark.parametrize("channels", [8, 64, 256])
def test_a_3x3_conv_errs_by_at_most_four_roundings_of_its_terms_magnitudes(channels):
    rng = np.random.default_rng(channels)
    window = square_window([14, 14], 3)
    x = np.maximum(rng.standard_normal((1, channels, 14, 14), np.float32), 0)
    w = rng.standard_normal((16, channels, 3, 3), np.float32)
    (y,) = run_node("Conv", {"x": x, "w": w}, window.attributes())
    error = np.abs(y - convolve(window, x.astype(np.float64), w))
    assert np.max(error / convolve(window, x, np.abs(w))) < 4 * 2.0**-23


@pytest.mark.parametrize(
    ("window", "channels", "filters"),
    [
        (Window([40, 1], [3, 1], [2, 1], [1, 1], [1, 0, 1, 0]), 3, 4),
        (Window([9000], [5], [1], [2], [4, 4]), 9, 7),
        (square_window([32, 32], 16, 16, [0] * 4), 3, 8),
        (square_window([7, 7], 7, 7, [0] * 4), 3, 8),
        (square_window([90, 100], 3, 2), 24, 7),
        (square_window([1, 1], 1, 2, [2] * 4), 2, 3),
        (square_window([2, 2], 1, 2, [1, 1, 0, 0]), 2, 3),
    ],
)
def test_conv_is_exact_for_unusual_shapes(window, channels, filters):
    rng = np.random.default_rng(5)
    check_conv(rng, window, operands(rng, window, channels, filters))
    check_conv(rng, window, operands(rng, window, 1, 2, groups=channels))


@pytest.mark.parametrize(("kernel", "stride"), [(3, 1), (3, 2), (1, 1)])
def test_any_tiles_give_the_same_result(kernel, stride):
    rng = np.random.default_rng(6)
    window = square_window([23, 31], kernel, stride)
    inputs = operands(rng, window, 10, 14, groups=2, batch=2)
    expected = convolve(window, *inputs.values())
    for _ in range(12):
        tiles = {f"algorithm.tile_{d}": int(rng.choice([1, 7, 48, 1 << 20])) for d in "mnk"}
        (y,) = run_node(
            "Conv",
            inputs,
            window.attributes() | {"group": 2},
            constants=("w",) if rng.integers(2) else (),
            threads=int(rng.integers(1, 4)),
            tuning={("Conv", "FLOAT"): tiles},
        )
        np.testing.assert_array_equal(y, expected, str(tiles))


@pytest.mark.parametrize(
    "values",
    [
        {"algorithm.tile_m": 16},
        {"algorithm.tile_n": 64},
        {"algorithm.tile_k": 64},
        {"parallel.minimum_tasks": 1 << 20},
    ],
)
def test_each_tuning_parameter_changes_how_the_benchmark_runs(values):
    model, feeds = builtin_cases()["test_cc_conv_benchmark"].inputs_for()
    plans = [Plan(model, threads=2, tuning={("Conv", "FLOAT"): each}) for each in ({}, values)]
    np.testing.assert_array_equal(*(plan.run(feeds)[0] for plan in plans))
    assert plans[0].counters() != plans[1].counters()


def test_one_plan_serves_inputs_of_any_size():
    rng = np.random.default_rng(7)
    inputs = operands(rng, square_window([4, 4], 3), 8, 8)
    model = node_model("Conv", inputs, {"pads": [1] * 4}, constants=("w", "b"))
    model.graph.input[0].type.tensor_type.ClearField("shape")
    plan = Plan(model, threads=1)
    for size in ([2, 3], [20, 21], [1, 40]):
        window = square_window(size, 3)
        x = operands(rng, window, 8, 8)["x"]
        expected = convolve(window, x, inputs["w"], inputs["b"])
        np.testing.assert_array_equal(plan.run({"x": x})[0], expected)


@pytest.mark.parametrize(
    ("x", "w", "result"),
    [
        ((0, 8, 16, 16), (8, 8, 3, 3), (0, 8, 16, 16)),
        ((1, 2, 5, 5), (0, 2, 3, 3), (1, 0, 5, 5)),
        ((1, 0, 5, 5), (3, 0, 3, 3), (1, 3, 5, 5)),
        ((1, 2, 0, 5), (3, 2, 3, 3), (1, 3, 0, 5)),
        ((1, 2, 0, 5), (3, 2, 1, 3), (1, 3, 2, 5)),
        ((1, 2, 5, 0), (3, 2, 3, 1), (1, 3, 5, 2)),
    ],
)
@pytest.mark.parametrize("constants", [(), ("w",)])
def test_empty_tensors_leave_only_the_bias(x, w, result, constants):
    inputs = {"x": np.ones(x, "f"), "w": np.ones(w, "f"), "b": np.full(w[0], 7, "f")}
    expected = [np.full(result, 7, "f")]
    check_node("Conv", inputs, {"pads": [1] * 4}, expected=expected, constants=constants)


@pytest.mark.parametrize(
    ("shapes", "attributes", "message"),
    [
        ({"x": (1, 3, 5, 5)}, {}, "do not fit"),
        ({"x": (1, 4, 5)}, {}, "spatial axes"),
        ({"x": (4, 5), "w": (6, 5)}, {}, "N x C"),
        ({"x": (1, 4, 1, 1)}, {}, "does not fit the padded size"),
        ({"b": (5,)}, {}, "bias"),
        ({"w": (6, 4, 0, 3)}, {}, "kernel's shape"),
        ({}, {"group": 0}, "do not fit"),
        ({"w": (6, 1, 3, 3)}, {"group": 4}, "do not fit"),
        ({}, {"strides": [0, 1]}, "strides"),
        ({}, {"dilations": [1]}, "dilations"),
        ({}, {"pads": [-1, 0, 0, 0]}, "pads"),
        ({}, {"pads": [1 << 30] * 4}, "too many elements"),
        ({}, {"kernel_shape": [2, 2]}, "kernel_shape"),
        ({}, {"auto_pad": "SAME"}, "auto_pad"),
    ],
)
@pytest.mark.parametrize("constants", [(), ("w",)])
def test_an_invalid_conv_is_refused_with_the_cause(shapes, attributes, message, constants):
    shapes = {"x": (1, 4, 5, 5), "w": (6, 4, 3, 3), "b": (6,)} | shapes
    inputs = {name: np.ones(shape, "f") for name, shape in shapes.items()}
    with pytest.raises(ValueError, match=message):
        run_node("Conv", inputs, attributes, constants=constants)
