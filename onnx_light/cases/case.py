"""A case as the measuring process holds it: a model and its data."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import onnx

__all__ = ["Case", "DataSet", "Value"]

# A tensor is a numpy array (ml_dtypes for the narrow types, `object` holding `str` for strings),
# a sequence is a list, a map is a dict, and an optional is its content or None.
Value: TypeAlias = Any


@dataclass(frozen=True)
class DataSet:
    inputs: dict[str, Value]
    # In the order of the graph's outputs; None when the case comes without any.
    expected: list[Value] | None


@dataclass(frozen=True)
class Case:
    name: str
    model: onnx.ModelProto
    data_sets: list[DataSet]
    # The defaults of ONNX's own backend tests.
    rtol: float = 1e-3
    atol: float = 1e-7
