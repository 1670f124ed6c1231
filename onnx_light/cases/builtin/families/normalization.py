"""Softmax and its relatives, and the normalisations."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from onnx_light.cases.builtin.declare import NodeCase, node, sized
from onnx_light.cases.builtin.inputs import Input, uniform

__all__ = ["CASES"]

_ROWS = {"odd": (2051, 1021), "tokens": (128, 384), "short_rows": (65536, 20)}

# Outputs near 1 are sums of a few roundings of terms that may cancel.
_normalization = partial(node, rtol=1e-4, atol=5e-6)


def _of_rows(declare: Callable[[tuple[int, ...]], NodeCase], columns: int = 2048) -> NodeCase:
    return sized(lambda rows, columns: declare((rows, columns)), rows=2048, columns=columns)


def _of_images(declare: Callable[[tuple[int, ...]], NodeCase]) -> NodeCase:
    def case(batch: int, channels: int, height: int, width: int) -> NodeCase:
        return declare((batch, channels, height, width))

    return sized(case, batch=8, channels=64, height=64, width=64)


def _logits(*shape: int) -> dict[str, Input]:
    return {"x": uniform(*shape, low=-4, high=4)}


def _softmax_cases(op_type: str) -> Iterator[NodeCase]:
    yield node(op_type, _logits(3, 4, 5))
    yield node(op_type, _logits(3, 4, 5), {"axis": 1}, variant="axis1")
    yield node(op_type, _logits(3, 20), {"axis": 1}, variant="opset11", opset=11)
    # Probabilities can be as small as 1e-6, so no absolute error is allowed.
    benchmark = partial(node, op_type, benchmark=True, rtol=2e-5, atol=0)
    yield _of_rows(lambda shape: benchmark(_logits(*shape)))
    yield benchmark(_logits(4, 21, 128, 128), {"axis": 1}, variant="channels")
    if op_type == "Softmax":
        yield benchmark(_logits(2051, 1021), variant="odd")
        yield benchmark(_logits(65536, 20), variant="short_rows")
        yield benchmark(_logits(12, 128, 128), variant="attention")
        yield benchmark(_logits(4096, 4096), big=True)


def _layer_inputs(shape: tuple[int, ...], *names: str, dtype: str = "FLOAT") -> dict[str, Input]:
    weights = {name: uniform(shape[-1], dtype=dtype) for name in names}
    return {"x": uniform(*shape, dtype=dtype, low=-1, high=3), **weights}


def _layer_cases(op_type: str, *weights: str) -> Iterator[NodeCase]:
    case = partial(_normalization, op_type, constants=weights)
    yield case(_layer_inputs((3, 4, 5), *weights))
    yield case(_layer_inputs((3, 4, 5), *weights), {"axis": 1, "epsilon": 0.1}, variant="axis1")
    yield _of_rows(lambda shape: case(_layer_inputs(shape, *weights), benchmark=True))
    for variant, shape in _ROWS.items():
        yield case(_layer_inputs(shape, *weights), variant=variant, benchmark=True)


def _channel_case(
    op_type: str, shape: tuple[int, ...], attributes: dict[str, Any] | None = None, **options: Any
) -> NodeCase:
    weights = {"scale": uniform(shape[1]), "bias": uniform(shape[1])}
    if op_type == "BatchNormalization":
        weights |= {"mean": uniform(shape[1]), "var": uniform(shape[1], low=0.5, high=2)}
    inputs = {"x": uniform(*shape, low=-1, high=3), **weights}
    return _normalization(op_type, inputs, attributes, constants=tuple(weights), **options)


def _group_normalization(
    groups: int, x: np.ndarray, scale: np.ndarray, bias: np.ndarray
) -> np.ndarray:
    rows = x.reshape(len(x) * groups, -1)
    standard = (rows - rows.mean(1, keepdims=True)) / np.sqrt(rows.var(1, keepdims=True) + 1e-5)
    return standard.reshape(x.shape) * scale[:, None, None] + bias[:, None, None]


def _group_case(shape: tuple[int, ...], groups: int, **options: Any) -> NodeCase:
    oracle = partial(_group_normalization, groups)
    return _channel_case(
        "GroupNormalization", shape, {"num_groups": groups}, oracle=oracle, **options
    )


def _mean_variance(shape: tuple[int, ...]) -> NodeCase:
    def oracle(x: np.ndarray) -> np.ndarray:
        """The reference's variance is a difference of squares, which cancels for few elements."""
        centred = x - x.mean((0, 2, 3), np.float64, keepdims=True)
        return (centred / (centred.std((0, 2, 3), keepdims=True) + 1e-9)).astype(x.dtype)

    inputs, axes = {"x": uniform(*shape)}, {"axes": [0, 2, 3]}
    return _normalization("MeanVarianceNormalization", inputs, axes, benchmark=True, oracle=oracle)


def _unit_rows(shape: tuple[int, ...]) -> NodeCase:
    return node("LpNormalization", {"x": uniform(*shape)}, benchmark=True, rtol=2e-5, atol=0)


CASES = [
    *_softmax_cases("Softmax"),
    *_softmax_cases("LogSoftmax"),
    *_softmax_cases("Hardmax"),
    *_layer_cases("LayerNormalization", "scale", "bias"),
    *_layer_cases("RMSNormalization", "scale"),
    _normalization(
        "LayerNormalization", _layer_inputs((3, 40), "scale"), variant="statistics", outputs=3
    ),
    _normalization("LayerNormalization", _layer_inputs((4096, 4096), "scale", "bias"), big=True),
    _channel_case("BatchNormalization", (2, 3, 4, 5)),
    _channel_case(
        "BatchNormalization", (2, 3, 4, 5), {"training_mode": 1}, variant="training", outputs=3
    ),
    _of_images(partial(_channel_case, "BatchNormalization", benchmark=True)),
    _channel_case("BatchNormalization", (4, 2048, 7, 7), variant="7x7", benchmark=True),
    _channel_case("InstanceNormalization", (2, 3, 4, 5)),
    _of_images(partial(_channel_case, "InstanceNormalization", benchmark=True)),
    _group_case((2, 6, 4, 5), 3),
    _of_images(lambda shape: _group_case(shape, math.gcd(shape[1], 16), benchmark=True)),
    _normalization("MeanVarianceNormalization", {"x": uniform(2, 3, 4, 5)}, {"axes": [0, -1]}),
    _of_images(_mean_variance),
    node("LpNormalization", {"x": uniform(3, 4, 5)}),
    node("LpNormalization", {"x": uniform(3, 4, 5)}, {"p": 1, "axis": 1}, variant="p1"),
    _of_rows(_unit_rows, columns=1024),
    node("LRN", {"x": uniform(2, 7, 4, 5)}, {"size": 3, "alpha": 2.0, "beta": 0.6}),
    node(
        "LRN", {"x": uniform(4, 96, 55, 55)}, {"size": 5, "alpha": 2.0}, benchmark=True, rtol=2e-5
    ),
]
