"""Fourier transforms, windows and the mel filter bank."""

from functools import partial

import numpy as np

from onnx_light.cases.builtin.declare import node
from onnx_light.cases.builtin.inputs import Input, fed, uniform

__all__ = ["CASES"]

_WINDOWS = ("HannWindow", "HammingWindow", "BlackmanWindow")

# Bins are around 20 here, and a transform in float is off by up to 1e-6 of that.
_transform = partial(node, rtol=1e-4, atol=2e-4)
# The same for an angle in float, near the window's zeros.
_window = partial(node, rtol=1e-4, atol=1e-6)


def _stft(signal: np.ndarray, step: np.ndarray, window: np.ndarray) -> np.ndarray:
    frames = np.lib.stride_tricks.sliding_window_view(signal[..., 0], len(window), 1)[
        :, :: int(step)
    ]
    bins = np.fft.rfft(frames.astype(np.float64) * window)
    return np.stack([bins.real, bins.imag], -1).astype(signal.dtype)


def _mel_inputs(bins: int, length: int) -> dict[str, Input]:
    return {
        "num_mel_bins": fed(bins),
        "dft_length": length,
        "sample_rate": 16000,
        "lower_edge_hertz": 20.0,
        "upper_edge_hertz": 7600.0,
    }


CASES = [
    _transform("DFT", {"x": uniform(2, 12, 2)}),
    _transform(
        "DFT", {"x": uniform(9, 3, 1), "length": 16, "axis": 0}, {"onesided": 1}, variant="real"
    ),
    _transform("DFT", {"x": uniform(2, 67, 2)}, {"inverse": 1}, variant="inverse", opset=17),
    _transform("DFT", {"x": uniform(256, 1024, 2)}, benchmark=True),
    _transform("DFT", {"x": uniform(256, 512, 1)}, {"onesided": 1}, variant="real", benchmark=True),
    _transform("STFT", {"signal": uniform(2, 50, 1), "step": 7, "window": uniform(16)}),
    _transform(
        "STFT",
        {"signal": uniform(2, 65536, 1), "step": 160, "window": uniform(512)},
        benchmark=True,
        oracle=_stft,
    ),
    *(_window(op_type, {"size": fed(16)}) for op_type in _WINDOWS),
    *(
        _window(op_type, {"size": fed(9)}, {"periodic": 0}, variant="symmetric")
        for op_type in _WINDOWS
    ),
    *(_window(op_type, {"size": fed(65536)}, benchmark=True) for op_type in _WINDOWS),
    node("MelWeightMatrix", _mel_inputs(8, 64)),
    node("MelWeightMatrix", _mel_inputs(128, 4096), benchmark=True),
]
