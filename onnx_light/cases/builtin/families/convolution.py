"""Convolution and pooling."""

from functools import partial
from typing import Any

import numpy as np

from onnx_light.cases.builtin.declare import NodeCase, node, sized
from onnx_light.cases.builtin.inputs import uniform
from onnx_light.cases.builtin.oracles import convolve, taps

__all__ = ["CASES"]


def _conv(
    variant: str,
    x: tuple[int, int, int, int],
    filters: int,
    size: int,
    stride: int = 1,
    group: int = 1,
    **options: Any,
) -> NodeCase:
    w = uniform(filters, x[1] // group, size, size)
    attributes: dict[str, Any] = {"pads": [size // 2] * 4, "strides": [stride] * 2, "group": group}
    return node(
        "Conv",
        {"x": uniform(*x), "w": w, "b": uniform(filters)},
        attributes,
        variant=variant,
        benchmark=True,
        constants=("w", "b"),
        oracle=partial(convolve, kernel_shape=w.shape[2:], **attributes),
        # One rounding of 1 for each term, which is at most 1; a dropped term is about 0.25.
        atol=max(float(np.prod(w.shape[1:])), 8) * 2**-23,
        **options,
    )


def _sized_conv(variant: str, channels: int, side: int, **usual: int) -> NodeCase:
    """Without `filters` it is depthwise."""

    def declare(batch: int, channels: int, height: int, width: int, **dims: int) -> NodeCase:
        filters, group = (dims["filters"], 1) if "filters" in dims else (channels, channels)
        x = batch, channels, height, width
        return _conv(variant, x, filters, dims.get("kernel", 1), dims["stride"], group)

    return sized(declare, batch=1, channels=channels, height=side, width=side, **usual, stride=1)


def _pool(op_type: str, variant: str, size: int, stride: int, pad: int) -> NodeCase:
    window = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [pad] * 4}

    def oracle(x: np.ndarray) -> np.ndarray:
        if op_type == "MaxPool":
            return np.max(taps(x, -np.inf, **window), axis=0)
        if op_type == "LpPool":
            return np.sqrt(np.sum(taps(x * x, 0, **window), axis=0))
        counts = np.sum(taps(np.ones_like(x[:1, :1]), 0, **window), axis=0)
        return np.sum(taps(x, 0, **window), axis=0) / counts

    inputs = {"x": uniform(1, 64, 112, 112)}
    return node(op_type, inputs, window, variant=variant, benchmark=True, oracle=oracle)


_SMALL = uniform(2, 4, 9, 11)
_WINDOW = {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 0, 1, 1]}

CASES = [
    node("Conv", {"x": _SMALL, "w": uniform(6, 4, 3, 2), "b": uniform(6)}, _WINDOW, atol=1e-6),
    node("Conv", {"x": _SMALL, "w": uniform(4, 1, 3, 3)}, {"group": 4}, variant="depthwise"),
    _sized_conv("", 32, 128, filters=32, kernel=3),
    _conv("deep", (1, 256, 14, 14), 256, 3),
    _sized_conv("pointwise", 128, 56, filters=128),
    _conv("strided", (1, 64, 112, 112), 64, 3, stride=2),
    _conv("stem", (1, 3, 224, 224), 64, 7, stride=2),
    _sized_conv("depthwise", 128, 56, kernel=3),
    _conv("depthwise_strided", (1, 96, 112, 112), 96, 3, stride=2, group=96),
    _conv("", (8, 64, 112, 112), 128, 3, big=True),
    *(node(op_type, {"x": _SMALL}, _WINDOW) for op_type in ("MaxPool", "AveragePool", "LpPool")),
    _pool("MaxPool", "", 3, 2, 1),
    _pool("MaxPool", "2x2", 2, 2, 0),
    _pool("MaxPool", "dense", 3, 1, 1),
    _pool("AveragePool", "", 3, 1, 1),
    _pool("AveragePool", "2x2", 2, 2, 0),
    _pool("LpPool", "", 3, 2, 1),
]
