"""What an image classifier of opset 9 computes, in numpy. onnx's reference takes minutes on one."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from onnx_light.cases.builtin.oracles import convolve, softmax, taps
from onnx_light.cases.case import Value

__all__ = ["classify"]

_Array = np.ndarray


def _average_pool(x: _Array, **window: Any) -> _Array:
    sums, counts = (sum(taps(each, 0, **window)) for each in (x, np.ones_like(x[:1, :1])))
    return np.divide(sums, counts)


def _batch_normalization(x: _Array, *statistics: _Array, epsilon: float = 1e-5) -> _Array:
    scale, bias, mean, variance = (each[:, None, None] for each in statistics)
    return (x - mean) * (scale / np.sqrt(variance + epsilon)) + bias


def _lrn(x: _Array, size: int, alpha: float, beta: float, bias: float) -> _Array:
    squares = np.pad(x * x, [(0, 0), ((size - 1) // 2, size // 2), (0, 0), (0, 0)])
    near = sum(squares[:, i : i + x.shape[1]] for i in range(size))
    return x / (bias + alpha / size * near) ** beta


_OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "AveragePool": _average_pool,
    "BatchNormalization": _batch_normalization,
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "Conv": convolve,
    "Dropout": lambda x, ratio: x,
    "Gemm": lambda a, b, c, **form: a @ (b.T if form.get("transB") else b) + c,
    "GlobalAveragePool": lambda x: x.mean(axis=(2, 3), keepdims=True),
    "LRN": _lrn,
    "MaxPool": lambda x, **window: functools.reduce(np.maximum, taps(x, -np.inf, **window)),
    "Mul": np.multiply,
    "Relu": lambda x: np.maximum(x, 0),
    "Reshape": lambda x, shape: x.reshape(shape),
    "Softmax": lambda x: softmax(x.reshape(len(x), -1)).reshape(x.shape),
    "Sum": lambda *terms: functools.reduce(np.add, terms),
    "Transpose": lambda x, perm: x.transpose(perm),
    "Unsqueeze": lambda x, axes: np.expand_dims(x, tuple(axes)),
}


def classify(model: onnx.ModelProto, feeds: Mapping[str, Value]) -> list[Value]:
    """Values and weights are held only while they are needed, to spare the case's peak memory."""
    graph = model.graph
    weights = {tensor.name: tensor for tensor in graph.initializer}
    last_reader = {name: node for node in graph.node for name in node.input}
    outputs, values = [output.name for output in graph.output], dict(feeds)
    for node in graph.node:
        inputs = [
            values[n] if n in values else numpy_helper.to_array(weights[n]) for n in node.input
        ]
        attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        values[node.output[0]] = _OPERATORS[node.op_type](*inputs, **attributes)
        for name in node.input:
            if last_reader[name] == node and name not in outputs:
                values.pop(name, None)
    return [values[name] for name in outputs]
