"""Operators that reshape, rearrange, join, pad or fill."""

from functools import partial
from typing import Any

import numpy as np

from onnx_light.cases.builtin.declare import ELEMENTWISE_SIZE, NodeCase, node
from onnx_light.cases.builtin.inputs import fed, integers, uniform

__all__ = ["CASES"]

_Shape = tuple[int, ...]
_SQUARE = (2048, 2048)
_IMAGES = (8, 32, 128, 128)

_benchmark = partial(node, benchmark=True)


def _transpose(variant: str, shape: _Shape, perm: _Shape, dtype: str = "", **more: Any) -> NodeCase:
    data = uniform(*shape, dtype=dtype or "FLOAT", high=100)
    return _benchmark(
        "Transpose", {"data": data}, {"perm": perm}, variant=variant, dtype=dtype, **more
    )


def _concat(variant: str, shapes: list[_Shape], axis: int, **options: Any) -> NodeCase:
    inputs = {f"x{i}": uniform(*shape) for i, shape in enumerate(shapes)}
    return _benchmark("Concat", inputs, {"axis": axis}, variant=variant, **options)


def _slice(variant: str, shape: _Shape, *arguments: list[int]) -> NodeCase:
    named = dict(zip(("starts", "ends", "axes", "steps"), arguments, strict=False))
    return _benchmark("Slice", {"data": uniform(*shape), **named}, variant=variant)


def _pad(variant: str, shape: _Shape, pads: list[int], mode: str) -> NodeCase:
    return _benchmark(
        "Pad", {"data": uniform(*shape), "pads": pads}, {"mode": mode}, variant=variant
    )


def _range(dtype: Any, start: float, limit: float, delta: float) -> dict[str, Any]:
    return {"start": fed(start, dtype), "limit": fed(limit, dtype), "delta": fed(delta, dtype)}


_X = uniform(2, 3, 4)

_TESTS = [
    node("Shape", {"data": _X}),
    node("Shape", {"data": _X}, {"start": 1, "end": -1}, variant="part"),
    node("Size", {"data": _X}),
    node("Reshape", {"data": _X, "shape": [0, -1, 2]}),
    node("Flatten", {"input": _X}, {"axis": -1}),
    node("Squeeze", {"data": uniform(1, 3, 1, 4), "axes": [-2]}),
    node("Unsqueeze", {"data": _X, "axes": [4, 0]}),
    node("Transpose", {"data": _X}, {"perm": [2, 0, 1]}),
    node("Transpose", {"data": uniform(3, 4, dtype="STRING")}, dtype="STRING"),
    node("DepthToSpace", {"input": uniform(2, 8, 3, 5)}, {"blocksize": 2}),
    node(
        "DepthToSpace", {"x": uniform(2, 18, 3, 5)}, {"blocksize": 3, "mode": "CRD"}, variant="crd"
    ),
    node("SpaceToDepth", {"input": uniform(2, 3, 4, 6)}, {"blocksize": 2}),
    node("Concat", {"x0": _X, "x1": uniform(2, 5, 4)}, {"axis": 1}),
    node("Split", {"input": _X, "split": [1, 3]}, {"axis": -1}, outputs=2),
    node("Split", {"input": uniform(7, 2)}, {"num_outputs": 3}, outputs=3, variant="uneven"),
    node("Slice", {"data": _X, "starts": [1, -1], "ends": [3, 0], "axes": [1, 2], "by": [1, -2]}),
    node("Expand", {"input": uniform(3, 1), "shape": [2, 1, 6]}),
    node("Tile", {"input": _X, "repeats": [2, 1, 3]}),
    node("Pad", {"data": _X, "pads": [0, 1, 2, 1, -1, 3], "constant_value": 1.5}),
    *(
        node("Pad", {"data": _X, "pads": [0, 1, 2, 1, 2, 3]}, {"mode": mode}, variant=mode)
        for mode in ("reflect", "edge", "wrap")
    ),
    node("CenterCropPad", {"input_data": uniform(9, 4, 3), "shape": [4, 7]}, {"axes": [0, 1]}),
    node("ConstantOfShape", {"input": fed([3, 4])}, {"value": np.array([7], np.int32)}),
    node("EyeLike", {"input": integers(4, 5)}, {"k": 1, "dtype": 1}),
    node("Trilu", {"input": _X, "k": 1}),
    node("Trilu", {"input": _X, "k": -1}, {"upper": 0}, variant="lower"),
    node("Range", _range(np.float32, 1, 5, 0.5)),
    node("Range", _range(np.int32, 10, -3, -3), dtype="INT32"),
]

_BENCHMARKS = [
    _transpose("", _SQUARE, (1, 0)),
    _transpose("odd", (1999, 2101), (1, 0)),
    _transpose("medium", (500, 700), (1, 0)),
    _transpose("small", (128, 384), (1, 0)),
    _transpose("heads", (16, 256, 12, 64), (0, 2, 1, 3)),
    _transpose("keys", (16, 256, 12, 64), (0, 2, 3, 1)),
    _transpose("to_channels_last", (16, 64, 56, 56), (0, 2, 3, 1)),
    _transpose("to_planes", (16, 224, 224, 3), (0, 3, 1, 2)),
    _transpose("to_planes", (16, 448, 448, 3), (0, 3, 1, 2), "UINT8"),
    _transpose("reversed", (20, 21, 22, 23, 19), (4, 3, 2, 1, 0)),
    *(_transpose("", _SQUARE, (1, 0), dtype) for dtype in ("UINT8", "FLOAT16")),
    _transpose("", (1448, 1448), (1, 0), "DOUBLE"),
    _transpose("", (4096, 4096), (1, 0), big=True),
    _benchmark("DepthToSpace", {"input": uniform(*_IMAGES)}, {"blocksize": 2}),
    _benchmark(
        "DepthToSpace",
        {"input": uniform(4, 27, 180, 200)},
        {"blocksize": 3, "mode": "CRD"},
        variant="crd",
    ),
    _benchmark("SpaceToDepth", {"input": uniform(*_IMAGES)}, {"blocksize": 2}),
    _concat("", [(1024, 2048)] * 2, 0),
    _concat("last_axis", [(2048, 1000), (2048, 1048)], 1),
    _concat("channels", [(4, channels, 56, 56) for channels in (64, 128, 32, 32)], 1),
    _concat("narrow", [(262144, 4), (262144, 1), (262144, 3)], 1),
    _concat("small", [(1, 64, 27, 27)] * 2, 1),
    _concat("", [(4096, 2048)] * 2, 1, big=True),
    _benchmark("Split", {"input": uniform(*_SQUARE)}, {"num_outputs": 2}, outputs=2),
    _benchmark(
        "Split",
        {"input": uniform(8, 384, 1152)},
        {"axis": -1, "num_outputs": 3},
        outputs=3,
        variant="last_axis",
    ),
    _slice("", _SQUARE, [16, 16], [-16, -16]),
    _slice("strided", _IMAGES, [0, 1], [128, 128], [2, 3], [2, 2]),
    _slice("reversed", _SQUARE, [-1], [-4096], [1], [-1]),
    _slice("narrow", (65536, 64), [32], [64], [1]),
    _benchmark("Expand", {"input": uniform(1, 2048), "shape": _SQUARE}),
    _benchmark("Expand", {"input": uniform(2048, 1), "shape": _SQUARE}, variant="columns"),
    _benchmark("Tile", {"input": uniform(512, 512), "repeats": [4, 4]}),
    _benchmark("Tile", {"input": uniform(131072, 3), "repeats": [1, 8]}, variant="narrow"),
    _pad("", _SQUARE, [8, 8, 8, 8], "constant"),
    _pad("images", (16, 64, 56, 56), [0, 0, 1, 1, 0, 0, 1, 1], "constant"),
    _pad("reflect", _IMAGES, [0, 0, 3, 3, 0, 0, 3, 3], "reflect"),
    _pad("edge", _IMAGES, [0, 0, 2, 2, 0, 0, 2, 2], "edge"),
    _benchmark("CenterCropPad", {"input_data": uniform(1200, 1000, 3), "shape": [1024, 1024, 3]}),
    _benchmark("ConstantOfShape", {"input": fed(_SQUARE)}, {"value": np.array([1.5], np.float32)}),
    _benchmark("EyeLike", {"input": uniform(*_SQUARE)}),
    _benchmark("Trilu", {"input": uniform(*_SQUARE)}),
    _benchmark("Trilu", {"input": uniform(256, 128, 128)}, {"upper": 0}, variant="batched"),
    _benchmark("Range", _range(np.float32, 0, ELEMENTWISE_SIZE, 1)),
    _benchmark("Range", _range(np.int64, 0, ELEMENTWISE_SIZE, 2), dtype="INT64"),
]

CASES = _TESTS + _BENCHMARKS
