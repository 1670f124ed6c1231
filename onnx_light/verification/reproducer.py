"""Writing a fault down as a case folder."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from onnx import ValueInfoProto, numpy_helper

from onnx_light.cases.builtin.models import declare_outputs
from onnx_light.cases.case import Value
from onnx_light.cases.weights import with_data_inside
from onnx_light.verification.stepwise import Fault

__all__ = ["case_files"]


def case_files(fault: Fault) -> Iterator[tuple[Path, bytes]]:
    """The piece, its inputs, and the trusted runtime's outputs as the expected ones."""
    model = with_data_inside(fault.piece.model)
    declare_outputs(model, fault.wanted)
    yield Path("model.onnx"), model.SerializeToString()
    fed = [each for each in model.graph.input if each.name in fault.piece.feeds]
    inputs = [fault.piece.feeds[each.name] for each in fed]
    for role, slots, values in ("input", fed, inputs), ("output", model.graph.output, fault.wanted):
        for index, (slot, value) in enumerate(zip(slots, values, strict=True)):
            yield (
                Path("test_data_set_0", f"{role}_{index}.pb"),
                _as_proto(value, slot).SerializeToString(),
            )


def _as_proto(value: Value, slot: ValueInfoProto) -> Any:
    if slot.type.HasField("optional_type"):
        return numpy_helper.from_optional(value, slot.name)
    if isinstance(value, list):
        return numpy_helper.from_list([_typed(item) for item in value], slot.name)
    if isinstance(value, dict):
        return numpy_helper.from_dict(_typed(value), slot.name)
    return numpy_helper.from_array(value, slot.name)


def _typed(value: Value) -> Value:
    """Runtimes give a map's float32 values as Python floats."""
    if not isinstance(value, dict):
        return value
    return {k: np.array(v, np.float32 if type(v) is float else None) for k, v in value.items()}
