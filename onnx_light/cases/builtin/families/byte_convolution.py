"""Pointwise convolutions of bytes, with filters for several panels.

Calibration takes an operator's first benchmark case, and on these every tuning parameter acts.
"""

from typing import Any

import numpy as np

from onnx_light.cases.builtin.declare import node
from onnx_light.cases.builtin.inputs import integers

__all__ = ["CASES"]

_X = integers(1, 128, 28, 28, dtype="UINT8", high=256)
_W = integers(512, 128, 1, 1, dtype="INT8", low=-128, high=128)
_ZERO = np.uint8(121)


def _sums(x: np.ndarray, w: np.ndarray, zero: np.ndarray) -> np.ndarray:
    sums = np.tensordot(w[:, :, 0, 0].astype(np.float64), x[0].astype(np.float64) - zero, 1)
    return sums[None].astype(np.int32)


def _codes(*inputs: np.ndarray) -> np.ndarray:
    """The scales are powers of two, so that every runtime must round alike."""
    x, x_scale, x_zero, w, w_scale, _, y_scale, y_zero = inputs
    steps = np.rint(_sums(x, w, x_zero) * (x_scale * w_scale / y_scale))
    return np.asarray(np.clip(steps + y_zero, 0, 255), np.uint8)


_OPTIONS: dict[str, Any] = {"variant": "pointwise", "benchmark": True, "constants": ["w"]}
_QUANTIZED = {
    "x": _X,
    "x_scale": 2.0**-6,
    "x_zero": _ZERO,
    "w": _W,
    "w_scale": 2.0**-6,
    "w_zero": np.int8(0),
    "y_scale": 0.5,
    "y_zero": _ZERO,
}

CASES = [
    node("ConvInteger", {"x": _X, "w": _W, "x_zero": _ZERO}, oracle=_sums, **_OPTIONS),
    node("QLinearConv", _QUANTIZED, oracle=_codes, **_OPTIONS),
]
