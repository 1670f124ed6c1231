"""A case as the measuring process holds it: a model and its data."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import onnx

__all__ = ["ONNX_TOLERANCE", "Case", "DataSet", "Tolerance", "Value"]

# A tensor is a numpy array (ml_dtypes for the narrow types, `object` holding `str` for strings),
# a sequence is a list, a map is a dict, and an optional is its content or None.
Value: TypeAlias = Any


class Tolerance(NamedTuple):
    """Each floating-point element may differ by `atol + rtol * |expected|`."""

    rtol: float
    atol: float


# The defaults of ONNX's own backend tests.
ONNX_TOLERANCE = Tolerance(rtol=1e-3, atol=1e-7)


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
    # None: judge each output at its own scale, as a whole network needs.
    tolerance: Tolerance | None = ONNX_TOLERANCE
    # The file that `model` was read from; None if it was generated.
    model_path: Path | None = None
    # The data is a user's, so a saved model must not give it away.
    private: bool = False
    # What to add to the message if the case fails to run, because we had to guess its inputs.
    advice: str = ""
    # How and why its data differs from its source's.
    note: str = ""
