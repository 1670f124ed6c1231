"""Linear quantisation, and packed codes."""

from typing import Any

import numpy as np

from onnx_light.cases.builtin.declare import NodeCase, node
from onnx_light.cases.builtin.inputs import Input, integers, uniform

__all__ = ["CASES"]

_Shape = tuple[int, ...]
_SQUARE = (2048, 2048)
_NEWEST = 29
_CODE_RANGES = {"UINT8": (0, 256), "INT8": (-128, 128), "INT4": (-8, 8)}


def _codes(shape: _Shape, dtype: str) -> Input:
    low, high = _CODE_RANGES[dtype]
    return integers(*shape, dtype=dtype, low=low, high=high)


def _pair(
    shape: _Shape, parameters: _Shape, dtype: str, attributes: dict[str, int], **options: Any
) -> list[NodeCase]:
    """QuantizeLinear and its inverse."""
    low, high = _CODE_RANGES[dtype]
    scaling = {
        "scale": uniform(*parameters, low=1.5 / (high - low), high=3 / (high - low)),
        "zero_point": _codes(parameters, dtype),
    }
    options |= {"constants": tuple(scaling), "dtype": "" if dtype == "UINT8" else dtype}
    return [
        node("QuantizeLinear", {"x": uniform(*shape), **scaling}, attributes, **options),
        node("DequantizeLinear", {"x": _codes(shape, dtype), **scaling}, attributes, **options),
    ]


def _q4_0_blocks(count: int) -> Input:
    def draw(rng: np.random.Generator) -> np.ndarray:
        scales = uniform(count, 1, dtype="FLOAT16")(rng).view(np.uint8)
        return np.concatenate([scales, _codes((count, 16), "UINT8")(rng)], axis=1).ravel()

    return draw


def _packed(codes: np.ndarray) -> np.ndarray:
    return codes[:, ::2] | codes[:, 1::2] << 4


def _unpacked(words: np.ndarray, _: np.ndarray) -> np.ndarray:
    return np.stack([words & 15, words >> 4], axis=-1).reshape(len(words), -1)


def _packing(rows: int, columns: int, **options: Any) -> list[NodeCase]:
    codes = {"X": integers(rows, columns, dtype="UINT8", high=16)}
    words = {"X": _codes((rows, columns // 2), "UINT8"), "count": columns}
    blocks = {"x": _q4_0_blocks(rows * columns // 32)}
    layout = {"format": "gguf:q4_0", "shape": [rows, columns]}
    return [
        node("Pack", codes, {"bits": 4}, oracle=_packed, opset=_NEWEST, **options),
        node("Unpack", words, {"bits": 4}, oracle=_unpacked, opset=_NEWEST, **options),
        node("DequantizePacked", blocks, layout, opset=_NEWEST, **options),
    ]


_TESTS = [
    *_pair((3, 5), (), "UINT8", {}),
    *_pair((2, 3, 5), (3,), "INT8", {}, variant="per_axis"),
    *_pair((3, 10), (3, 3), "INT4", {"block_size": 4}, variant="blocked"),
    node("DynamicQuantizeLinear", {"x": uniform(3, 5)}, outputs=3),
    *_packing(2, 64),
]

_BENCHMARKS = [
    *_pair(_SQUARE, (), "UINT8", {}, benchmark=True),
    *_pair((16, 64, 56, 56), (64,), "INT8", {}, variant="per_axis", benchmark=True),
    *_pair((1024, 2048), (1024, 64), "INT8", {"block_size": 32}, variant="blocked", benchmark=True),
    node("DynamicQuantizeLinear", {"x": uniform(*_SQUARE)}, outputs=3, benchmark=True),
    *_packing(*_SQUARE, benchmark=True),
    node(
        "Unpack",
        {"X": integers(2000, 256, dtype="UINT32", high=2**32), "count": 2048},
        {"bits": 4},
        oracle=lambda words, count: _unpacked(words.view(np.uint8), count),
        benchmark=True,
        dtype="UINT32",
    ),
]

CASES = _TESTS + _BENCHMARKS
