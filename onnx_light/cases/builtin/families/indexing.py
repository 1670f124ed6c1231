"""Operators that read or write where their indices or conditions say.

The reference loops over elements in Python, so the benchmark cases bring oracles of their own.
"""

from functools import partial
from typing import Any

import numpy as np

from onnx_light.cases.builtin.declare import NodeCase, node
from onnx_light.cases.builtin.inputs import Input, booleans, integers, uniform

__all__ = ["CASES"]

_Shape = tuple[int, ...]
_SQUARE = (2048, 2048)

_benchmark = partial(node, benchmark=True)


def _distinct(shape: _Shape, axis: int, extent: int) -> Input:
    """Indices of which no two along `axis` are equal, as a scatter without a reduction needs."""

    def draw(rng: np.random.Generator) -> np.ndarray:
        others = np.moveaxis(np.empty(shape, bool), axis, -1).shape[:-1]
        shuffled = rng.permutation(extent)[: shape[axis]] + rng.integers(0, extent, (*others, 1))
        return np.ascontiguousarray(np.moveaxis(shuffled % extent, -1, axis))

    return draw


def _half_zeros(*shape: int) -> Input:
    return lambda rng: np.maximum(uniform(*shape)(rng), 0)


def _gather(variant: str, shape: _Shape, indices: _Shape, axis: int, **options: Any) -> NodeCase:
    inputs = {"data": uniform(*shape), "indices": integers(*indices, high=shape[axis])}
    return _benchmark("Gather", inputs, {"axis": axis}, variant=variant, **options)


def _gather_elements(variant: str, axis: int) -> NodeCase:
    inputs = {"data": uniform(1024, 1024), "indices": integers(1024, 1024, high=1024)}
    oracle = partial(np.take_along_axis, axis=axis)
    return _benchmark("GatherElements", inputs, {"axis": axis}, variant=variant, oracle=oracle)


def _coordinates(indices: np.ndarray) -> tuple[np.ndarray, ...]:
    return tuple(np.moveaxis(indices, -1, 0))


def _gather_nd(variant: str, shape: _Shape, count: int, length: int) -> NodeCase:
    inputs = {"data": uniform(*shape), "indices": integers(count, length, high=shape[0])}
    return _benchmark("GatherND", inputs, variant=variant, oracle=lambda x, i: x[_coordinates(i)])


def _scattered(data: np.ndarray, place: tuple[Any, ...], updates: np.ndarray, add: bool) -> Any:
    result = data.copy()
    if add:
        np.add.at(result, place, updates)
    else:
        result[place] = updates
    return result


def _scatter_elements(op_type: str, variant: str, axis: int, *, add: bool = False) -> NodeCase:
    shape = (1024, 512) if axis else (512, 1024)

    def oracle(data: np.ndarray, indices: np.ndarray, updates: np.ndarray) -> Any:
        place = list(np.indices(shape, sparse=True))
        place[axis] = indices
        return _scattered(data, tuple(place), updates, add)

    indices = integers(*shape, high=1024) if add else _distinct(shape, axis, 1024)
    return _benchmark(
        op_type,
        {"data": uniform(1024, 1024, low=0), "indices": indices, "updates": uniform(*shape, low=0)},
        {"axis": axis} | ({"reduction": "add"} if add else {}),
        variant=variant,
        oracle=oracle,
        opset=10 if op_type == "Scatter" else None,
    )


def _scatter_nd(variant: str, shape: _Shape, count: int, *, add: bool = False) -> NodeCase:
    return _benchmark(
        "ScatterND",
        {
            "data": uniform(*shape),
            "indices": _distinct((count, 1), 0, shape[0]),
            "updates": uniform(count, *shape[1:]),
        },
        {"reduction": "add" if add else "none"},
        variant=variant,
        oracle=lambda data, i, updates: _scattered(data, _coordinates(i), updates, add),
    )


def _written(cache: np.ndarray, update: np.ndarray, starts: np.ndarray) -> np.ndarray:
    result = cache.copy()
    for sample, start in enumerate(starts):
        result[sample, :, start : start + update.shape[2]] = update[sample]
    return result


def _one_hot(indices: np.ndarray, depth: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.where(indices[..., None] == np.arange(int(depth)), values[1], values[0])


_X = uniform(4, 5)
_SCATTERED = {"data": _X, "indices": _distinct((4, 3), 1, 5), "updates": uniform(4, 3)}
_REPEATED = {"data": _X, "indices": integers(6, 1, low=-4, high=4), "updates": uniform(6, 5)}
_CACHE = {"past_cache": uniform(2, 2, 5, 3), "update": uniform(2, 2, 2, 3)}

_TESTS = [
    node("Gather", {"data": _X, "indices": integers(2, 3, low=-5, high=5)}, {"axis": 1}),
    node("GatherElements", {"data": _X, "indices": integers(7, 5, high=4)}),
    node("GatherND", {"data": uniform(4, 4, 3), "indices": integers(5, 2, high=4)}),
    node(
        "GatherND",
        {"data": uniform(2, 4, 3), "indices": integers(2, 5, 1, high=4)},
        {"batch_dims": 1},
        variant="batched",
    ),
    node(
        "Scatter",
        _SCATTERED,
        {"axis": 1},
        opset=10,
        oracle=lambda x, i, updates: _scattered(x, (np.arange(4)[:, None], i), updates, add=False),
    ),
    node("ScatterElements", _SCATTERED, {"axis": 1}),
    node("ScatterElements", _SCATTERED, {"axis": 1, "reduction": "max"}, variant="max"),
    node("ScatterND", {"data": _X, "indices": _distinct((2, 1), 0, 4), "updates": uniform(2, 5)}),
    node("ScatterND", _REPEATED, {"reduction": "mul"}, variant="mul"),
    node("TensorScatter", {**_CACHE, "write_indices": [0, 3]}),
    node("TensorScatter", {**_CACHE, "at": [4, 7]}, {"mode": "circular"}, variant="circular"),
    node("Compress", {"input": _X, "condition": booleans(4)}, {"axis": 1}),
    node("NonZero", {"X": _half_zeros(3, 4, 5)}),
    node("OneHot", {"indices": integers(2, 3, low=-5, high=7), "depth": 5, "values": [0.0, 1.0]}),
    node("ReverseSequence", {"input": uniform(4, 3, 2), "sequence_lens": [4, 1, 3]}),
]

_BENCHMARKS = [
    _gather("", _SQUARE, (2048,), 0),
    _gather("embedding", (10000, 384), (32, 128), 0),
    _gather("small", (4000, 384), (1, 128), 0),
    _gather("short_rows", (65536, 12), (131072,), 0),
    _gather("elements", (262144,), (1048576,), 0),
    _gather("middle_axis", (64, 500, 100), (400,), 1),
    _gather("last_axis", _SQUARE, (1024,), 1),
    _gather("", (30000, 768), (64, 512), 0, big=True),
    _gather_elements("", 1),
    _gather_elements("first_axis", 0),
    _gather_nd("", (128, 128, 256), 16384, 2),
    _gather_nd("elements", (1024, 1024), 524288, 2),
    _scatter_elements("Scatter", "", 1),
    _scatter_elements("ScatterElements", "", 1),
    _scatter_elements("ScatterElements", "add", 0, add=True),
    _scatter_nd("", (16384, 256), 4096),
    _scatter_nd("add", (8192, 128), 4096, add=True),
    _scatter_nd("elements", (1048576,), 262144),
    _benchmark(
        "TensorScatter",
        {
            "past_cache": uniform(4, 16, 1024, 64),
            "update": uniform(4, 16, 32, 64),
            "write_indices": integers(4, high=992),
        },
        oracle=_written,
    ),
    _benchmark("Compress", {"input": uniform(*_SQUARE), "condition": booleans(2048)}, {"axis": 0}),
    _benchmark("Compress", {"x": uniform(1024, 1024), "keep": booleans(1048576)}, variant="flat"),
    _benchmark("NonZero", {"X": _half_zeros(1024, 1024)}),
    _benchmark("NonZero", {"X": booleans(16, 256, 256)}, dtype="BOOL"),
    _benchmark(
        "OneHot",
        {"indices": integers(4096, high=1000), "depth": 1000, "values": [0.0, 1.0]},
        oracle=_one_hot,
    ),
    _benchmark(
        "ReverseSequence",
        {"input": uniform(256, 64, 256), "sequence_lens": integers(64, low=1, high=257)},
    ),
]

CASES = _TESTS + _BENCHMARKS
