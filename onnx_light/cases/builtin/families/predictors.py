"""The classifiers and regressors that scikit-learn, LightGBM and XGBoost are exported to."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from onnx_light.cases.builtin.declare import NodeCase, node
from onnx_light.cases.builtin.inputs import uniform
from onnx_light.cases.builtin.oracles import softmax

__all__ = ["CASES"]

_FEATURES, _CLASSES = 32, 4
_GAMMA = 0.125
_ml: Callable[..., NodeCase] = partial(node, domain="ai.onnx.ml", own_scale=True)


def _learnt(*shape: int) -> np.ndarray:
    """Fixed values in [-1, 1), as training might have left them."""
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype(np.float32)


def _listed(*shape: int) -> Callable[[], list[float]]:
    return lambda: _learnt(*shape).ravel().tolist()


def _classified(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return scores.argmax(axis=1), softmax(scores).astype(np.float32)


def _trees(rows: int, trees: int, depth: int, **options: Any) -> list[NodeCase]:
    """Full trees, each numbered as a heap. Tree t votes for target t modulo their number."""
    branches, size = 2**depth - 1, 2 ** (depth + 1) - 1

    def each_tree(values: Any) -> Callable[[], list[Any]]:
        return lambda: np.tile(values, trees).tolist()

    def features() -> np.ndarray:
        return np.arange(trees * size).reshape(trees, size) * 7 % _FEATURES

    def scores(x: np.ndarray) -> np.ndarray:
        tree, at = np.arange(trees), np.zeros((len(x), trees), int)
        for _ in range(depth):
            value = np.take_along_axis(x, features()[tree, at], axis=1)
            at = 2 * at + 1 + (value > _learnt(trees, size)[tree, at])
        votes = _learnt(trees, branches + 1)[tree, at - branches].astype(np.float64)
        return votes.reshape(len(x), -1, _CLASSES).sum(axis=1)

    def forest(votes: str) -> dict[str, Any]:
        numbers = np.arange(size)
        return {
            "nodes_treeids": lambda: np.repeat(np.arange(trees), size).tolist(),
            "nodes_nodeids": each_tree(numbers),
            "nodes_modes": each_tree(np.where(numbers < branches, "BRANCH_LEQ", "LEAF")),
            "nodes_featureids": lambda: features().ravel().tolist(),
            "nodes_values": _listed(trees, size),
            "nodes_truenodeids": each_tree((2 * numbers + 1) * (numbers < branches)),
            "nodes_falsenodeids": each_tree((2 * numbers + 2) * (numbers < branches)),
            f"{votes}_treeids": lambda: np.repeat(np.arange(trees), branches + 1).tolist(),
            f"{votes}_nodeids": each_tree(numbers[branches:]),
            f"{votes}_ids": lambda: np.repeat(np.arange(trees) % _CLASSES, branches + 1).tolist(),
            f"{votes}_weights": _listed(trees, branches + 1),
        }

    inputs, options = {"X": uniform(rows, _FEATURES)}, options | {"opset": 3}
    classes = {"classlabels_int64s": range(_CLASSES), "post_transform": "SOFTMAX"}
    return [
        _ml(
            "TreeEnsembleRegressor",
            inputs,
            forest("target") | {"n_targets": _CLASSES},
            oracle=lambda x: scores(x).astype(np.float32),
            **options,
        ),
        _ml(
            "TreeEnsembleClassifier",
            inputs,
            forest("class") | classes,
            outputs=2,
            oracle=lambda x: _classified(scores(x)),
            **options,
        ),
    ]


def _linear(rows: int, **options: Any) -> list[NodeCase]:
    def scores(x: np.ndarray) -> np.ndarray:
        return x.astype(np.float64) @ _learnt(_CLASSES, _FEATURES).T + _learnt(_CLASSES)

    inputs = {"X": uniform(rows, _FEATURES)}
    weights = {"coefficients": _listed(_CLASSES, _FEATURES), "intercepts": _listed(_CLASSES)}
    return [
        _ml(
            "LinearRegressor",
            inputs,
            weights | {"targets": _CLASSES},
            oracle=lambda x: scores(x).astype(np.float32),
            **options,
        ),
        _ml(
            "LinearClassifier",
            inputs,
            weights | {"classlabels_ints": range(_CLASSES), "post_transform": "SOFTMAX"},
            outputs=2,
            oracle=lambda x: _classified(scores(x)),
            **options,
        ),
    ]


def _support_vectors(rows: int, count: int, **options: Any) -> list[NodeCase]:
    def distances(x: np.ndarray, points: np.ndarray) -> np.ndarray:
        x, points = x.astype(np.float64), points.astype(np.float64)
        return (x * x).sum(axis=1, keepdims=True) - 2 * x @ points.T + (points * points).sum(axis=1)

    def margin(x: np.ndarray) -> np.ndarray:
        values = np.exp(-_GAMMA * distances(x, _learnt(count, _FEATURES)))
        return (values @ _learnt(count, 1) + 0.25).astype(np.float32)

    def classify(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        first_wins = margin(x)
        return (first_wins[:, 0] <= 0).astype(np.int64), np.hstack([-first_wins, first_wins])

    inputs = {"X": uniform(rows, _FEATURES)}
    machine = {
        "kernel_type": "RBF",
        "kernel_params": [_GAMMA, 0.0, 0.0],
        "support_vectors": _listed(count, _FEATURES),
        "coefficients": _listed(count, 1),
        "rho": [0.25],
    }
    classes = {"classlabels_ints": [0, 1], "vectors_per_class": [count // 2, count - count // 2]}
    return [
        _ml("SVMRegressor", inputs, machine | {"n_supports": count}, oracle=margin, **options),
        _ml("SVMClassifier", inputs, machine | classes, outputs=2, oracle=classify, **options),
        _ml(
            "CDist",
            {"A": uniform(rows, _FEATURES), "B": uniform(count, _FEATURES)},
            {"metric": "sqeuclidean"},
            domain="com.microsoft",
            oracle=lambda a, b: distances(a, b).astype(a.dtype),
            **options,
        ),
    ]


CASES = [
    *_trees(11, 4, 3),
    *_trees(2048, 64, 7, benchmark=True),
    *_linear(11),
    *_linear(16384, benchmark=True),
    *_support_vectors(11, 9),
    *_support_vectors(1024, 500, benchmark=True),
]
