"""The com.microsoft operators of 8-bit models, against onnxruntime with exact sums."""

import numpy as np
import pytest

from onnx_light.cases.builtin.families import block_quantized, integer_contrib
from onnx_light.cases.builtin.inputs import numpy_type
from onnx_light.cases.builtin.models import node_model
from onnx_light.cases.builtin.oracles import onnxruntime_outputs
from onnx_light.errors import UnsupportedError
from onnx_light.runtime.plan import Plan
from support.kernels import check_model, feeds_of
from support.quantized import CONTRIB, any_bytes, dot_products, pick, reals  # noqa: F401

SIZES = (1, 2, 5, 7, 16, 33, 70)
ONE_STEP = {"rtol": 0, "atol": 1}
BYTES = pytest.mark.parametrize("dtype", ["uint8", "int8"])


def check(op_type, inputs, attributes=None, *, rtol=1e-4, atol=1e-5, **options):
    model = node_model(op_type, inputs, attributes, **CONTRIB, **options)
    feeds = feeds_of(model, inputs)
    expected = onnxruntime_outputs(model, feeds)
    check_model(model, feeds, expected=expected, rtol=rtol, atol=atol)
    if atol == 1:  # That is for ties, and must not hide a rounding that is always off.
        wrong = np.count_nonzero(Plan(model, threads=1).run(feeds)[0] != expected[0])
        assert wrong <= 2 + expected[0].size // 20


def steps(rng, name, dtype, low=0.02, high=0.06):
    zero = any_bytes(rng, (), dtype)
    return {f"{name}_scale": reals(rng, (), low, high), f"{name}_zero": zero}


def tensor(rng, name, shape, dtype):
    return {name: any_bytes(rng, shape, dtype), **steps(rng, name, dtype)}


def weights(rng, shape, dtype, per=()):
    """Signed ones have seven bits: onnxruntime's exact mode does not reach all its operators."""
    per = pick(rng, (), per)
    codes = any_bytes(rng, shape, dtype) // (2 if dtype == "int8" else 1)
    zero = np.zeros(per, dtype) if dtype == "int8" else any_bytes(rng, per, dtype)
    return {"w": codes, "w_scale": reals(rng, per, 1e-3, 3e-3), "w_zero": zero}


def in_order(values, names):
    return {name: values.get(name) for name in names.split()}


@BYTES
@pytest.mark.usefixtures("dot_products")
def test_products_that_give_floats(dtype):
    rng = np.random.default_rng(0)
    for _ in range(10):
        m, n, k = map(int, rng.choice(SIZES, 3))
        shape = pick(rng, (m, k), (2, m, k))
        values = weights(rng, (k, n), dtype, (n,)) | {"bias": pick(rng, None, reals(rng, n))}
        constants = pick(rng, (), tuple(values))
        inputs = in_order(values | {"a": reals(rng, shape)}, "a w w_scale w_zero bias")
        check("DynamicQuantizeMatMul", inputs, constants=constants)
        values |= tensor(rng, "a", shape, pick(rng, "uint8", dtype))
        scales = pick(rng, "a_scale w_scale", "w_scale a_scale")
        inputs = in_order(values, f"a w {scales} a_zero w_zero bias")
        check("MatMulIntegerToFloat", inputs, constants=constants)


def test_a_stack_of_weights_shares_one_bias():
    rng = np.random.default_rng(0)
    values = weights(rng, (3, 9, 5), "uint8") | {"a": reals(rng, (3, 4, 9)), "bias": reals(rng, 5)}
    check("DynamicQuantizeMatMul", in_order(values, "a w w_scale w_zero bias"))


@BYTES
def test_qgemm(dtype):
    rng = np.random.default_rng(0)
    for _ in range(20):
        m, n, k = map(int, rng.choice(SIZES, 3))
        attributes = {"transA": pick(rng, 0, 1), "transB": pick(rng, 0, 1)}
        a_type = pick(rng, "uint8", dtype)
        values = tensor(rng, "a", (k, m) if attributes["transA"] else (m, k), a_type)
        values |= weights(rng, (n, k) if attributes["transB"] else (k, n), dtype, (n,))
        if (shape := pick(rng, None, (), (n,), (m, 1), (m, n))) is not None:
            values["c"] = rng.integers(-9999, 9999, shape, np.int32)
        rounds = pick(rng, True, False)
        values |= steps(rng, "y", a_type) if rounds else {}
        check(
            "QGemm",
            in_order(values, "a a_scale a_zero w w_scale w_zero c y_scale y_zero"),
            attributes | {"alpha": pick(rng, 1.0, 0.7)},
            constants=pick(rng, (), ("w", "w_zero")),
            **(ONE_STEP if rounds else {}),
        )


@BYTES
@pytest.mark.usefixtures("dot_products")
def test_channels_last_convolution(dtype):
    rng = np.random.default_rng(0)
    for group, channels, filters in [(1, 3, 70), (1, 40, 16), (2, 6, 5), (37, 1, 1), (130, 1, 1)]:
        for kernel in (1, 3):
            values = tensor(rng, "x", (2, 9, 8, group * channels), dtype)
            count = group * filters
            values |= weights(rng, (count, channels, kernel, kernel), dtype, (count,))
            values["w_zero"] = values["w_zero"].ravel()[:1].reshape(())
            values |= steps(rng, "y", dtype) | {"bias": rng.integers(-999, 999, count, np.int32)}
            attributes = {"channels_last": 1, "group": group, "pads": [1, 0, 2, 1]}
            attributes |= {"strides": [pick(rng, 1, 2), 1], "dilations": [1, pick(rng, 1, 2)]}
            check("QLinearConv", values, attributes, constants=tuple(values)[3:], **ONE_STEP)


@BYTES
def test_qattention(dtype):
    rng = np.random.default_rng(0)
    for has_past, mask in [(False, None), (False, "lengths"), (False, "ones"), (True, None)]:
        values = tensor(rng, "x", (2, 5, 24), "uint8") | weights(rng, (24, 72), dtype, (72,))
        values["bias"] = reals(rng, 72)
        values["past"] = reals(rng, (2, 2, 3, 4, 8)) if has_past else None
        masks = {None: None, "lengths": np.int32([5, 2]), "ones": np.tri(2, 5, 2, np.int32)}
        values["mask"] = masks[mask]
        check(
            "QAttention",
            in_order(values, "x w bias x_scale w_scale mask x_zero w_zero past"),
            {"num_heads": 3, "unidirectional": int(has_past)},
            constants=pick(rng, (), ("w", "w_zero")),
            outputs=1 + has_past,
        )


@BYTES
def test_elementwise_operators(dtype):
    rng = np.random.default_rng(0)
    for left, right in [((3, 70), (3, 70)), ((2, 3, 33), (33,)), ((4, 1), (2, 1, 9)), ((), (300,))]:
        a, b = tensor(rng, "a", left, dtype), tensor(rng, "b", right, dtype)
        y = steps(rng, "y", dtype)
        check("QLinearAdd", a | b | y, **ONE_STEP)
        check("QLinearMul", a | b | y, **ONE_STEP)
        check("QLinearAdd", a | b | {"y_scale": y["y_scale"]}, **ONE_STEP)
        check("QLinearWhere", {"c": rng.random(right) < 0.5} | a | b | y, **ONE_STEP)
        check("QLinearSigmoid", b | steps(rng, "y", dtype, 0.004, 0.008), **ONE_STEP)
        check("QLinearLeakyRelu", b | y, {"alpha": 0.3}, **ONE_STEP)
        check("QLinearConcat", y | b | tensor(rng, "c", right, dtype), {"axis": -1}, **ONE_STEP)


@BYTES
@pytest.mark.parametrize(("opset", "axis"), [(13, -1), (13, 1), (11, 1)])
def test_qlinear_softmax(dtype, opset, axis):
    inputs = tensor(np.random.default_rng(0), "x", (3, 5, 20), dtype)
    inputs |= {"y_scale": np.array(1 / 256, "f"), "y_zero": np.array(np.iinfo(dtype).min, dtype)}
    check("QLinearSoftmax", inputs, {"opset": opset, "axis": axis}, **ONE_STEP)


@BYTES
def test_pooling(dtype):
    rng = np.random.default_rng(0)
    for _ in range(12):
        rank, channels, last = pick(rng, 1, 2, 2, 3), pick(rng, 3, 20, 70), pick(rng, 0, 1)
        sizes = rng.integers(4, 9, rank).tolist()
        x = tensor(rng, "x", (2, *sizes, channels) if last else (2, channels, *sizes), dtype)
        inputs = x | steps(rng, "y", dtype)
        check("QLinearGlobalAveragePool", inputs, {"channels_last": last}, **ONE_STEP)
        window = {
            "kernel_shape": rng.integers(2, 4, rank).tolist(),
            "strides": rng.integers(1, 3, rank).tolist(),
            "ceil_mode": pick(rng, 0, 1),
        } | pick(rng, {"pads": rng.integers(2, size=2 * rank).tolist()}, {"auto_pad": "SAME_UPPER"})
        counts_pads = 0 if window["ceil_mode"] else pick(rng, 0, 1)
        options = {"channels_last": last, "count_include_pad": counts_pads}
        check("QLinearAveragePool", inputs, window | options, **ONE_STEP)
        if last:
            check("NhwcMaxPool", {"x": x["x"]}, window, atol=0)


@pytest.mark.parametrize("kind", ["UINT8", "INT8", "INT16", "UINT16", "INT4", "UINT4"])
def test_the_contrib_quantisers_take_narrow_and_wide_codes(kind):
    rng = np.random.default_rng(0)
    parameters = {"scale": reals(rng, 4, 0.05, 0.2), "zero": np.arange(4).astype(numpy_type(kind))}
    inputs = {"x": reals(rng, (3, 4, 5), -3, 3), **parameters}
    model = node_model("QuantizeLinear", inputs, {"axis": 1}, constants=parameters, **CONTRIB)
    back = model.graph.node.add()
    back.CopyFrom(model.graph.node[0])
    back.op_type = "DequantizeLinear"
    model.graph.node[0].output[0] = back.input[0] = "codes"
    feeds = feeds_of(model, inputs)
    check_model(model, feeds, expected=onnxruntime_outputs(model, feeds))


@BYTES
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
def test_dynamic_quantize_lstm(dtype, direction):
    rng = np.random.default_rng(0)
    count, hidden = 1 + (direction == "bidirectional"), 6
    for is_full in (False, True):
        values = {"x": reals(rng, (4, 3, 5))}
        per = (count, 4 * hidden) if is_full else (count,)
        for name, k in [("w", 5), ("r", hidden)]:
            values[name] = weights(rng, (count, k, 4 * hidden), dtype)["w"]
            values[f"{name}_scale"] = reals(rng, per, 2e-3, 6e-3)
            values[f"{name}_zero"] = np.full(per, 120 * (dtype == "uint8"), dtype)
        if is_full:
            values |= {name: reals(rng, (count, 3, hidden)) for name in "hc"}
            values |= {"b": reals(rng, (count, 8 * hidden)), "p": reals(rng, (count, 3 * hidden))}
            values["lengths"] = np.int32([4, 2, 3])
        check(
            "DynamicQuantizeLSTM",
            in_order(values, "x w r b lengths h c p w_scale w_zero r_scale r_zero"),
            {"hidden_size": hidden, "direction": direction} | ({"clip": 0.9} if is_full else {}),
            constants=() if is_full else tuple(values)[1:],
            outputs=3,
            atol=2e-3,
        )


@BYTES
@pytest.mark.parametrize("is_full", [False, True])
def test_quantized_embedding(dtype, is_full):
    rng = np.random.default_rng(0)
    shapes = {"word": (9, 20), "position": (6, 20), "segment": (2, 20), "gamma": 20, "beta": 20}
    values = {"ids": rng.integers(9, size=(2, 5), dtype=np.int32)}
    for name, shape in shapes.items():
        values |= tensor(rng, name, shape, dtype) if is_full or name != "segment" else {}
    if is_full:
        values["segment_ids"], values["mask"] = values["ids"] % 2, np.tri(2, 5, 2, np.int32)
    names = ["ids segment_ids", *shapes, "mask"]
    names += [f"{name}_{what}" for what in ("scale", "zero") for name in shapes]
    inputs = in_order(values, " ".join(names))
    check("QEmbedLayerNormalization", inputs, {"epsilon": 1e-3}, outputs=2)


@pytest.mark.parametrize(
    "case",
    [case for case in (*block_quantized.CASES, *integer_contrib.CASES) if not case.benchmark],
    ids=lambda case: case.name,
)
def test_an_input_of_another_shape_is_computed_or_refused_with_a_message(case):
    _, values = case._build(np.random.default_rng(0))
    refused = 0
    for changed, value in values.items():
        if value is None:
            continue
        for shape in [(), (0,), (3,), (*value.shape, 2), (*value.shape[:-1], 0), value.shape[1:]]:
            inputs = values | {changed: np.ones(shape, value.dtype)}
            model = node_model(
                case.op_type,
                inputs,
                case.attributes,
                constants=case.constants,
                outputs=case.outputs,
                **CONTRIB,
            )
            try:
                Plan(model, threads=1).run(feeds_of(model, inputs))
            except (ValueError, UnsupportedError) as error:
                assert case.op_type in str(error)
                refused += 1
    assert refused
