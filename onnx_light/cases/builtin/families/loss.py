"""The likelihood losses."""

from collections.abc import Iterator

import numpy as np

from onnx_light.cases.builtin.declare import NodeCase, node
from onnx_light.cases.builtin.inputs import Input, integers, uniform

__all__ = ["CASES"]


def _inputs(batch: int, classes: int, *rest: int) -> dict[str, Input]:
    return {
        "x": uniform(batch, classes, *rest, low=-5, high=0),
        "labels": integers(batch, *rest, high=classes),
    }


def _likelihood(x: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return -np.take_along_axis(x, labels[:, None], 1)[:, 0]


def _cross_entropy(x: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return _likelihood(x, labels) + np.log(np.exp(x).sum(1))


def _loss_cases(op_type: str) -> Iterator[NodeCase]:
    weighted = _inputs(3, 5, 4) | {"weights": uniform(5, low=0.5, high=2)}
    yield node(op_type, _inputs(6, 5))
    yield node(op_type, weighted, {"ignore_index": 1}, variant="weighted")
    yield node(op_type, weighted, {"reduction": "sum"}, variant="sum")
    # Each sample's loss is compared, since a mean would hide a wrong one.
    oracle = _likelihood if op_type == "NegativeLogLikelihoodLoss" else _cross_entropy
    for variant, shape in {"": (2048, 1000), "pixels": (4, 21, 128, 128)}.items():
        yield node(
            op_type,
            _inputs(*shape),
            {"reduction": "none"},
            variant=variant,
            benchmark=True,
            oracle=oracle,
            rtol=2e-5,
        )


CASES = [*_loss_cases("NegativeLogLikelihoodLoss"), *_loss_cases("SoftmaxCrossEntropyLoss")]
