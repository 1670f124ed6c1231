"""The shapes of a case's inputs, as a row shows them."""

from typing import Any

import numpy as np

from onnx_light.cases.case import Case, Value
from onnx_light.records.task import Shapes

__all__ = ["input_shapes"]


def input_shapes(case: Case) -> Shapes:
    return [
        {name: _shape(value) for name, value in data_set.inputs.items()}
        for data_set in case.data_sets
    ]


def _shape(value: Value) -> Any:
    if isinstance(value, list):
        return [_outer_shape(item) for item in value]
    return _outer_shape(value)


def _outer_shape(value: Value) -> list[int] | None:
    if value is None:
        return None
    return [len(value)] if isinstance(value, list | dict) else list(np.shape(value))
