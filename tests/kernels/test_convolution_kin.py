import numpy as np
import pytest

from support.kernels import check_node, run_node

SEEDS = range(25)


def floats(rng, *shape):
    return rng.uniform(-1, 1, shape).astype(np.float32)


def geometry(rng, rank):
    """Spatial sizes that fit the kernel, the kernel, and the attributes."""
    kernel, strides, dilations = (rng.integers(1, high, rank).tolist() for high in (4, 4, 3))
    attributes = {"strides": strides, "dilations": dilations}
    attributes["pads"] = [int(rng.integers(0, size)) for size in kernel * 2]
    return rng.integers(5, 12, rank).tolist(), kernel, attributes


def output_sizes(sizes, kernel, attributes):
    pads = np.reshape(attributes["pads"], (2, -1)).sum(0)
    extents = (np.array(kernel) - 1) * attributes["dilations"] + 1
    return ((sizes + pads - extents) // attributes["strides"] + 1).tolist()


@pytest.mark.parametrize("seed", SEEDS)
def test_conv_transpose_agrees_with_onnxruntime(seed):
    rng = np.random.default_rng(seed)
    sizes, kernel, attributes = geometry(rng, 1 + seed % 3)
    group, channels, filters = rng.integers(1, 4, 3).tolist()
    attributes["output_padding"] = [int(rng.integers(0, step)) for step in attributes["strides"]]
    if seed % 4 == 0:
        kernel, attributes = [3] * len(sizes), {"strides": [2] * len(sizes)}
        attributes["auto_pad"] = ["SAME_UPPER", "SAME_LOWER", "VALID"][seed // 4 % 3]
    inputs = {
        "x": floats(rng, 2, group * channels, *sizes),
        "w": floats(rng, group * channels, filters, *kernel),
        "b": floats(rng, group * filters) if seed % 2 else None,
    }
    options = {"expected": "onnxruntime", "opset": [7, 11, 22][seed % 3], "atol": 1e-5}
    check_node("ConvTranspose", inputs, attributes | {"group": group}, **options)


@pytest.mark.parametrize("seed", range(8))
def test_col2im_agrees_with_the_reference(seed):
    rng = np.random.default_rng(seed)
    sizes, kernel, attributes = geometry(rng, 2 + seed % 2)
    blocks = np.prod(output_sizes(sizes, kernel, attributes))
    x = floats(rng, 2, 3 * np.prod(kernel), blocks)
    inputs = {"x": x, "image": np.array(sizes), "block": np.array(kernel)}
    check_node("Col2Im", inputs, attributes)


@pytest.mark.parametrize("seed", SEEDS)
def test_integer_convolutions_are_exact(seed):
    rng = np.random.default_rng(seed)
    sizes, kernel, attributes = geometry(rng, 1 + seed % 3)
    group, channels, filters = rng.integers(1, 6, 3).tolist()
    attributes["group"] = group
    x_type, w_type = rng.choice([np.int8, np.uint8], 2)
    x = rng.integers(0, 256, (2, group * channels, *sizes)).astype(x_type)
    w = rng.integers(0, 256, (group * filters, channels, *kernel)).astype(w_type)
    x_zero, w_zero = x.ravel()[0], w.ravel()[: len(w)]
    centred = {"x": x - np.float32(x_zero), "w": (w.T - np.float32(w_zero)).T}
    (sums,) = run_node(
        "Conv", {name: v.astype(np.float64) for name, v in centred.items()}, attributes
    )
    inputs = {"x": x, "w": w, "x_zero": np.array(x_zero), "w_zero": w_zero}
    check_node("ConvInteger", inputs, attributes, expected=[sums.astype(np.int32)])

    scales = (2.0 ** -rng.integers(6, 10, len(w))).astype(np.float32)
    bias = rng.integers(-999, 999, len(w), np.int32)
    scaled = np.moveaxis((np.moveaxis(sums, 1, -1) + bias) * scales, -1, 1)
    expected = np.clip(np.round(scaled) + 3, np.iinfo(x_type).min, np.iinfo(x_type).max)
    one = np.array(1, np.float32)
    values = [x, one, inputs["x_zero"], w, scales, w_zero, one, np.array(3, x_type), bias]
    inputs = {f"input{index}": value for index, value in enumerate(values)}
    check_node("QLinearConv", inputs, attributes, expected=[expected.astype(x_type)])


@pytest.mark.parametrize("seed", SEEDS)
def test_deform_conv_agrees_with_onnxruntime(seed):
    rng = np.random.default_rng(seed)
    sizes, kernel, attributes = geometry(rng, 2)
    group, sets = rng.integers(1, 3, 2).tolist()
    samplings, outputs = sets * np.prod(kernel), output_sizes(sizes, kernel, attributes)
    inputs = {
        "x": floats(rng, 2, 4, *sizes),
        "w": floats(rng, 6, 4 // group, *kernel),
        "offset": 4 * floats(rng, 2, 2 * samplings, *outputs),
        "b": floats(rng, 6),
        "mask": floats(rng, 2, samplings, *outputs) if seed % 2 else None,
    }
    attributes |= {"group": group, "offset_group": sets}
    check_node("DeformConv", inputs, attributes, expected="onnxruntime", atol=1e-5)


def test_deform_conv_reads_nothing_for_a_wild_offset():
    ones = np.ones((1, 1, 1, 4), np.float32)
    offset = np.array([[0, np.inf, np.nan, 0], [0, 0, 0, -1e30]], np.float32).reshape(1, 2, 1, 4)
    (y,) = run_node("DeformConv", {"x": ones, "w": ones[..., :1], "offset": offset})
    assert y.ravel().tolist() == [1, 0, 0, 0]


ZEROS = np.zeros((1, 2, 4, 4), np.float32)


@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes"),
    [
        ("MaxUnpool", {"x": ZEROS, "i": np.full(ZEROS.shape, 999)}, {"kernel_shape": [2, 2]}),
        ("MaxUnpool", {"x": ZEROS, "i": np.full(ZEROS.shape, -1)}, {"kernel_shape": [2, 2]}),
        ("ConvTranspose", {"x": ZEROS, "w": ZEROS}, {}),
        ("Col2Im", {"x": ZEROS[0], "image": np.array([9, 9]), "block": np.array([2, 2])}, {}),
        ("DeformConv", {"x": ZEROS, "w": ZEROS, "offset": ZEROS}, {}),
        ("ConvInteger", {"x": ZEROS.astype(np.uint8), "w": ZEROS}, {}),
    ],
)
def test_invalid_inputs_raise(op_type, inputs, attributes):
    with pytest.raises(ValueError, match=op_type):
        run_node(op_type, inputs, attributes)
