"""Descriptions of a case's inputs, which become arrays only when the case is materialised."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from onnx import TensorProto, helper

from onnx_light.cases.case import Value

__all__ = ["Input", "Uniform", "booleans", "fed", "generate", "integers", "numpy_type", "uniform"]


def numpy_type(name: str) -> np.dtype:
    """From an ONNX name, such as FLOAT16."""
    return np.dtype(helper.tensor_dtype_to_np_dtype(TensorProto.DataType.Value(name)))


@dataclass(frozen=True)
class Uniform:
    """Values in [low, high)."""

    shape: tuple[int, ...]
    dtype: str
    low: float
    high: float

    def __call__(self, rng: np.random.Generator) -> np.ndarray:
        dtype = numpy_type(self.dtype)
        if self.dtype == "BOOL":
            return np.asarray(rng.integers(0, 2, self.shape, dtype=bool))
        if "INT" in self.dtype:
            drawn: Any = dtype if dtype.kind in "iu" else np.int8
            low = max(self.low, 0) if self.dtype.startswith("U") else self.low
            return np.asarray(rng.integers(int(low), int(self.high), self.shape, drawn), dtype)
        precision: Any = np.float64 if self.dtype == "DOUBLE" else np.float32
        values = np.asarray(rng.random(self.shape, precision))
        values *= self.high - self.low
        values += self.low
        if self.dtype == "STRING":
            return values.astype(str).astype(object)
        return values.astype(dtype, copy=False)


def uniform(*shape: int, dtype: str = "FLOAT", low: float = -1, high: float = 1) -> Uniform:
    return Uniform(shape, dtype, low, high)


def integers(*shape: int, dtype: str = "INT64", low: int = 0, high: int = 100) -> Uniform:
    return Uniform(shape, dtype, low, high)


def booleans(*shape: int) -> Uniform:
    return Uniform(shape, "BOOL", 0, 2)


# A function of the seeded generator; or a literal, which becomes an initialiser: a Python int is
# INT64 and a float is FLOAT, alone or in lists, and a numpy value stays what it is.
Input: TypeAlias = Callable[[np.random.Generator], Value] | Any


def fed(value: Any, dtype: Any = np.int64) -> Input:
    """A literal that is given at run time, so that no runtime can fold its operator away."""
    return lambda _: np.array(value, dtype)


def generate(described: Input, rng: np.random.Generator) -> Value:
    if callable(described):
        return described(rng)
    array = np.asarray(described)
    if array.dtype.kind == "U":
        return array.astype(object)
    is_plain_float = array.dtype == np.float64 and not hasattr(described, "dtype")
    return array.astype(np.float32) if is_plain_float else array
