from functools import partial

import numpy as np
import pytest
from onnx import TensorProto

from onnx_light.cases.builtin.inputs import numpy_type
from onnx_light.errors import UnsupportedError
from support import kernels
from support.kernels import run_node
from support.random_tensors import ints, pick, random_axis, random_shape, seeds, with_extent

check_node = partial(kernels.check_node, rtol=0, atol=0, opset=29)
INTEGER_CODES = ("UINT8", "INT8", "UINT16", "INT16", "UINT4", "INT4", "UINT2", "INT2")
FLOAT_CODES = ("FLOAT8E4M3FN", "FLOAT8E5M2", "FLOAT8E4M3FNUZ", "FLOAT4E2M1", "FLOAT6E2M3")
# Elements and bytes of a block.
GGUF_FORMATS = {
    "q4_0": (32, 18),
    "q4_1": (32, 20),
    "q5_0": (32, 22),
    "q5_1": (32, 24),
    "q8_0": (32, 34),
    "q8_1": (32, 36),
    "q2_k": (256, 84),
    "q3_k": (256, 110),
    "q4_k": (256, 144),
    "q5_k": (256, 176),
    "q6_k": (256, 210),
    "q8_k": (256, 292),
    "iq4_nl": (32, 18),
    "iq4_xs": (256, 136),
    "tq1_0": (256, 54),
    "tq2_0": (256, 66),
    "mxfp4": (32, 17),
    "nvfp4": (64, 36),
    "q1_0": (128, 18),
    "q2_0": (64, 18),
}


@seeds(78)
def test_every_granularity_and_type_is_quantised_as_the_reference_does(seed):
    rng = np.random.default_rng(seed)
    code = (INTEGER_CODES + FLOAT_CODES)[seed % 13]
    real = numpy_type(pick(rng, "FLOAT", "FLOAT", "FLOAT16", "BFLOAT16"))
    shape = random_shape(rng, 1, 4, empty=False)
    axis, block = random_axis(rng, len(shape)), pick(rng, 1, 2, 5, 32)
    blocks = with_extent(shape, axis, -(-shape[axis] // block))
    parameters, attributes = pick(
        rng,
        ((), {}),
        ((shape[axis],), {"axis": axis}),
        (blocks, {"axis": axis, "block_size": block}),
    )
    zero = rng.integers(0, 2 if code in INTEGER_CODES else 1, parameters)
    scaling = {
        "scale": np.asarray(rng.uniform(0.1, 2, parameters), real),
        "zero": np.asarray(zero).astype(np.int8).astype(numpy_type(code)),
    }
    x = (rng.normal(size=shape) * 10 ** rng.uniform(-1, 2.5, shape)).astype(real)
    check_node("QuantizeLinear", {"x": x, **scaling}, attributes)
    (codes,) = run_node("QuantizeLinear", {"x": x, **scaling}, attributes, opset=29)
    check_node("DequantizeLinear", {"x": codes, **scaling}, attributes)


@pytest.mark.parametrize("opset", [10, 13, 21])
@pytest.mark.parametrize("zero", [np.uint8(129), np.int8(-3)])
def test_ties_round_to_even_before_the_zero_point_and_huge_values_saturate(opset, zero):
    x = np.float32([0.25, 0.75, 1.25, -0.25, -0.75, 3e9, -3e9, np.inf, -np.inf] * 9)
    limits = np.iinfo(zero.dtype)
    expected = np.clip(np.rint(2 * x) + zero, limits.min, limits.max).astype(zero.dtype)
    inputs = {"x": x, "scale": np.array(0.5, np.float32), "zero": np.array(zero)}
    check_node("QuantizeLinear", inputs, opset=opset, expected=[expected])


def test_precision_and_output_dtype_override_the_types_of_the_inputs():
    inputs = {"x": np.float32([2049.4, 30001, -7.5]), "scale": np.array(1.0003, np.float32)}
    attributes = {"precision": TensorProto.FLOAT16, "output_dtype": TensorProto.INT16}
    check_node("QuantizeLinear", inputs, attributes)
    inputs["x"] = np.int32([2**30, -5, 77])
    check_node("DequantizeLinear", inputs, {"output_dtype": TensorProto.BFLOAT16})


@pytest.mark.parametrize(("low", "high"), [(-3, 5), (1, 2), (-2, -1), (0, 0)])
@pytest.mark.parametrize("size", [1, 37, 40000])
def test_dynamic_quantisation_has_a_range_that_holds_zero(low, high, size):
    x = np.random.default_rng(size).uniform(low, high, size).astype(np.float32)
    check_node("DynamicQuantizeLinear", {"x": x}, outputs=3, opset=11)


@seeds(40)
def test_pack_agrees_with_the_reference_and_unpack_undoes_it(seed):
    rng = np.random.default_rng(seed)
    radix, group = pick(rng, (3, 5), (2, 62), (5, 27), (256, 1), (7, 1), (255, 7))
    encoding = {"bits": seed // 2 % 8 + 1} if seed % 2 else {"radix": radix, "group_size": group}
    shape = (2, 9001) if seed in (5, 7) else random_shape(rng, 1, 3, most=600)
    x = rng.integers(0, 2 ** encoding["bits"] if seed % 2 else radix, shape, np.uint8)
    encoding["axis"] = -1 if seed < 8 else random_axis(rng, x.ndim)
    attributes = {**encoding, "output_type": pick(rng, TensorProto.UINT8, TensorProto.UINT32)}
    check_node("Pack", {"x": x}, attributes)
    (words,) = run_node("Pack", {"x": x}, attributes)
    check_node("Unpack", {"x": words, "n": ints(shape[encoding["axis"]])}, encoding, expected=[x])


@pytest.mark.parametrize("name", GGUF_FORMATS)
def test_random_blocks_of_each_format_decode_as_in_the_reference(name):
    rng = np.random.default_rng(0)
    elements, size = GGUF_FORMATS[name]
    x = rng.integers(0, 256, 45 * size, np.uint8)
    layout = {"format": f"gguf:{name}", "shape": [9, 5 * elements]}
    for dtype in (TensorProto.FLOAT, TensorProto.FLOAT16):
        check_node("DequantizePacked", {"x": x}, {**layout, "output_dtype": dtype})


def test_a_format_with_a_codebook_is_unsupported():
    layout = {"format": "gguf:iq2_xxs", "shape": [256]}
    with pytest.raises(UnsupportedError, match="codebook"):
        run_node("DequantizePacked", {"x": np.zeros(66, np.uint8)}, layout)


BYTES, ONES = np.ones((2, 4), np.uint8), np.ones((2, 4), np.float32)


@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes", "message"),
    [
        ("QuantizeLinear", [ONES, ONES[0, :3]], {}, "scale must be"),
        ("QuantizeLinear", [ONES, ONES], {"block_size": 2}, "scale must be"),
        ("DequantizeLinear", [BYTES, ONES[0], BYTES[0, :2]], {}, "zero point has shape"),
        ("Pack", [BYTES], {"bits": 9}, "bits must be"),
        ("Pack", [BYTES], {"radix": 3, "group_size": 40}, "overflow"),
        ("Unpack", [BYTES, ints(9)], {"bits": 4}, "do not hold 9"),
        ("DequantizePacked", [BYTES[0]], {"format": "gguf:q4_0", "shape": [32]}, "takes 18 bytes"),
    ],
)
def test_invalid_arguments_raise(op_type, inputs, attributes, message):
    with pytest.raises(ValueError, match=message):
        run_node(op_type, {f"input{i}": each for i, each in enumerate(inputs)}, attributes)
