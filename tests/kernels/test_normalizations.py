import numpy as np
import pytest

from support.kernels import check_node, run_node
from support.tensors_along_axes import (
    FLOATS,
    in_double,
    pick,
    random_axes,
    random_axis,
    random_shape,
    random_values,
    seeds,
    tolerance,
    with_special_values,
)


def log_softmax(x, axis):
    below = x - x.max(axis, keepdims=True)
    return below - np.log(np.exp(below).sum(axis, keepdims=True))


def standardized(x, axes, epsilon=1e-5):
    axes = tuple(axes)
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def per_channel(values, x):
    return values.reshape(-1, *[1] * (x.ndim - 2))


def check_definition(op_type, inputs, attributes, definition, **options):
    expected = in_double(definition, *inputs.values())
    limits = tolerance(expected.dtype) | options
    check_node(op_type, inputs, attributes, expected=[expected], **limits)


@seeds(32)
def test_softmax_and_log_softmax_equal_their_definitions_on_any_axis(seed):
    rng = np.random.default_rng(seed)
    shape = pick(rng, [random_shape(rng)] * 4 + [(3, 4100), (300, 9), (2, 1030)])
    x = random_values(rng, shape, pick(rng, FLOATS), -30, 30)
    x, axis = with_special_values(rng, x, 0.03 * (seed % 3 == 0)), random_axis(rng, x.ndim)
    check_definition("LogSoftmax", {"x": x}, {"axis": axis}, lambda x: log_softmax(x, axis))
    check_definition("Softmax", {"x": x}, {"axis": axis}, lambda x: np.exp(log_softmax(x, axis)))
    check_node("Hardmax", {"x": x}, {"axis": axis})


@pytest.mark.parametrize("axis", [0, 1])
def test_small_probabilities_and_their_logarithms_keep_their_relative_accuracy(axis):
    pairs = np.stack([np.zeros(2000), np.linspace(-80, 0, 2000)], axis).astype(np.float32)
    limits = {"rtol": 6e-7, "atol": 0}
    attributes = {"axis": axis}
    check_definition(
        "Softmax", {"x": pairs}, attributes, lambda x: np.exp(log_softmax(x, axis)), **limits
    )
    check_definition(
        "LogSoftmax",
        {"x": pairs},
        attributes,
        lambda x: x - np.logaddexp.reduce(x, axis, keepdims=True),
        **limits,
    )


@pytest.mark.parametrize("op_type", ["Softmax", "LogSoftmax", "Hardmax"])
@pytest.mark.parametrize(
    ("opset", "attributes"), [(7, {}), (7, {"axis": 0}), (11, {"axis": -2}), (13, {})]
)
def test_softmax_spans_the_trailing_axes_only_before_opset_13(op_type, opset, attributes):
    x = random_values(np.random.default_rng(0), (2, 3, 4, 5))
    check_node(op_type, {"x": x}, attributes, opset=opset, expected="onnxruntime")


@seeds(32)
def test_layer_and_rms_normalization_take_any_axis_and_any_broadcast_of_their_weights(seed):
    rng = np.random.default_rng(seed)
    shape = pick(rng, [random_shape(rng)] * 4 + [(3, 4100)])
    x = random_values(rng, shape, pick(rng, FLOATS))
    axis = random_axis(rng, x.ndim)
    axes = tuple(range(axis % x.ndim, x.ndim))

    def weights():
        trailing = shape[rng.integers(x.ndim + 1) :]
        return random_values(rng, [pick(rng, (1, n, n)) for n in trailing], x.dtype)

    attributes = {"axis": axis, "epsilon": 0.25}
    check_definition(
        "LayerNormalization",
        {"x": x, "scale": weights(), "bias": weights()},
        attributes,
        lambda x, scale, bias: standardized(x, axes, 0.25) * scale + bias,
    )
    check_definition(
        "RMSNormalization",
        {"x": x, "scale": weights()},
        attributes,
        lambda x, scale: x / np.sqrt((x * x).mean(axes, keepdims=True) + 0.25) * scale,
    )


@pytest.mark.parametrize("dtype", ["float16", "float32"])
@pytest.mark.parametrize("outputs", [["y", "mean", "inverse"], ["y", "", "inverse"]])
def test_layer_normalization_gives_its_statistics_in_float(dtype, outputs):
    rng = np.random.default_rng(0)
    inputs = {
        "x": random_values(rng, (11, 2, 9), dtype),
        "scale": random_values(rng, (2, 9), dtype),
    }
    check_node(
        "LayerNormalization",
        inputs,
        {"axis": 1},
        outputs=outputs,
        expected="onnxruntime",
        **tolerance(dtype),
    )


def test_rows_of_an_output_too_large_for_the_cache_are_all_written():
    row = random_values(np.random.default_rng(0), 1024)
    inputs = {"x": np.tile(row, (3100, 1)), "scale": np.ones(1024, np.float32)}
    (y,) = run_node("LayerNormalization", inputs, threads=2)
    np.testing.assert_allclose(y[0], standardized(row, [0]), atol=1e-6)
    assert (y == y[0]).all()


def test_a_large_mean_does_not_spoil_a_small_variance():
    x = 1000 + random_values(np.random.default_rng(0), (2, 3, 5000))
    ones = np.ones(3, np.float32)
    limits = {"rtol": 1e-5, "atol": 1e-4}  # Half a step of the mean, in float.
    inputs = {"x": x, "scale": ones[:1]}
    check_definition("LayerNormalization", inputs, {}, lambda x, _: standardized(x, [2]), **limits)
    inputs = {"x": x, "scale": ones, "bias": ones * 0}
    check_definition(
        "InstanceNormalization", inputs, {}, lambda x, *_: standardized(x, [2]), **limits
    )


def batch_inputs(rng, shape, dtype="float32", weights_shape=None):
    names = ("scale", "bias", "mean", "var")
    weights = {name: random_values(rng, weights_shape or shape[1], dtype, 0.5) for name in names}
    return {"x": random_values(rng, shape, dtype), **weights}


@seeds(16)
def test_batch_normalization_equals_its_definition_with_fed_or_constant_weights(seed):
    rng = np.random.default_rng(seed)
    inputs = batch_inputs(rng, random_shape(rng, 2), pick(rng, FLOATS))

    def definition(x, *weights):
        scale, bias, mean, variance = (per_channel(each, x) for each in weights)
        return (x - mean) / np.sqrt(variance + 0.5) * scale + bias

    options = {"opset": pick(rng, (7, 9, 14, 15)), "constants": list(inputs)[1:] * (seed % 2)}
    check_definition("BatchNormalization", inputs, {"epsilon": 0.5}, definition, **options)


@seeds(8)
def test_batch_normalization_in_training_updates_the_running_statistics(seed):
    rng = np.random.default_rng(seed)
    attributes = {"training_mode": 1, "momentum": 0.75, "epsilon": 0.1}
    check_node(
        "BatchNormalization",
        batch_inputs(rng, random_shape(rng, 2)),
        attributes,
        outputs=3,
        atol=5e-6,
    )


def test_batch_normalization_of_opset_7_can_have_weights_for_each_position():
    inputs = batch_inputs(np.random.default_rng(0), (2, 3, 5), weights_shape=(3, 5))
    check_node("BatchNormalization", inputs, {"spatial": 0}, opset=7, expected="onnxruntime")


@seeds(16)
def test_group_and_instance_normalization_equal_their_definitions(seed):
    rng = np.random.default_rng(seed)
    groups, opset = pick(rng, (1, 2, 3, 6)), pick(rng, (18, 21))
    x = random_values(rng, (2, 6, *random_shape(rng, 0, 2, 5000)), pick(rng, FLOATS))
    for op_type, count, length, attributes in [
        ("GroupNormalization", groups, groups if opset == 18 else 6, {"num_groups": groups}),
        ("InstanceNormalization", 6, 6, {}),
    ]:

        def definition(x, *weights, count=count):
            scale, bias = (per_channel(each.repeat(6 // len(each)), x) for each in weights)
            return standardized(x.reshape(2, count, -1), [2], 0.25).reshape(x.shape) * scale + bias

        inputs = {"x": x} | {
            name: random_values(rng, length, x.dtype) for name in ("scale", "bias")
        }
        check_definition(op_type, inputs, attributes | {"epsilon": 0.25}, definition, opset=opset)


@seeds(16)
def test_mean_variance_normalization_takes_any_axes(seed):
    rng = np.random.default_rng(seed)
    x = random_values(rng, random_shape(rng), pick(rng, FLOATS))
    axes = tuple(random_axes(rng, x.ndim))
    check_definition(
        "MeanVarianceNormalization",
        {"x": x},
        {"axes": axes, "epsilon": 0.25},
        lambda x: (x - x.mean(axes, keepdims=True)) / (x.std(axes, keepdims=True) + 0.25),
        opset=29,
    )


def test_a_constant_input_normalizes_to_zeros():
    x = np.full((3, 2, 7, 11), 0.7, np.float32)
    check_node("MeanVarianceNormalization", {"x": x}, expected=[x * 0], atol=0)


@seeds(16)
def test_lp_normalization_follows_the_reference_at_every_magnitude(seed):
    rng = np.random.default_rng(seed)
    x = random_values(rng, random_shape(rng)) * np.float32(pick(rng, (1, 1, 0, 1e38, 1e-30)))
    attributes = {"axis": random_axis(rng, x.ndim), "p": 1 + seed % 2}
    check_node("LpNormalization", {"x": x}, attributes, **tolerance(x.dtype))


@seeds(16)
def test_lrn_follows_the_reference_with_odd_and_even_windows(seed):
    rng = np.random.default_rng(seed)
    x = random_values(rng, random_shape(rng, 2), pick(rng, ("float32", "float32", "float64")))
    attributes = {"size": 1 + seed % 8, "alpha": 2.0, "beta": pick(rng, (0.75, 0.5, 2.0))}
    check_node("LRN", {"x": x}, attributes | {"bias": 0.5}, rtol=1e-5)


SQUARE, PAIR, TRIPLE = (np.ones(shape, np.float32) for shape in ((3, 3), 2, 3))


@pytest.mark.parametrize(
    ("op_type", "weights", "attributes"),
    [
        ("Softmax", [], {}),
        ("Hardmax", [], {}),
        ("LpNormalization", [], {}),
        ("LogCumSumExp", [], {}),
        ("LRN", [], {"size": 3}),
        ("MeanVarianceNormalization", [], {"axes": [0]}),
        ("LayerNormalization", [PAIR[:1]], {}),
        ("InstanceNormalization", [TRIPLE] * 2, {}),
        ("BatchNormalization", [TRIPLE] * 4, {}),
    ],
)
@pytest.mark.parametrize("shape", [(0, 3, 2), (2, 3, 0)])
def test_an_empty_tensor_stays_empty(op_type, weights, attributes, shape):
    x = np.ones(shape, np.float32)
    inputs = {"x": x} | {f"w{i}": each for i, each in enumerate(weights)}
    check_node(op_type, inputs, attributes, expected=[x])


@pytest.mark.parametrize(
    ("op_type", "weights", "attributes", "message"),
    [
        ("Softmax", [], {"axis": 2}, "axis"),
        ("LayerNormalization", [PAIR], {}, "broadcast"),
        ("RMSNormalization", [SQUARE[None]], {}, "broadcast"),
        ("BatchNormalization", [TRIPLE, PAIR, TRIPLE, TRIPLE], {}, "3 elements"),
        ("InstanceNormalization", [TRIPLE, PAIR], {}, "3 elements"),
        ("GroupNormalization", [TRIPLE] * 2, {"num_groups": 2}, "does not divide"),
        ("LpNormalization", [], {"p": 3}, "1 or 2"),
        ("LRN", [], {"size": 0}, "positive"),
    ],
)
def test_weights_and_attributes_that_do_not_fit_raise(op_type, weights, attributes, message):
    inputs = {"x": SQUARE} | {f"w{i}": each for i, each in enumerate(weights)}
    with pytest.raises(ValueError, match=message):
        run_node(op_type, inputs, attributes)
