"""What a saved model remembers of its inputs, so that it runs again without them.

A graph cannot say which axes, sizes or scales its case fed it, so the model's metadata does. Of a
user's inputs it keeps only what decides shapes and axes. Of ours it keeps the small ones whole, and
the range of large integer ones.
"""

from collections.abc import Mapping
from typing import Annotated

import msgspec
import numpy as np
import onnx
from google.protobuf.message import DecodeError

from onnx_light.cases.case import Value
from onnx_light.cases.corpus.generator import serialize_value
from onnx_light.cases.protos import parse_value, required_inputs, to_value
from onnx_light.cases.seeded.dimensions import dimensions, symbols_in
from onnx_light.cases.seeded.settings import LARGEST_SETTING, only_configures
from onnx_light.cases.seeded.uses import Uses

__all__ = ["Hints", "read_hints", "record_hints"]

_KEY = "onnx_light.inputs"
_VERSION = 1
_LARGEST_KEPT = 256


class Hints(msgspec.Struct):
    version: int = _VERSION
    # Serialised as in a data set's files.
    values: dict[str, bytes] = {}
    ranges: dict[str, tuple[int, int]] = {}
    dims: dict[str, Annotated[int, msgspec.Meta(ge=0)]] = {}

    def value(self, slot: onnx.ValueInfoProto) -> Value:
        """Raises LookupError if none was kept, or if it cannot be read."""
        try:
            return to_value(parse_value(self.values[slot.name], slot.type))
        except (DecodeError, ValueError, TypeError) as error:
            raise LookupError(slot.name) from error


def _elements(value: Value) -> int:
    if isinstance(value, list):
        return sum(map(_elements, value))
    return len(value) if isinstance(value, dict) else int(np.size(value))


def record_hints(model: onnx.ModelProto, inputs: Mapping[str, Value], *, private: bool) -> None:
    hints, uses = Hints(), Uses(model, {})
    for slot in required_inputs(model.graph):
        value = inputs.get(slot.name)
        if slot.name not in inputs or (isinstance(value, dict) and not value):
            continue
        if isinstance(value, np.ndarray) and value.ndim == len(dims := dimensions(slot)):
            for dimension, size in zip(dims, value.shape, strict=True):
                if symbols_in(dimension) == [dimension]:
                    hints.dims.setdefault(str(dimension), size)
        if private:
            if _elements(value) <= LARGEST_SETTING and only_configures(uses.of(slot.name)):
                hints.values[slot.name] = serialize_value(value, slot)
        elif _elements(value) <= _LARGEST_KEPT:
            hints.values[slot.name] = serialize_value(value, slot)
        elif isinstance(value, np.ndarray) and value.dtype.kind in "iu":
            hints.ranges[slot.name] = int(value.min()), int(value.max())
    properties = {entry.key: entry.value for entry in model.metadata_props}
    onnx.helper.set_model_props(model, {**properties, _KEY: msgspec.json.encode(hints).decode()})


def read_hints(model: onnx.ModelProto) -> Hints:
    """The model's hints; none if they are absent, damaged or of another version."""
    text = next((entry.value for entry in model.metadata_props if entry.key == _KEY), "{}")
    try:
        hints = msgspec.json.decode(text, type=Hints)
    except msgspec.DecodeError:
        return Hints()
    return hints if hints.version == _VERSION else Hints()
