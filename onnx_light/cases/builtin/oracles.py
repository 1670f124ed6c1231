"""Functions that numpy lacks, for the oracles of large cases."""

import math

import numpy as np

__all__ = ["erf", "gelu", "gelu_tanh", "sigmoid"]

# erf(x) / x is smooth and flat, so a line between knots this close is within 1e-8 of it.
_KNOTS_PER_UNIT = 4096
# Beyond it erf is 1 in float32.
_ERF_END = 4
# Values per step, so that the float64 temporaries stay in the cache.
_CHUNK = 16_384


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
