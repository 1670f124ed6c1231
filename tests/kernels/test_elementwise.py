"""Every elementwise operator at every type of its schema, against numpy."""

import math
import zlib

import numpy as np
import onnx
import pytest
from onnx import TensorProto

from onnx_light.cases.builtin.inputs import numpy_type
from support.accuracy import EXACT
from support.kernels import check_node, run_node

_erf = np.vectorize(math.erf, otypes=[float])


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def gelu(x):
    return x * (1 + _erf(x / math.sqrt(2))) / 2


def gelu_tanh(x):
    return x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))) / 2


def divide(a, b):
    return (a - np.fmod(a, b)) // b if a.dtype.kind in "iu" else a / b


UNARY = [
    *((op_type, {}, exact) for op_type, exact in (EXACT | {"Erf": _erf}).items()),
    ("Abs", {}, np.abs),
    ("Neg", {}, np.negative),
    ("Sign", {}, np.sign),
    ("Floor", {}, np.floor),
    ("Ceil", {}, np.ceil),
    ("Round", {}, np.round),
    ("Not", {}, np.logical_not),
    ("BitwiseNot", {}, np.invert),
    ("IsNaN", {}, np.isnan),
    ("IsInf", {}, np.isinf),
    ("IsInf", {"detect_negative": 0}, np.isposinf),
    ("IsInf", {"detect_positive": 0}, np.isneginf),
    ("Relu", {}, lambda x: np.maximum(x, 0)),
    ("LeakyRelu", {"alpha": 1.5}, lambda x: np.where(x < 0, 1.5 * x, x)),
    ("ThresholdedRelu", {"alpha": 0.5}, lambda x: np.where(x > 0.5, x, 0)),
    ("Elu", {"alpha": 2.0}, lambda x: np.where(x < 0, 2 * np.expm1(x), x)),
    ("Celu", {"alpha": 2.0}, lambda x: np.where(x < 0, 2 * np.expm1(x / 2), x)),
    ("Selu", {"alpha": 2.0, "gamma": 3.0}, lambda x: 3 * np.where(x < 0, 2 * np.expm1(x), x)),
    ("HardSigmoid", {"alpha": 0.25, "beta": 0.75}, lambda x: np.clip(x / 4 + 0.75, 0, 1)),
    ("HardSwish", {}, lambda x: x * np.clip(x / 6 + 0.5, 0, 1)),
    ("Softsign", {}, lambda x: x / (1 + np.abs(x))),
    ("Mish", {}, lambda x: x * np.tanh(np.logaddexp(x, 0))),
    ("Swish", {"alpha": 0.5}, lambda x: x * sigmoid(x / 2)),
    ("Gelu", {}, gelu),
    ("Gelu", {"approximate": "tanh"}, gelu_tanh),
    ("Shrink", {"lambd": 2.0, "bias": 1.0}, lambda x: np.select([x < -2, x > 2], [x + 1, x - 1])),
]
BINARY = [
    ("Add", {}, np.add),
    ("Sub", {}, np.subtract),
    ("Mul", {}, np.multiply),
    ("Div", {}, divide),
    ("Mod", {}, np.mod),
    ("Mod", {"fmod": 1}, np.fmod),
    ("Pow", {}, np.power),
    ("Min", {}, np.minimum),
    ("Max", {}, np.maximum),
    ("Sum", {}, np.add),
    ("Mean", {}, lambda a, b: (a + b) / 2),
    ("Equal", {}, np.equal),
    ("Less", {}, np.less),
    ("LessOrEqual", {}, np.less_equal),
    ("Greater", {}, np.greater),
    ("GreaterOrEqual", {}, np.greater_equal),
    ("And", {}, np.logical_and),
    ("Or", {}, np.logical_or),
    ("Xor", {}, np.logical_xor),
    ("BitwiseAnd", {}, np.bitwise_and),
    ("BitwiseOr", {}, np.bitwise_or),
    ("BitwiseXor", {}, np.bitwise_xor),
    ("BitShift", {"direction": "LEFT"}, np.left_shift),
    ("BitShift", {"direction": "RIGHT"}, np.right_shift),
    ("PRelu", {}, lambda x, slope: np.where(x < 0, x * slope, x)),
    ("SwiGLU", {"alpha": 0.5}, lambda a, b: a * sigmoid(a / 2) * b),
    ("GeGLU", {}, lambda a, b: gelu(a) * b),
    ("GeGLU", {"approximate": "tanh"}, lambda a, b: gelu_tanh(a) * b),
]
TOLERANCES = {"FLOAT16": 1e-3, "BFLOAT16": 8e-3, "FLOAT": 2e-6, "DOUBLE": 1e-13}
SPECIALS = [0.0, -0.0, 0.5, 1, -1, 2.5, -3.5, np.inf, -np.inf, np.nan]


def schema_types(op_type, index=0):
    schema = onnx.defs.get_schema(op_type)
    names = [name[7:-1].upper() for name in schema.inputs[index].types if name.startswith("tensor")]
    return sorted(names), schema.since_version


def draw(rng, type_name, shape):
    dtype = numpy_type(type_name)
    if type_name == "STRING":
        return np.asarray(rng.choice(["", "a", "é", "a" * 40], shape), object)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        small = rng.integers(max(limits.min, -9), 10, shape).astype(dtype)
        wide = rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
        return np.where(rng.random(shape) < 0.7, small, wide)
    if dtype.kind == "b":
        return np.asarray(rng.random(shape) < 0.5)
    values = np.where(rng.random(shape) < 0.8, rng.normal(0, 2, shape), rng.choice(SPECIALS, shape))
    with np.errstate(invalid="ignore"):
        return values.astype(dtype)


def check(op_type, attributes, formula, type_name, inputs, opset):
    """Floats are computed as doubles, and rounded once."""
    exact = [x if x.dtype.kind in "iubO" else x.astype(np.float64) for x in inputs]
    with np.errstate(all="ignore"):
        result = np.asarray(formula(*exact))
        expected = result if result.dtype == bool else result.astype(inputs[0].dtype)
    tolerance = TOLERANCES.get(type_name, 0)
    named = dict(zip("abcd", inputs, strict=False))
    options = {"opset": opset, "rtol": tolerance, "atol": min(tolerance, 2e-6)}
    check_node(op_type, named, attributes, expected=[expected], **options)


def generator(*key):
    return np.random.default_rng(zlib.crc32(repr(key).encode()))


def label(entry):
    return "-".join([entry[0], *map(str, entry[1].values())])


@pytest.mark.parametrize("entry", UNARY, ids=label)
def test_a_unary_operator_follows_its_formula_at_every_type(entry):
    types, opset = schema_types(entry[0])
    for type_name in types:
        rng = generator(label(entry), type_name)
        x = draw(rng, type_name, (3, rng.integers(40, 90)))
        if entry[0] == "Shrink" and "INT" in type_name:
            x = x % 100
        check(*entry, type_name, [x], opset)


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_shrink_keeps_every_bit_of_a_wide_integer(dtype):
    x = np.array([np.iinfo(dtype).max - 1, 2**53 + 3, 1], dtype)
    expected = np.array([x[0] - 2, x[1] - 2, 0], dtype)
    check_node("Shrink", {"x": x}, {"lambd": 1.5, "bias": 2.0}, expected=[expected], rtol=0, atol=0)


@pytest.mark.parametrize("entry", BINARY, ids=label)
def test_a_binary_operator_follows_its_formula_at_every_type(entry):
    types, opset = schema_types(entry[0])
    for type_name in types:
        rng = generator(label(entry), type_name)
        a, b = (draw(rng, type_name, 333) for _ in "ab")
        if "INT" in type_name and entry[0] in ("Div", "Mod", "Pow"):
            b = b % 9 if entry[0] == "Pow" else np.where(b == 0, 3, b)
        check(*entry, type_name, [a, b], opset)


def broadcastable_shapes(rng, count):
    shape = rng.choice([0, 1, 2, 3, 5, 8], rng.integers(0, 4), p=[0.05, *[0.19] * 5]).tolist()
    shape += rng.choice([1, 2, 4, 7, 47, 48, 130, 1030], rng.integers(0, 2) or 1).tolist()
    for _ in range(count):
        kept = shape[rng.integers(0, len(shape) + 1) if rng.random() < 0.3 else 0 :]
        yield tuple(size if rng.random() < 0.65 else 1 for size in kept)


@pytest.mark.parametrize("seed", range(60))
def test_any_shapes_broadcast(seed):
    rng = generator(seed)
    type_name = ["FLOAT", "FLOAT16", "INT8", "DOUBLE"][seed % 4]
    a, b, c = (draw(rng, type_name, shape) for shape in broadcastable_shapes(rng, 3))
    check("Sub", {}, np.subtract, type_name, [a, b], 21)
    check("Less", {}, np.less, type_name, [a, b], 21)
    check("Max", {}, lambda a, b, c: np.maximum(np.maximum(a, b), c), type_name, [a, b, c], 21)
    condition = draw(rng, "BOOL", c.shape)
    check_node("Where", {"c": condition, "a": a, "b": b}, expected=[np.where(condition, a, b)])


@pytest.mark.parametrize("length", [2, 7, 49, 255, 300])
@pytest.mark.parametrize("type_name", ["INT8", "FLOAT16", "FLOAT", "DOUBLE"])
def test_a_column_broadcasts_when_threads_part_within_rows(type_name, length):
    rng = generator((type_name, length))
    a, b = draw(rng, type_name, (211, length)), draw(rng, type_name, (211, 1))
    check("Sub", {}, np.subtract, type_name, [b, a], 21)


@pytest.mark.parametrize("type_name", schema_types("Where", 1)[0])
def test_where_selects_values_of_every_type(type_name):
    rng = generator(type_name)
    condition, a, b = (
        draw(rng, "BOOL", (3, 70)),
        draw(rng, type_name, 70),
        draw(rng, type_name, (3, 1)),
    )
    check_node("Where", {"c": condition, "a": a, "b": b}, expected=[np.where(condition, a, b)])


@pytest.mark.parametrize("rows", [(2051, 2047), (2051, 1), (2047,), ()])
def test_a_result_larger_than_the_cache_is_whole(rows):
    rng = generator(rows)
    a, b = rng.random((2051, 2047), np.float32), np.asarray(rng.random(rows, np.float32))
    for threads in (1, 3):
        assert np.array_equal(run_node("Sub", {"a": a, "b": b}, threads=threads)[0], a - b)


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.int64])
def test_the_lowest_integer_over_minus_one_wraps(dtype):
    inputs = {"a": np.full(40, np.iinfo(dtype).min, dtype), "b": np.full(40, -1, dtype)}
    check_node("Div", inputs, expected=[inputs["a"]])
    for fmod in (0, 1):
        check_node("Mod", inputs, {"fmod": fmod}, expected=[np.zeros(40, dtype)])


@pytest.mark.parametrize("op_type", ["Div", "Mod"])
def test_integer_division_by_zero_raises_from_any_thread(op_type):
    a, b = np.ones((2, 300_000), np.int32)
    b[-1] = 0
    with pytest.raises(ValueError, match=f"{op_type}.*division by zero"):
        run_node(op_type, {"a": a, "b": b}, threads=3)


@pytest.mark.parametrize("exponent", [2, 3, 0.5, -1, 0, 1, 2.5, -3])
@pytest.mark.parametrize("exponent_type", [np.float32, np.float64, np.int64])
def test_pow_takes_a_scalar_exponent_of_another_type(exponent, exponent_type):
    x, y = draw(generator(), "FLOAT", 200), np.array(exponent).astype(exponent_type)
    whole = np.full(200, y, np.float64)  # numpy takes a scalar 0.5 for sqrt, which differs at -inf.
    check("Pow", {}, lambda a, _: np.power(a, whole), "FLOAT", [x, y], 21)


def test_pow_has_the_special_values_of_c():
    values = np.float32([*SPECIALS, 2, 3, -2, -3, -0.5, 1e-42, 1e30, -1e30, 2**24 - 1])
    x, y = np.meshgrid(values, values)
    with np.errstate(all="ignore"):
        expected = np.power(x.astype(np.float64), y).astype(np.float32)
    check_node("Pow", {"a": x, "b": y}, expected=[expected], rtol=1.2e-7, atol=0)
    (got,) = run_node("Pow", {"a": x, "b": y})
    assert np.array_equal(np.signbit(got[got == 0]), np.signbit(expected[got == 0]))


def test_gelu_does_not_cancel_for_negative_inputs():
    x = np.linspace(-9, 9, 20_001, dtype=np.float32)
    expected = np.float32([v * math.erfc(-v / math.sqrt(2)) / 2 for v in x.tolist()])
    check_node("Gelu", {"x": x}, expected=[expected], rtol=2e-4, atol=3e-10)
    check_node("Gelu", {"x": x}, expected=[expected], rtol=4e-7, atol=1e-7)


def test_pow_is_accurate_over_the_whole_range():
    rng = generator()
    x = np.exp2(rng.uniform(-149, 128, 20_000)).astype(np.float32)
    x[::2] = rng.uniform(0.5, 2, 10_000)
    y = (rng.uniform(-155, 135, x.size) / np.log2(x.astype(np.float64))).astype(np.float32)
    x[::5], y[::5] = -x[::5], np.round(y[::5])
    with np.errstate(all="ignore"):
        expected = np.power(x.astype(np.float64), y).astype(np.float32)
    check_node("Pow", {"a": x, "b": y}, expected=[expected], rtol=1.2e-7, atol=2e-45)


@pytest.mark.parametrize("type_name", schema_types("Clip")[0])
def test_clip_takes_either_bound_or_both(type_name):
    x = draw(generator(type_name), type_name, 150)
    low, high = (np.array(bound).astype(x.dtype) for bound in (1, 3))
    for bounds in ((low, high), (None, high), (low, None), (None, None), (high, low)):
        with np.errstate(invalid="ignore"):
            expected = x if bounds[0] is None else np.maximum(x, bounds[0])
            expected = expected if bounds[1] is None else np.minimum(expected, bounds[1])
        check_node("Clip", {"x": x, "min": bounds[0], "max": bounds[1]}, expected=[expected])


def test_clip_before_opset_11_reads_its_bounds_from_attributes():
    inputs = {"x": np.linspace(-2, 2, 50, dtype=np.float32)}
    check_node("Clip", inputs, {"min": -1.0, "max": 0.5}, opset=7, expected="onnxruntime")


def test_a_boolean_is_true_for_any_byte_but_zero():
    x = np.arange(200, dtype=np.uint8)
    odd, plain = x.view(bool), x != 0
    assert np.array_equal(run_node("Not", {"x": odd})[0], ~plain)
    assert run_node("Equal", {"a": odd, "b": plain})[0].all()
    assert np.array_equal(run_node("Cast", {"x": odd}, {"to": TensorProto.INT32})[0], plain)


@pytest.mark.parametrize(
    ("op_type", "shapes", "message"),
    [
        ("Add", [(2, 3), (2,)], "do not broadcast"),
        ("Sum", [(2,), (2,), (3,)], "do not broadcast"),
        ("PRelu", [(3,), (2, 3)], "slope"),
        ("SwiGLU", [(2, 3), (3,)], "one shape"),
        ("Clip", [(3,), (2,)], "scalar"),
        ("Add", [(3,)], "input 1 is required"),
    ],
)
def test_inputs_that_do_not_fit_raise(op_type, shapes, message):
    inputs = {name: np.ones(shape, np.float32) for name, shape in zip("abc", shapes, strict=False)}
    with pytest.raises(ValueError, match=f"{op_type}.*{message}"):
        run_node(op_type, inputs)


def test_inputs_of_two_types_raise():
    with pytest.raises(ValueError, match="FLOAT and INT8"):
        run_node("Add", {"a": np.ones(9, np.float32), "b": np.ones(9, np.int8)})
