"""Making the inputs: the same on every machine, and valid for the operators that read them."""

import hashlib
import math
from collections.abc import Mapping
from contextlib import suppress

import numpy as np
import onnx
import psutil

from onnx_light.cases.case import Value
from onnx_light.cases.layout import CaseError
from onnx_light.cases.protos import required_inputs
from onnx_light.cases.seeded.dimensions import tensor_type
from onnx_light.cases.seeded.hints import Hints, read_hints
from onnx_light.cases.seeded.ranges import Range, narrowest, valid_range
from onnx_light.cases.seeded.roles import Roles
from onnx_light.cases.seeded.settings import LARGEST_SETTING, valid_setting
from onnx_light.cases.seeded.sizes import Sizes
from onnx_light.cases.seeded.uses import Shape, Uses
from onnx_light.cases.tensors import is_floating

__all__ = ["seeded_inputs"]

_SEQUENCE_LENGTH = 3
_CHUNK = 1 << 18
_WORDS = np.array(["alpha", "beta", "gamma delta", "Epsilon", "zeta", "été"], dtype=object)


def seeded_inputs(
    model: onnx.ModelProto, dims: Mapping[str, int], name: str, seed: int
) -> dict[str, Value]:
    slots, sizes = required_inputs(model.graph), Sizes(model)
    resolved = sizes.resolve(dims)
    shapes, roles = sizes.shapes(resolved), Roles(sizes, resolved)
    _check_memory(slots, shapes)
    uses, hints = Uses(model, shapes), read_hints(model)
    kept = _still_fitting(slots, shapes, hints, dims)
    if len(kept) < len(slots) and not resolved.items() <= hints.dims.items():
        # Saved indices and shapes hold only for the sizes that they were saved with.
        kept, hints = {}, Hints()

    def make(slot: onnx.ValueInfoProto) -> Value:
        entropy = hashlib.sha256(ascii((name, slot.name, seed)).encode()).digest()
        random = np.random.default_rng(int.from_bytes(entropy))
        return _Maker(slot, shapes[slot.name], uses, hints, roles, random).value(slot.type)

    return {slot.name: kept[slot.name] if slot.name in kept else make(slot) for slot in slots}


def _dtype(slot: onnx.ValueInfoProto) -> np.dtype:
    try:
        return onnx.helper.tensor_dtype_to_np_dtype(tensor_type(slot.type).elem_type)
    except KeyError:
        raise CaseError(
            f"no data can be made for the input {slot.name!r}, whose element type is unknown. "
            "Put a test_data_set_0 folder beside the model."
        ) from None


def _check_memory(slots: list[onnx.ValueInfoProto], shapes: Mapping[str, Shape]) -> None:
    sizes = {slot.name: math.prod(shapes[slot.name]) * _dtype(slot).itemsize for slot in slots}
    # Outputs and intermediate results need room too.
    allowed = psutil.virtual_memory().available // 2
    if sum(sizes.values()) > allowed:
        largest = max(sizes, key=sizes.__getitem__)
        raise CaseError(
            f"its inputs need {sum(sizes.values()) >> 20:,} MiB of memory ({largest!r} has the "
            f"shape {list(shapes[largest])}), and the limit is {allowed >> 20:,} MiB, half of what "
            "is free. Give it smaller dimensions."
        )


def _still_fitting(
    slots: list[onnx.ValueInfoProto],
    shapes: Mapping[str, Shape],
    hints: Hints,
    dims: Mapping[str, int],
) -> dict[str, Value]:
    """The values that a saved model kept, less those for which it or --dim now asks otherwise."""

    def fits(value: Value, slot: onnx.ValueInfoProto) -> bool:
        if not isinstance(value, np.ndarray):
            return not isinstance(value, list) or all(fits(item, slot) for item in value)
        any_shape = not dims and not tensor_type(slot.type).HasField("shape")
        return value.dtype == _dtype(slot) and (any_shape or value.shape == shapes[slot.name])

    kept = {}
    for slot in slots:
        with suppress(LookupError):
            if fits(value := hints.value(slot), slot):
                kept[slot.name] = value
    return kept


class _Maker:
    """Makes the tensors of one input."""

    def __init__(
        self,
        slot: onnx.ValueInfoProto,
        shape: Shape,
        uses: Uses,
        hints: Hints,
        roles: Roles,
        random: np.random.Generator,
    ) -> None:
        self._name, self._dtype, self._shape = slot.name, _dtype(slot), shape
        self._uses = list(uses.of(slot.name))
        self._saved_range = hints.ranges.get(slot.name)
        self._roles, self._random = roles, random

    def value(self, declared: onnx.TypeProto) -> Value:
        match declared.WhichOneof("value"):
            case "sequence_type":
                return [
                    self.value(declared.sequence_type.elem_type) for _ in range(_SEQUENCE_LENGTH)
                ]
            case "optional_type":
                return self.value(declared.optional_type.elem_type)
            case "map_type":
                by_text = declared.map_type.key_type == onnx.TensorProto.STRING
                keys = _WORDS[:_SEQUENCE_LENGTH] if by_text else range(_SEQUENCE_LENGTH)
                return {key: self.value(declared.map_type.value_type) for key in keys}
        return self._tensor()

    def _tensor(self) -> np.ndarray:
        size = math.prod(self._shape)
        if self._dtype.kind == "O":
            return self._random.choice(_WORDS, size).reshape(self._shape)
        if size <= LARGEST_SETTING and (setting := valid_setting(self._uses, self._shape)):
            return np.array(setting).astype(self._dtype).reshape(self._shape)
        if (conventional := self._conventional()) is not None:
            return conventional
        low, high = self._range()
        tensor = np.empty(size, self._dtype)
        for start in range(0, size, _CHUNK):
            tensor[start : start + _CHUNK] = self._draw(low, high, min(_CHUNK, size - start))
        return tensor.reshape(self._shape)

    def _conventional(self) -> np.ndarray | None:
        """What the input's role asks for, unless its operators cannot take that."""
        value = self._roles.value(self._name, self._dtype, self._uses)
        if value is None or self._saved_range:
            return None
        low, high = valid_range(self._uses) or (-math.inf, math.inf)
        # The ranges of floats are only comfortable ones; those of integers are hard limits.
        fits = is_floating(self._dtype) or np.all((low <= value) & (value <= high))
        return value if fits else None

    def _range(self) -> Range:
        needed = valid_range(self._uses)
        if "mask" in self._name.lower() and (not needed or needed[0] <= 1 <= needed[1]):
            # Nothing is masked out: a row that is masked entirely has no softmax.
            return 1, 1
        if known := [limits for limits in (self._saved_range, needed) if limits]:
            return narrowest(known)
        if is_floating(self._dtype):
            return (0.5, 2) if self._dtype.name.endswith("e8m0fnu") else (-1, 1)
        # An integer whose use is out of sight may still become an index.
        return (0, 127) if self._dtype in (np.int8, np.uint8) else (0, 1)

    def _draw(self, low: float, high: float, count: int) -> np.ndarray:
        if is_floating(self._dtype):
            return self._random.random(count, np.float32) * (high - low) + low
        low, high = math.ceil(low), math.floor(high)
        if self._dtype.kind in "iu":
            limits = np.iinfo(self._dtype)
            low, high = (min(max(end, limits.min), limits.max) for end in (low, high))
        wide = np.uint64 if self._dtype == np.uint64 else np.int64
        return self._random.integers(low, max(low, high), count, wide, endpoint=True)
