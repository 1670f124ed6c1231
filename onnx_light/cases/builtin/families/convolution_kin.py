"""The relatives of Conv and MaxPool: transposed, quantised, deformable, and their inverses."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from onnx_light.cases.builtin.declare import NodeCase, node
from onnx_light.cases.builtin.inputs import integers, uniform

__all__ = ["CASES"]

_SAME = {"pads": [1] * 4}
_DOUBLING = {"kernel_shape": [2, 2], "strides": [2, 2]}
# Powers of two, so that every order of multiplying them rounds alike.
_SCALES = (2**-4, 2**-6, 1.0)


def _add_patches(patches: np.ndarray, stride: int) -> np.ndarray:
    """From (channel, 3, 3, row, column) to one image, less a border of 1."""
    channels, _, _, rows, columns = patches.shape
    image = np.zeros((channels, stride * (rows - 1) + 3, stride * (columns - 1) + 3), np.float32)
    for i, j in product(range(3), repeat=2):
        image[:, i::stride, j::stride][:, :rows, :columns] += patches[:, i, j]
    return image[None, :, 1:-1, 1:-1]


def _integer_conv(x: np.ndarray, w: np.ndarray, x_zero: np.ndarray) -> np.ndarray:
    padded = np.pad(x[0].astype(np.float64) - x_zero, [(0, 0), (1, 1), (1, 1)])
    windows = sliding_window_view(padded, (3, 3), axis=(1, 2))
    return np.tensordot(w.astype(np.float64), windows, ((1, 2, 3), (0, 3, 4)))[None].astype(
        np.int32
    )


def _qlinear_conv(*inputs: np.ndarray) -> np.ndarray:
    x, x_scale, x_zero, w, w_scale, _, y_scale, y_zero = inputs
    scaled = _integer_conv(x, w, x_zero) * np.float64(x_scale * w_scale / y_scale)
    return np.clip(np.round(scaled) + y_zero, 0, 255).astype(np.uint8)


def _deform_conv(x: np.ndarray, w: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """For offsets within one element, which a border of 3 covers."""
    padded = np.pad(x[0], [(0, 0), (3, 3), (3, 3)])
    taps = np.indices((3, 3)).reshape(2, 9, 1, 1) + np.indices(x.shape[2:])[:, None] + 2
    position = taps + offsets[0].reshape(9, 2, *x.shape[2:]).swapaxes(0, 1).astype(np.float64)
    corner = np.floor(position).astype(np.intp)
    share = position - corner
    sampled = sum(
        padded[:, corner[0] + i, corner[1] + j] * abs(1 - i - share[0]) * abs(1 - j - share[1])
        for i, j in product(range(2), repeat=2)
    )
    return np.tensordot(w.reshape(len(w), -1, 9), sampled, 2)[None].astype(np.float32)


def _unpool(x: np.ndarray, indices: np.ndarray) -> np.ndarray:
    y = np.zeros((*x.shape[:2], 2 * x.shape[2], 2 * x.shape[3]), x.dtype)
    y.ravel()[indices] = x
    return y


def _cases(channels: int, side: int, benchmark: bool) -> Iterator[NodeCase]:
    x, w = uniform(1, channels, side, side), uniform(channels, channels, 3, 3)
    # One rounding of 1 for each term of a sum.
    atol = 9 * channels * 2**-23
    yield node(
        "ConvTranspose",
        {"x": x, "w": w},
        {"strides": [2, 2], **_SAME},
        benchmark=benchmark,
        constants=["w"],
        oracle=lambda x, w: _add_patches(np.tensordot(w, x[0], (0, 0)), 2),
        atol=atol,
    )
    yield node(
        "Col2Im",
        {"x": uniform(1, 9 * channels, side**2), "image": [side] * 2, "block": [3, 3]},
        _SAME,
        benchmark=benchmark,
        oracle=lambda x, *_: _add_patches(x.reshape(channels, 3, 3, side, side), 1),
        atol=1e-6,
    )
    # A position is rounded to float32 at the scale of the side, which moves the sample as much.
    inputs = {"x": x, "w": w, "offset": uniform(1, 18, side, side)}
    yield node("DeformConv", inputs, _SAME, benchmark=benchmark, oracle=_deform_conv, atol=4 * atol)

    def maxima(rng: np.random.Generator) -> np.ndarray:
        corners = np.arange(4 * channels * side**2).reshape(1, channels, 2 * side, -1)[
            ..., ::2, ::2
        ]
        return corners + rng.choice([0, 1, 2 * side, 2 * side + 1], corners.shape)

    yield node("MaxUnpool", {"x": x, "i": maxima}, _DOUBLING, benchmark=benchmark, oracle=_unpool)

    bytes_ = integers(*x.shape, dtype="UINT8", high=256)
    filters = integers(*w.shape, dtype="INT8", low=-128, high=128)
    zero = np.uint8(128)
    yield node(
        "ConvInteger",
        {"x": bytes_, "w": filters, "x_zero": zero},
        _SAME,
        oracle=_integer_conv,
        benchmark=benchmark,
        constants=["w"],
    )
    quantized = {
        "x": bytes_,
        "x_scale": _SCALES[0],
        "x_zero": zero,
        "w": filters,
        "w_scale": _SCALES[1],
        "w_zero": np.int8(0),
        "y_scale": _SCALES[2],
        "y_zero": zero,
    }
    yield node(
        "QLinearConv", quantized, _SAME, oracle=_qlinear_conv, benchmark=benchmark, constants=["w"]
    )


CASES = [*_cases(3, 7, benchmark=False), *_cases(64, 56, benchmark=True)]
