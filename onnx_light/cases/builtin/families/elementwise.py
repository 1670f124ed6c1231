"""Elementwise operators. The large cases take numpy as their oracle, because it is quick."""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
from onnx import TensorProto

from onnx_light.cases.builtin.declare import ELEMENTWISE_SIZE, LADDER, NodeCase, ladder, node, sized
from onnx_light.cases.builtin.inputs import Input, booleans, integers, numpy_type, uniform
from onnx_light.cases.builtin.oracles import erf, gelu, gelu_tanh, sigmoid

__all__ = ["CASES"]

_Values = Callable[..., Input]

_WIDE = partial(uniform, low=-4, high=4)
_POSITIVE = partial(uniform, low=0.1, high=8)
_WORDS = partial(integers, dtype="INT32", low=-(2**31), high=2**31)
_DIVISORS = partial(integers, dtype="INT32", low=1, high=1000)
_IN_CACHE = LADDER[1]
_SIDE = math.isqrt(ELEMENTWISE_SIZE)


def _operator(
    op_type: str,
    oracle: Callable[..., Any],
    *values: _Values,
    attributes: Mapping[str, Any] | None = None,
    variant: str = "",
    **options: Any,
) -> Iterator[NodeCase]:
    """A small case, checked by onnx's reference, and the benchmark cases."""

    def inputs(*shape: int) -> dict[str, Input]:
        names = "x" if len(values) == 1 else "abc"
        return {name: make(*shape) for name, make in zip(names, values, strict=False)}

    yield node(op_type, inputs(3, 5, 7), attributes, variant=variant, **options)
    if not variant:
        yield from ladder(op_type, inputs, attributes, oracle=oracle, **options)
        return
    benchmark: Callable[..., NodeCase] = partial(
        node, op_type, benchmark=True, oracle=oracle, **options
    )
    yield sized(lambda n: benchmark(inputs(n), attributes, variant=variant), n=ELEMENTWISE_SIZE)
    yield benchmark(inputs(_IN_CACHE), attributes, variant=f"{variant}_n{_IN_CACHE}")


def _unary() -> Iterator[NodeCase]:
    for op_type, oracle, values in (
        ("Abs", np.abs, uniform),
        ("Neg", np.negative, uniform),
        ("Sign", np.sign, uniform),
        ("Floor", np.floor, _WIDE),
        ("Ceil", np.ceil, _WIDE),
        ("Round", np.round, _WIDE),
        ("Reciprocal", np.reciprocal, _POSITIVE),
        ("Sqrt", np.sqrt, _POSITIVE),
        ("Exp", np.exp, _WIDE),
        ("Expm1", np.expm1, _WIDE),
        ("Log", np.log, _POSITIVE),
        ("Log1p", np.log1p, _POSITIVE),
        ("Erf", erf, _WIDE),
        ("Sin", np.sin, _WIDE),
        ("Cos", np.cos, _WIDE),
        ("Tan", np.tan, uniform),
        ("Asin", np.arcsin, uniform),
        ("Acos", np.arccos, uniform),
        ("Atan", np.arctan, _WIDE),
        ("Sinh", np.sinh, _WIDE),
        ("Cosh", np.cosh, _WIDE),
        ("Tanh", np.tanh, _WIDE),
        ("Asinh", np.arcsinh, _WIDE),
        ("Acosh", np.arccosh, partial(uniform, low=1, high=8)),
        ("Atanh", np.arctanh, partial(uniform, low=-0.99, high=0.99)),
        ("IsNaN", np.isnan, _with_specials),
        ("IsInf", np.isinf, _with_specials),
        ("Not", np.logical_not, booleans),
        ("BitwiseNot", np.invert, _WORDS),
    ):
        yield from _operator(op_type, oracle, values)


def _activations() -> Iterator[NodeCase]:
    def elu(x: np.ndarray, alpha: float = 1) -> np.ndarray:
        return np.maximum(x, 0) + alpha * np.expm1(np.minimum(x, 0))

    for op_type, oracle in (
        ("Relu", lambda x: np.maximum(x, 0)),
        ("LeakyRelu", lambda x: np.maximum(x, x * 0.01)),
        ("ThresholdedRelu", lambda x: x * (x > 1)),
        ("Shrink", lambda x: x * (np.abs(x) > 0.5)),
        ("Sigmoid", sigmoid),
        ("Elu", elu),
        ("Celu", elu),
        ("Selu", lambda x: 1.05070102 * elu(x, 1.67326319)),
        ("HardSigmoid", lambda x: np.clip(0.2 * x + 0.5, 0, 1)),
        ("HardSwish", lambda x: x * np.clip(x / 6 + 0.5, 0, 1)),
        ("Softplus", lambda x: np.log1p(np.exp(x))),
        ("Softsign", lambda x: x / (1 + np.abs(x))),
        ("Mish", lambda x: x * np.tanh(np.log1p(np.exp(x)))),
        ("Swish", lambda x: x * sigmoid(x)),
        ("Gelu", gelu),
    ):
        # Several subtract values near 1, which leaves a rounding of 1 times x in any float32 form.
        yield from _operator(op_type, oracle, _WIDE, atol=1e-6)
    tanh = {"approximate": "tanh"}
    yield from _operator("Gelu", gelu_tanh, _WIDE, attributes=tanh, variant="tanh", atol=1e-6)
    yield from _operator("SwiGLU", lambda a, b: a * sigmoid(a) * b, _WIDE, uniform)
    yield from _operator("GeGLU", lambda a, b: gelu(a) * b, _WIDE, uniform, atol=1e-6)
    yield from _operator(
        "PRelu", lambda x, s: np.maximum(x, 0) + s * np.minimum(x, 0), *[_WIDE] * 2
    )
    bounds = {"min": -0.5, "max": 0.25}
    yield node("Clip", {"x": uniform(3, 5, 7), **bounds})
    yield from ladder("Clip", lambda size: {"x": uniform(size), **bounds}, oracle=np.clip)


def _several_inputs() -> Iterator[NodeCase]:
    digits = partial(integers, dtype="INT32", high=4)
    for op_type, oracle, *values in (
        ("Add", np.add, uniform, uniform),
        ("Sub", np.subtract, uniform, uniform),
        ("Mul", np.multiply, uniform, uniform),
        ("Div", np.divide, uniform, _POSITIVE),
        ("Mod", np.mod, _WORDS, _DIVISORS),
        ("Pow", np.power, _POSITIVE, _WIDE),
        ("Min", np.minimum, uniform, uniform),
        ("Max", np.maximum, uniform, uniform),
        ("Sum", lambda a, b, c: a + b + c, uniform, uniform, uniform),
        ("Mean", lambda a, b, c: (a + b + c) / 3, uniform, uniform, uniform),
        ("Equal", np.equal, digits, digits),
        ("Less", np.less, uniform, uniform),
        ("LessOrEqual", np.less_equal, uniform, uniform),
        ("Greater", np.greater, uniform, uniform),
        ("GreaterOrEqual", np.greater_equal, uniform, uniform),
        ("And", np.logical_and, booleans, booleans),
        ("Or", np.logical_or, booleans, booleans),
        ("Xor", np.logical_xor, booleans, booleans),
        ("BitwiseAnd", np.bitwise_and, _WORDS, _WORDS),
        ("BitwiseOr", np.bitwise_or, _WORDS, _WORDS),
        ("BitwiseXor", np.bitwise_xor, _WORDS, _WORDS),
        ("Where", np.where, booleans, uniform, uniform),
    ):
        yield from _operator(op_type, oracle, *values)
    bits = partial(integers, dtype="UINT32", high=32)
    yield from _operator("BitShift", np.left_shift, bits, bits, attributes={"direction": "LEFT"})


def _broadcast(op_type: str, variant: str, rows: int, columns: int) -> NodeCase:
    other = {"column": (rows, 1), "scalar": ()}.get(variant, (columns,))
    inputs = {"a": uniform(rows, columns), "b": uniform(*other)}
    oracle = np.add if op_type == "Add" else np.multiply
    return node(op_type, inputs, variant=variant, benchmark=True, oracle=oracle)


def _broadcasts() -> Iterator[NodeCase]:
    for op_type in ("Add", "Mul"):
        yield node(op_type, {"a": uniform(3, 1, 7), "b": uniform(5, 1)}, variant="broadcast")
        for variant in ("row", "column", "scalar"):
            yield sized(partial(_broadcast, op_type, variant), rows=_SIDE, columns=_SIDE)
        yield _broadcast(op_type, "short_row", ELEMENTWISE_SIZE // 4, 4)


def _casts() -> Iterator[NodeCase]:
    for variant, source, target in (
        ("", "FLOAT", "FLOAT16"),
        ("from_float16", "FLOAT16", "FLOAT"),
        ("to_int32", "FLOAT", "INT32"),
        ("from_uint8", "UINT8", "FLOAT"),
        ("from_int64", "INT64", "FLOAT"),
    ):
        yield from _operator(
            "Cast",
            partial(np.asarray, dtype=numpy_type(target)),
            partial(uniform, dtype=source, low=-100, high=100),
            attributes={"to": TensorProto.DataType.Value(target)},
            variant=variant,
        )
    for size, benchmark in ((105, False), (ELEMENTWISE_SIZE, True)):
        x = uniform(size)
        like = {"x": x, "like": np.float16(0)}
        yield node("CastLike", like, benchmark=benchmark, oracle=lambda x, y: x.astype(y.dtype))
        to_bits = partial(np.ndarray.view, dtype=np.int32)
        yield node(
            "BitCast", {"x": x}, {"to": TensorProto.INT32}, benchmark=benchmark, oracle=to_bits
        )
        yield node("Identity", {"x": x}, benchmark=benchmark)
    yield node("Constant", {}, {"value": np.arange(6, dtype=np.float32).reshape(2, 3)})


def _typed(op_type: str, dtype: str, n: int) -> NodeCase:
    x = uniform(n, dtype=dtype, low=-100, high=100)
    inputs, oracle = ({"x": x}, np.abs) if op_type == "Abs" else ({"a": x, "b": x}, np.add)
    return node(op_type, inputs, benchmark=True, dtype=dtype, oracle=oracle)


def _other_types() -> Iterator[NodeCase]:
    for dtype in ("FLOAT16", "DOUBLE", "INT32"):
        for op_type in ("Abs", "Add"):
            yield sized(partial(_typed, op_type, dtype), n=ELEMENTWISE_SIZE)


def _with_specials(*shape: int) -> Callable[[np.random.Generator], np.ndarray]:
    choices = np.array([0, -1.5, 2, np.nan, np.inf, -np.inf], np.float32)
    return lambda rng: choices[rng.integers(0, len(choices), shape, np.uint8)]


CASES = [
    *_unary(),
    *_activations(),
    *_several_inputs(),
    *_broadcasts(),
    *_casts(),
    *_other_types(),
    node("Abs", {"x": uniform(4096, 4096)}, variant="big_square", oracle=np.abs),
]
