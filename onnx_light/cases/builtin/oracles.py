"""What oracles need beyond numpy and onnx's reference."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx

from onnx_light.cases.case import Value

__all__ = [
    "convolve",
    "erf",
    "gelu",
    "gelu_tanh",
    "onnxruntime_outputs",
    "sigmoid",
    "softmax",
    "taps",
]

# erf(x) / x is smooth and flat, so a line between knots this close is within 1e-8 of it.
_KNOTS_PER_UNIT = 4096
# Beyond it erf is 1 in float32.
_ERF_END = 4
# Values per step, so that the float64 temporaries stay in the cache.
_CHUNK = 16_384


def onnxruntime_outputs(model: onnx.ModelProto, feeds: Mapping[str, Value]) -> list[Value] | None:
    """None if onnxruntime is not installed: the case then runs, and is not called verified."""
    try:
        import onnxruntime
    except ImportError:
        return None
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    # Otherwise its uint8 x int8 sums saturate on a CPU without VNNI.
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    return list(session.run(None, dict(feeds)))


def taps(
    x: np.ndarray, fill: float, kernel_shape: Any, strides: Any = (1, 1), pads: Any = (0,) * 4
) -> list[np.ndarray]:
    """What each position of a window over images sees, for all outputs at once."""
    if any(pads):
        x = np.pad(x, [(0, 0), (0, 0), pads[::2], pads[1::2]], constant_values=fill)
    height, width = (size - span + 1 for size, span in zip(x.shape[2:], kernel_shape, strict=True))
    return [
        x[:, :, i : i + height : strides[0], j : j + width : strides[1]]
        for i, j in np.ndindex(*kernel_shape)
    ]


def convolve(
    x: np.ndarray, w: np.ndarray, b: np.ndarray | None = None, group: int = 1, **window: Any
) -> np.ndarray:
    patches = np.stack(taps(x, 0, **window), axis=2)
    batch, _, _, height, width = patches.shape
    y = w.reshape(group, len(w) // group, -1) @ patches.reshape(batch, group, -1, height * width)
    y = y.reshape(batch, -1, height, width)
    return y if b is None else y + b[:, None, None]


def softmax(x: np.ndarray) -> np.ndarray:
    powers = np.exp(x - x.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def sigmoid(x: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-x))


def erf(x: np.ndarray) -> np.ndarray:
    """To float32's precision, from a table of `math.erf`."""
    knots = np.arange(_ERF_END * _KNOTS_PER_UNIT + 2) / _KNOTS_PER_UNIT
    ratios = np.array([math.erf(knot) / knot if knot else 2 / math.sqrt(math.pi) for knot in knots])
    slopes = np.diff(ratios)
    flat, result = x.ravel(), np.empty(x.size, x.dtype)
    for start in range(0, x.size, _CHUNK):
        part = np.clip(flat[start : start + _CHUNK], -_ERF_END, _ERF_END).astype(np.float64)
        position = np.abs(part) * _KNOTS_PER_UNIT
        index = position.astype(np.intp)
        result[start : start + _CHUNK] = part * (ratios[index] + slopes[index] * (position - index))
    return result.reshape(x.shape)


def gelu(x: np.ndarray) -> np.ndarray:
    return 0.5 * x * (1 + erf(x / math.sqrt(2)))


def gelu_tanh(x: np.ndarray) -> np.ndarray:
    return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
