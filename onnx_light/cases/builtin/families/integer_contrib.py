"""The com.microsoft operators that onnxruntime's quantiser writes for 8-bit models.

Where a result is rounded to codes, the scales are powers of two, so that runtimes round alike.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from onnx_light.cases.builtin.declare import NodeCase, node
from onnx_light.cases.builtin.inputs import Input, booleans, integers, uniform
from onnx_light.cases.builtin.oracles import sigmoid, softmax

__all__ = ["CASES"]

_Array = np.ndarray


def _codes(*shape: int) -> Input:
    return integers(*shape, dtype="UINT8", high=256)


def _weights(*shape: int) -> Input:
    return integers(*shape, dtype="INT8", low=-128, high=128)


def _steps(name: str, exponent: int, zero: int) -> dict[str, Input]:
    return {f"{name}_scale": 2.0**exponent, f"{name}_zero": np.uint8(zero)}


def _tensor(name: str, shape: tuple[int, ...], exponent: int, zero: int) -> dict[str, Input]:
    return {name: _codes(*shape), **_steps(name, exponent, zero)}


def _real(codes: _Array, scale: _Array, zero: _Array) -> _Array:
    return np.asarray((codes.astype(np.float32) - zero) * scale)


def _rounded(real: _Array, scale: _Array, zero: _Array) -> _Array:
    return np.asarray(np.clip(np.rint(real / scale) + zero, 0, 255), np.uint8)


def _through_reals(function: Callable[..., _Array]) -> Callable[..., _Array]:
    """For inputs that are triples of codes, scale and zero point, and then the result's two."""

    def oracle(*values: _Array) -> _Array:
        reals = (_real(*values[i : i + 3]) for i in range(0, len(values) - 2, 3))
        return _rounded(function(*reals), *values[-2:])

    return oracle


def _sums(a: _Array, a_zero: _Array, b: _Array) -> _Array:
    return np.asarray((a.astype(np.float64) - a_zero) @ b.astype(np.float64))


def _dynamic_product(a: _Array, b: _Array, b_scale: _Array) -> _Array:
    low, high = a.min(initial=0), a.max(initial=0)
    scale = (high - low) / np.float32(255)
    zero = np.rint(-low / scale)
    return np.asarray(_sums(_rounded(a, scale, zero), zero, b) * scale * b_scale, np.float32)


def _blocks_of_four(x: _Array) -> _Array:
    """N x H x W x C as N x H/2 x 2 x W/2 x 2 x C."""
    return x.reshape(len(x), x.shape[1] // 2, 2, x.shape[2] // 2, 2, -1)


def _attention(*values: _Array) -> _Array:
    x, w, bias, x_scale, w_scale, _, x_zero = values
    qkv = (_sums(x, x_zero, w) * x_scale * w_scale + bias).reshape(x.shape[1], 3, 2, -1)
    q, k, v = qkv.transpose(1, 2, 0, 3)
    heads = softmax(q @ k.swapaxes(1, 2) / np.sqrt(q.shape[-1])) @ v
    return np.asarray(heads.swapaxes(0, 1).reshape(x.shape), np.float32)


def _embedding(*values: Any) -> tuple[_Array, _Array]:
    ids = values[0]
    words, positions, gamma, beta = (
        _real(values[i], values[i + 6], values[i + 11]) for i in (2, 3, 5, 6)
    )
    x = words[ids] + positions[: ids.shape[1]]
    y = (x - x.mean(axis=-1, keepdims=True)) / x.std(axis=-1, keepdims=True) * gamma + beta
    return y, np.zeros(len(ids), np.int32)


def _contrib(op_type: str, inputs: dict[str, Input], benchmark: bool, **options: Any) -> NodeCase:
    return node(op_type, inputs, domain="com.microsoft", benchmark=benchmark, **options)


def _products(m: int, n: int, k: int, benchmark: bool) -> Iterator[NodeCase]:
    column_scales = uniform(n, low=1e-4, high=1e-3)
    yield _contrib(
        "DynamicQuantizeMatMul",
        {"a": uniform(m, k), "b": _weights(k, n), "b_scale": column_scales},
        benchmark,
        constants=("b", "b_scale"),
        oracle=_dynamic_product,
    )
    inputs = {"a": _codes(m, k), "b": _weights(k, n), "a_scale": 0.01, "b_scale": column_scales}
    yield _contrib(
        "MatMulIntegerToFloat",
        inputs | {"a_zero": np.uint8(121)},
        benchmark,
        constants=("b", "b_scale"),
        oracle=lambda a, b, s, t, zero: (_sums(a, zero, b) * s * t).astype(np.float32),
    )
    weights = {"b_scale": 2.0**-6, "b_zero": np.int8(0)}
    left, result = _tensor("a", (m, k), -6, 121), _steps("y", -1, 128)
    yield _contrib(
        "QGemm",
        {**left, "b": _weights(n, k), **weights, "c": integers(n, dtype="INT32"), **result},
        benchmark,
        attributes={"transB": 1},
        constants=("b", "c"),
        oracle=lambda a, s, z, b, t, _, c, *y: _rounded((_sums(a, z, b.T) + c) * s * t, *y),
    )
    yield _contrib(
        "QLinearConv",
        {**_tensor("x", (1, m, 2, k), -6, 121), "b": _weights(n, k, 1, 1), **weights, **result},
        benchmark,
        attributes={"channels_last": 1},
        variant="channels_last",
        constants=("b",),
        oracle=lambda x, s, z, w, t, _, *y: _rounded(_sums(x, z, w[:, :, 0, 0].T) * s * t, *y),
    )
    inputs = {"x": _codes(1, m, k), "w": _weights(k, 3 * k), "bias": uniform(3 * k)}
    yield _contrib(
        "QAttention",
        inputs | {"x_scale": 0.01, "w_scale": 0.001, "mask": None, "x_zero": np.uint8(121)},
        benchmark,
        attributes={"num_heads": 2},
        constants=("w", "bias"),
        oracle=_attention,
        atol=2e-5,
    )


def _maps(shape: tuple[int, ...], benchmark: bool) -> Iterator[NodeCase]:
    a, b, y = _tensor("a", shape, -5, 120), _tensor("b", shape, -4, 131), _steps("y", -4, 128)
    share = _steps("y", -8, 0)
    last, window = {"channels_last": 1}, {"kernel_shape": [2, 2], "strides": [2, 2]}
    table: list[tuple[str, dict[str, Input], dict[str, Any], Callable[..., _Array]]] = [
        ("QLinearAdd", a | b | y, {}, np.add),
        ("QLinearMul", a | b | y, {}, np.multiply),
        ("QLinearSigmoid", a | share, {}, sigmoid),
        ("QLinearLeakyRelu", a | y, {"alpha": 0.25}, lambda x: np.maximum(x, x / 4)),
        ("QLinearAveragePool", a | y, last | window, lambda x: _blocks_of_four(x).mean((2, 4))),
        ("QLinearGlobalAveragePool", a | y, last, lambda x: x.mean((1, 2), keepdims=True)),
        ("QLinearReduceMean", a | y, {"axes": [1], "keepdims": 0}, lambda x: x.mean(1)),
    ]
    for op_type, inputs, attributes, function in table:
        oracle = _through_reals(function)
        yield _contrib(op_type, inputs, benchmark, attributes=attributes, oracle=oracle)
    yield _contrib(
        "QLinearSoftmax",
        _tensor("a", shape, -2, 120) | share,
        benchmark,
        attributes={"opset": 13, "axis": -1},
        oracle=_through_reals(softmax),
        atol=1,  # An exponential's last bit can decide a rounding.
    )
    joined = _through_reals(lambda *parts: np.concatenate(parts, axis=1))
    yield _contrib(
        "QLinearConcat",
        y | a | b,
        benchmark,
        attributes={"axis": 1},
        oracle=lambda scale, zero, *parts: joined(*parts, scale, zero),
    )
    yield _contrib(
        "QLinearWhere",
        {"condition": booleans(*shape)} | a | b | y,
        benchmark,
        oracle=lambda chosen, *rest: _through_reals(lambda *x: np.where(chosen, *x))(*rest),
    )
    yield _contrib(
        "NhwcMaxPool",
        {"x": _codes(*shape)},
        benchmark,
        attributes=window,
        oracle=lambda x: _blocks_of_four(x).max((2, 4)),
    )
    reals = {"x": uniform(*shape), **_steps("y", -7, 128)}
    yield _contrib("QuantizeLinear", reals, benchmark, variant="contrib", oracle=_rounded)
    yield _contrib("DequantizeLinear", a, benchmark, variant="contrib", oracle=_real)


def _sequences(length: int, hidden: int, benchmark: bool) -> Iterator[NodeCase]:
    tables = {
        "words": _codes(1000, hidden),
        "positions": _codes(length, hidden),
        "segments": None,
        "gamma": _codes(hidden),
        "beta": _codes(hidden),
    }
    yield _contrib(
        "QEmbedLayerNormalization",
        {"ids": integers(2, length, dtype="INT32", high=1000), "segment_ids": None, **tables}
        | {"mask": None}
        | {f"{name}_scale": table and 0.01 for name, table in tables.items()}
        | {f"{name}_zero": table and np.uint8(128) for name, table in tables.items()},
        benchmark,
        constants=tuple(tables),
        outputs=2,
        oracle=_embedding,
        atol=1e-5,
    )
    gates = _weights(1, hidden, 4 * hidden)
    scale, zero = [0.005 / hidden**0.5], np.zeros(1, np.int8)
    yield _contrib(
        "DynamicQuantizeLSTM",
        {"x": uniform(length, 1, hidden), "w": gates, "r": gates}
        | dict.fromkeys(["bias", "lengths", "h", "c", "peepholes"])
        | {"w_scale": scale, "w_zero": zero, "r_scale": scale, "r_zero": zero},
        benchmark,
        attributes={"hidden_size": hidden},
        constants=("w", "r"),
        oracle=_lstm,
        atol=5e-4,  # A state's code may differ by one, and later steps carry that on.
    )


def _lstm(x: _Array, w: _Array, r: _Array, *rest: Any) -> _Array:
    scale = rest[5]
    h = c = np.zeros(x.shape[1:], np.float32)
    states = []
    for gates in _dynamic_product(x, w[0], scale):
        recurrent = _dynamic_product(h, r[0], scale) if h.any() else 0
        enter, leave, keep, new = np.split(gates + recurrent, 4, axis=1)
        c = sigmoid(keep) * c + sigmoid(enter) * np.tanh(new)
        h = sigmoid(leave) * np.tanh(c)
        states.append(h)
    return np.stack(states)[:, None]


CASES = [
    *_products(7, 19, 22, benchmark=False),
    *_maps((2, 4, 4, 19), benchmark=False),
    *_sequences(5, 12, benchmark=False),
    *_products(256, 512, 512, benchmark=True),
    *_maps((2, 64, 64, 128), benchmark=True),
    *_sequences(128, 256, benchmark=True),
]
