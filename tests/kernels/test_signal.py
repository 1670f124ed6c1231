import numpy as np
import pytest

from support.kernels import check_node, run_node
from support.tensors_along_axes import pick, random_shape, random_values, seeds

# Every kind of pass, alone and combined; 67 and its multiples go through a convolution.
LENGTHS = (1, 2, 3, 4, 5, 6, 7, 8, 30, 49, 61, 64, 67, 134, 400, 1009, 2048)


def parts(numbers):
    return np.stack([numbers.real, numbers.imag], -1)


@pytest.mark.parametrize("length", LENGTHS)
def test_every_kind_of_transform_equals_numpys_at_this_length(length):
    x = random_values(np.random.default_rng(length), (3, length, 2), "float64")
    real, numbers = x[..., :1].copy(), x[..., 0] + 1j * x[..., 1]
    for signal, attributes, expected in [
        (x, {}, parts(np.fft.fft(numbers))),
        (x, {"inverse": 1}, parts(np.fft.ifft(numbers))),
        (real, {}, parts(np.fft.fft(numbers.real))),
        (real, {"inverse": 1}, parts(np.fft.ifft(numbers.real))),
        (real, {"onesided": 1}, parts(np.fft.rfft(numbers.real))),
        (x, {"onesided": 1, "inverse": 1}, np.fft.irfft(numbers, length)[..., None]),
    ]:
        inputs = {"x": signal, "length": np.array(length)}
        check_node("DFT", inputs, attributes, expected=[expected], rtol=1e-12, atol=1e-12)


@seeds(16)
def test_dft_pads_or_cuts_the_signal_along_any_axis(seed):
    rng = np.random.default_rng(seed)
    shape = random_shape(rng, most_rank=3, most_elements=500)
    inputs = {
        "x": random_values(rng, (*shape, 1 + seed % 2)),
        "length": np.array(rng.integers(1, 40)),
    }
    axis = int(rng.integers(len(shape))) - (len(shape) + 1) * int(rng.integers(2))
    attributes, opset = {"inverse": seed // 2 % 2}, pick(rng, (17, 20))
    if opset == 17:
        attributes["axis"] = axis
    else:
        inputs["axis"] = np.array(axis)
    check_node("DFT", inputs, attributes, opset=opset, atol=1e-5)


@seeds(12)
def test_stft_is_the_transform_of_each_windowed_frame(seed):
    rng = np.random.default_rng(seed)
    length, step, onesided = pick(rng, (5, 16, 67)), pick(rng, (1, 7, 200)), seed % 2
    signal = random_values(rng, (2, 90, 1 if onesided else pick(rng, (1, 2))))
    window = random_values(rng, length) if seed % 3 else None
    inputs = {"signal": signal, "step": np.array(step), "window": window}
    inputs["length"] = None if seed % 3 == 1 else np.array(length)
    numbers = signal @ np.array([1, 1j])[: signal.shape[-1]]
    frames = np.lib.stride_tricks.sliding_window_view(numbers, length, 1)[:, ::step]
    bins = np.fft.fft(frames * (1 if window is None else window))
    expected = parts(bins[..., : length // 2 + 1] if onesided else bins).astype(np.float32)
    check_node("STFT", inputs, {"onesided": onesided}, expected=[expected])


@pytest.mark.parametrize(
    ("op_type", "shape", "others", "message"),
    [
        ("DFT", (4, 3), [], "last axis"),
        ("DFT", (4, 2), [0], "positive"),
        ("DFT", (4, 2), [4, -1], "cannot be transformed"),
        ("STFT", (1, 4, 1), [0], "positive"),
        ("STFT", (1, 4, 1), [1, None, 5], "does not fit"),
    ],
)
def test_a_transform_that_does_not_fit_its_signal_raises(op_type, shape, others, message):
    inputs = {f"i{i}": None if value is None else np.array(value) for i, value in enumerate(others)}
    with pytest.raises(ValueError, match=message):
        run_node(op_type, {"x": np.ones(shape, np.float32)} | inputs)


@pytest.mark.parametrize("op_type", ["HannWindow", "HammingWindow", "BlackmanWindow"])
@pytest.mark.parametrize("size", [0, 2, 9, 1000])
@pytest.mark.parametrize("periodic", [0, 1])
def test_a_window_follows_the_reference(op_type, size, periodic):
    attributes = {"periodic": periodic, "output_datatype": 11}
    check_node(op_type, {"size": np.array(size)}, attributes, rtol=0, atol=1e-14)
    check_node(op_type, {"size": np.array(size, np.int32)}, {"periodic": periodic}, opset=29)


def mel_inputs(bins, length, upper):
    sizes = {"bins": np.array(bins), "length": np.array(length), "rate": np.array(16000)}
    return sizes | {"lower": np.array(20, np.float32), "upper": np.array(upper, np.float32)}


@pytest.mark.parametrize(("bins", "length"), [(1, 8), (40, 16), (80, 400), (23, 511)])
def test_the_mel_weight_matrix_agrees_with_both_oracles(bins, length):
    for oracle in ("reference", "onnxruntime"):
        check_node("MelWeightMatrix", mel_inputs(bins, length, 7600), expected=oracle)


def test_a_mel_band_beyond_the_spectrum_raises():
    with pytest.raises(ValueError, match="beyond half the sample rate"):
        run_node("MelWeightMatrix", mel_inputs(40, 64, 20000))
