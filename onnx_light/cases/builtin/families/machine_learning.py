"""Operators of ai.onnx.ml, and the optimisers of ai.onnx.preview.training."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from onnx_light.cases.builtin.declare import NodeCase, node
from onnx_light.cases.builtin.inputs import integers, numpy_type, uniform

__all__ = ["CASES"]

_FEATURES = 32
_ml: Callable[..., NodeCase] = partial(node, domain="ai.onnx.ml")


def _spread(*shape: int) -> np.ndarray:
    """Fixed values that are scattered over [0, 1)."""
    golden_ratio = 0.6180339887
    return (np.arange(np.prod(shape)) * golden_ratio % 1).reshape(shape)


def _forest(rows: int, trees: int, depth: int, dtype: str = "", **options: Any) -> NodeCase:
    """Full trees, each stored as a heap: the children of node i are 2i + 1 and 2i + 2."""
    size = 2**depth - 1

    def values(*shape: int) -> np.ndarray:
        return _spread(*shape).astype(numpy_type(dtype or "FLOAT"))

    def features() -> np.ndarray:
        return np.arange(trees * size).reshape(trees, size) * 7 % _FEATURES

    def branch(side: int) -> tuple[list[int], list[int]]:
        child, tree = 2 * np.arange(size) + side, np.arange(trees)[:, None]
        ids = np.where(child < size, tree * size + child, tree * (size + 1) + child - size)
        return ids.ravel().tolist(), np.tile(child >= size, trees).astype(int).tolist()

    def oracle(x: np.ndarray) -> np.ndarray:
        tree, at = np.arange(trees), np.zeros((rows, trees), int)
        for _ in range(depth):
            value = np.take_along_axis(x, features()[tree, at], axis=1)
            at = 2 * at + 1 + (value > values(trees, size)[tree, at])
        weights = values(trees, size + 1)[tree, at - size]
        return weights.sum(axis=1, keepdims=True, dtype=np.float64).astype(x.dtype)

    attributes = {
        "n_targets": 1,
        "tree_roots": range(0, trees * size, size),
        "nodes_modes": lambda: np.zeros(trees * size, np.uint8),
        "nodes_featureids": lambda: features().ravel().tolist(),
        "nodes_splits": lambda: values(trees * size),
        "nodes_truenodeids": lambda: branch(1)[0],
        "nodes_trueleafs": lambda: branch(1)[1],
        "nodes_falsenodeids": lambda: branch(2)[0],
        "nodes_falseleafs": lambda: branch(2)[1],
        "leaf_targetids": lambda: [0] * (trees * (size + 1)),
        "leaf_weights": lambda: values(trees * (size + 1)),
    }
    x = uniform(rows, _FEATURES, dtype=dtype or "FLOAT", low=0)
    return _ml("TreeEnsemble", {"X": x}, attributes, oracle=oracle, dtype=dtype, **options)


def _on_features(rows: int, columns: int, **options: Any) -> list[NodeCase]:
    x = uniform(rows, columns)
    return [
        _ml(
            "ArrayFeatureExtractor", {"X": x, "Y": integers(columns // 2, high=columns)}, **options
        ),
        _ml("Binarizer", {"X": x}, {"threshold": 0.25}, **options),
        _ml(
            "LabelEncoder",
            {"X": integers(rows, columns, high=1200)},
            {"keys_int64s": range(1000), "values_int64s": range(0, 3000, 3)},
            oracle=lambda keys: np.where(keys < 1000, 3 * keys, -1),
            **options,
        ),
    ]


def _labels(dtype: str) -> NodeCase:
    """A model's keys have the type of its input, so each type needs a case of its own."""

    def typed(numbers: np.ndarray) -> np.ndarray:
        return (numbers.astype(str) if dtype == "STRING" else numbers).astype(numpy_type(dtype))

    return _ml(
        "LabelEncoder",
        {"X": lambda rng: typed(17 * rng.integers(0, 100, 32768))},
        {"keys_tensor": lambda: typed(17 * np.arange(100)), "values_int64s": range(100)},
        oracle=lambda keys: keys.astype(np.int64) // 17,
        benchmark=True,
        dtype=dtype,
    )


def _optimizers(size: int, **options: Any) -> list[NodeCase]:
    optimizer: Callable[..., NodeCase] = partial(
        node, domain="ai.onnx.preview.training", atol=1e-6, **options
    )
    state = uniform(size, low=0.1)
    inputs = {"R": 0.125, "T": 3, "X": uniform(size), "G": uniform(size), "V": state}
    decay = {"norm_coefficient": 0.01}
    return [
        optimizer("Adagrad", inputs, {**decay, "decay_factor": 0.1}, outputs=2),
        # After step 0 the reference returns the wrong type.
        optimizer("Adam", {**inputs, "T": 0, "H": state}, decay, outputs=3),
        optimizer(
            "Momentum", inputs, {**decay, "alpha": 0.9, "beta": 0.5, "mode": "nesterov"}, outputs=2
        ),
    ]


CASES = [
    *_on_features(3, 8),
    *_on_features(1024, 1024, benchmark=True),
    _forest(11, 3, 3),
    _forest(2048, 64, 8, benchmark=True),
    *(_forest(512, 32, 6, dtype, benchmark=True) for dtype in ("DOUBLE", "FLOAT16")),
    *(_labels(dtype) for dtype in ("FLOAT", "DOUBLE", "INT16", "INT32", "STRING")),
    *_optimizers(70),
    *_optimizers(1048576, benchmark=True),
]
