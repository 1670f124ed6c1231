"""Random operators. With a seed they draw the numbers that ONNX's reference draws."""

from typing import Any

import numpy as np

from onnx_light.cases.builtin.declare import NodeCase, node
from onnx_light.cases.builtin.inputs import uniform

__all__ = ["CASES"]

_SEED = 5


def _draws(*shape: int) -> np.ndarray:
    return np.random.RandomState(_SEED).random_sample(shape)


def _dropout(data: np.ndarray, ratio: np.ndarray, _: Any) -> tuple[np.ndarray, np.ndarray]:
    """The reference's result has the wrong type."""
    kept = _draws(*data.shape) >= ratio
    return data * kept / (1 - ratio), kept


def _multinomial(logits: np.ndarray, samples: int) -> np.ndarray:
    sums = np.exp(logits.astype(np.float64)).cumsum(axis=1)
    rows = zip(sums / sums[:, -1:], _draws(len(logits), samples), strict=True)
    return np.array([np.searchsorted(row, draws, "right") for row, draws in rows], np.int32)


def _seeded(rows: int, columns: int, **options: Any) -> list[NodeCase]:
    seed = {"seed": float(_SEED)}
    shaped = {**seed, "shape": [rows, columns]}
    x = {"input": uniform(rows, columns, low=0)}
    return [
        node("RandomUniform", {}, {**shaped, "low": 2.0, "high": 5.0}, **options),
        node("RandomUniformLike", x, seed, **options),
        node("RandomNormal", {}, {**shaped, "mean": 20.0, "scale": 2.0}, **options),
        node("RandomNormalLike", x, seed, **options),
        node("Bernoulli", x, seed, **options),
        node(
            "Multinomial",
            x,
            {**seed, "sample_size": columns // 4},
            oracle=lambda logits: _multinomial(logits, columns // 4),
            **options,
        ),
        node(
            "Dropout",
            {**x, "ratio": 0.25, "training_mode": True},
            {"seed": _SEED},
            outputs=2,
            variant="training",
            oracle=_dropout,
            **options,
        ),
    ]


CASES = [
    *_seeded(3, 20),
    *_seeded(512, 1024, benchmark=True),
    node("Dropout", {"data": uniform(2, 3, 4)}, outputs=2),
    node("Dropout", {"data": uniform(2048, 2048)}, outputs=2, benchmark=True),
]
