"""Writing a piece of a model as a case folder."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from onnx_light.cases.builtin.models import declare_outputs
from onnx_light.cases.case import Value
from onnx_light.cases.corpus.generator import serialize_value
from onnx_light.cases.weights import with_data_inside
from onnx_light.verification.pieces import Piece

__all__ = ["case_files"]


def case_files(
    piece: Piece, expected: list[Value], *, is_trusted: bool = True
) -> Iterator[tuple[Path, bytes]]:
    """Outputs that are not trusted only give the model's outputs their types."""
    model = with_data_inside(piece.model)
    declare_outputs(model, expected)
    yield Path("model.onnx"), model.SerializeToString()
    fed = [each for each in model.graph.input if each.name in piece.feeds]
    inputs = [piece.feeds[each.name] for each in fed]
    sides = [("input", fed, inputs), ("output", list(model.graph.output), expected)]
    for role, slots, values in sides if is_trusted else sides[:1]:
        for index, (slot, value) in enumerate(zip(slots, values, strict=True)):
            content = serialize_value(_typed(value), slot)
            yield Path("test_data_set_0", f"{role}_{index}.pb"), content


def _typed(value: Value) -> Value:
    """Runtimes give a map's float32 values as Python floats."""
    if isinstance(value, list):
        return list(map(_typed, value))
    if not isinstance(value, dict):
        return value
    return {k: np.array(v, np.float32 if type(v) is float else None) for k, v in value.items()}
