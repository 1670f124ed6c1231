"""Resizing, sampling on a grid, and pooling over regions."""

from functools import partial
from itertools import product
from typing import Any

import numpy as np

from onnx_light.cases.builtin.declare import NodeCase, node
from onnx_light.cases.builtin.inputs import Input, integers, uniform

__all__ = ["CASES"]

# Pixels are in [-1, 1], and a few float roundings of terms that may cancel stay below this.
_resize = partial(node, "Resize", opset=19, rtol=1e-5, atol=1e-6)
# A float coordinate near 100 is off by 1e-5 of a pixel, and neighbours differ by up to 2.
_SAMPLING: dict[str, Any] = {"rtol": 1e-4, "atol": 5e-5}


def _scaled(shape: tuple[int, ...], *scales: float) -> dict[str, Input | None]:
    return {"x": uniform(*shape), "roi": None, "scales": [1.0, 1.0, *scales]}


def _sized(shape: tuple[int, ...], *sizes: int) -> dict[str, Input | None]:
    return {"x": uniform(*shape), "roi": None, "scales": None, "sizes": [*shape[:2], *sizes]}


def _doubled(x: np.ndarray, *_: Any) -> np.ndarray:
    return x.repeat(2, 2).repeat(2, 3)


def _bilinear(image: np.ndarray, ys: np.ndarray, xs: np.ndarray) -> np.ndarray:
    """Of a [C, H, W] image, at positions at most one pixel outside it, where it is zero."""
    padded = np.pad(image, ((0, 0), (1, 2), (1, 2)))
    top, left = np.floor(ys).astype(int), np.floor(xs).astype(int)
    result = np.zeros((len(image), *np.broadcast_shapes(ys.shape, xs.shape)), image.dtype)
    for y, x in product((top, top + 1), (left, left + 1)):
        weights = (1 - abs(ys - y)) * (1 - abs(xs - x))
        result += padded[:, y + 1, x + 1] * weights.astype(image.dtype)
    return result


def _grid_sample(x: np.ndarray, grid: np.ndarray) -> np.ndarray:
    at = ((grid + 1.0) * [x.shape[3], x.shape[2]] - 1) / 2
    return np.stack(
        [_bilinear(image, p[..., 1], p[..., 0]) for image, p in zip(x, at, strict=True)]
    )


def _grid_benchmark(variant: str, batch: int, channels: int, size: int) -> NodeCase:
    inputs = {"x": uniform(batch, channels, size, size), "grid": uniform(batch, size, size, 2)}
    return node(
        "GridSample", inputs, variant=variant, benchmark=True, oracle=_grid_sample, **_SAMPLING
    )


def _regions(count: int, size: int, rng: np.random.Generator) -> np.ndarray:
    """Rows of x1, y1, x2, y2 that lie well inside the image."""
    corners = rng.integers(1, size // 2, (count, 2))
    return np.hstack([corners, corners + rng.integers(2, size // 2, (count, 2))]).astype("f4")


def _roi_align(x: np.ndarray, rois: np.ndarray, images: np.ndarray) -> np.ndarray:
    """7 x 7 bins of 2 x 2 samples."""
    steps = (np.arange(14) + 0.5) / 14
    samples = [
        _bilinear(x[image], (y1 + steps * (y2 - y1))[:, None], x1 + steps * (x2 - x1))
        for image, (x1, y1, x2, y2) in zip(images, rois - 0.5, strict=True)
    ]
    return np.reshape(samples, (len(rois), -1, 7, 2, 7, 2)).mean((3, 5))


def _roi_align_case(channels: int, size: int, count: int, **options: Any) -> NodeCase:
    inputs = {
        "x": uniform(2, channels, size, size),
        "rois": partial(_regions, count, size),
        "batch_indices": integers(count, high=2),
    }
    attributes = {"output_height": 7, "output_width": 7, "sampling_ratio": 2}
    return node("RoiAlign", inputs, attributes, **_SAMPLING, **options)


def _max_roi_pool(x: np.ndarray, rois: np.ndarray) -> np.ndarray:
    """4 x 4 bins."""

    def bins(first: int, last: int) -> list[slice]:
        size = last - first + 1
        return [slice(first + i * size // 4, first - (i + 1) * -size // 4) for i in range(4)]

    pixels = np.ascontiguousarray(x.transpose(0, 2, 3, 1))
    maxima = [
        [[pixels[image, ys, xs].max((0, 1)) for xs in bins(x1, x2)] for ys in bins(y1, y2)]
        for image, x1, y1, x2, y2 in rois.astype(int)
    ]
    return np.transpose(maxima, (0, 3, 1, 2)).copy()


def _max_roi_pool_case(channels: int, size: int, count: int, **options: Any) -> NodeCase:
    def rois(rng: np.random.Generator) -> np.ndarray:
        return np.hstack([rng.integers(0, 2, (count, 1)), _regions(count, size, rng)]).astype("f4")

    inputs = {"x": uniform(2, channels, size, size), "rois": rois}
    return node("MaxRoiPool", inputs, {"pooled_shape": [4, 4]}, oracle=_max_roi_pool, **options)


_LINEAR, _CUBIC = {"mode": "linear"}, {"mode": "cubic"}
_FEATURES = (1, 64, 80, 80)

CASES = [
    _resize(_scaled((1, 2, 4, 5), 2.0, 1.5)),
    _resize(_sized((1, 2, 4, 5), 7, 11), _LINEAR, variant="linear"),
    _resize(_scaled((1, 2, 9, 12), 0.5, 0.25), _CUBIC | {"antialias": 1}, variant="antialias"),
    _resize(
        {"x": uniform(5, 6), "roi": [0.25, -0.25, 0.75, 1.5], "scales": None, "sizes": [4, 9]},
        {"coordinate_transformation_mode": "tf_crop_and_resize", "extrapolation_value": 7.0},
        variant="crop",
    ),
    _resize(_scaled(_FEATURES, 2.0, 2.0), benchmark=True, oracle=_doubled),
    _resize(_scaled((1, 32, 64, 64), 2.0, 2.0), _LINEAR, variant="linear", benchmark=True),
    _resize(_sized((1, 3, 720, 1280), 360, 512), _LINEAR, variant="shrink", benchmark=True),
    _resize(_scaled((1, 3, 128, 128), 2.0, 2.0), _CUBIC, variant="cubic", benchmark=True),
    node("Upsample", {"x": uniform(1, 2, 3, 4), "scales": [1.0, 1.0, 2.0, 3.0]}, opset=9),
    node(
        "Upsample",
        {"x": uniform(*_FEATURES), "scales": [1.0, 1.0, 2.0, 2.0]},
        opset=9,
        benchmark=True,
        oracle=_doubled,
    ),
    node(
        "GridSample", {"x": uniform(2, 2, 4, 5), "grid": uniform(2, 3, 3, 2, low=-1.5)}, **_SAMPLING
    ),
    node(
        "GridSample",
        {"x": uniform(1, 2, 3, 4, 5), "grid": uniform(1, 2, 2, 3, 3, low=-3)},
        {"mode": "nearest", "padding_mode": "reflection"},
        variant="volume",
    ),
    _grid_benchmark("", 2, 32, 96),
    _grid_benchmark("rgb", 4, 3, 128),
    node(
        "GridSample",
        {"x": uniform(1, 2, 8, 16), "grid": uniform(1, 17, 17, 2)},
        {"mode": "nearest"},
        variant="nearest",
    ),
    node("AffineGrid", {"theta": uniform(2, 2, 3), "size": [2, 1, 4, 5]}),
    node(
        "AffineGrid",
        {"theta": uniform(2, 3, 4), "size": [2, 1, 3, 4, 5]},
        {"align_corners": 1},
        variant="volume",
    ),
    node(
        "AffineGrid",
        {"theta": uniform(8, 2, 3), "size": [8, 3, 256, 256]},
        benchmark=True,
        rtol=1e-5,
        atol=1e-6,  # In float, three terms near 1 that cancel leave a few times 1e-7.
    ),
    _roi_align_case(1, 10, 2),
    _roi_align_case(128, 32, 64, benchmark=True, oracle=_roi_align),
    _max_roi_pool_case(3, 12, 4),
    _max_roi_pool_case(256, 40, 128, benchmark=True),
]
