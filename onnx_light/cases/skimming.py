"""Reading a model's file without its weights, of which Protocol Buffers would keep a copy."""

import mmap
from collections.abc import Iterator
from typing import NamedTuple

from onnx import GraphProto, ModelProto, TensorProto

__all__ = ["Skimmed", "skim"]

_VARINT, _DELIMITED = 0, 2
_FIXED_SIZES = {1: 8, 5: 4}


class Skimmed(NamedTuple):
    model: ModelProto
    # By position among the initialisers, the offset and the length of the `raw_data` left out.
    left_out: dict[int, tuple[int, int]]


class _Field(NamedTuple):
    # None unless the field has a length, as messages and bytes do.
    number: int | None
    start: int
    content: int
    end: int


def skim(data: mmap.mmap | bytes, largest_read: int) -> Skimmed:
    """Raises ValueError, or protobuf's DecodeError, if `data` is no message."""
    model, left_out = ModelProto(), {}
    graphs, rest = _split(data, _Field(None, 0, 0, len(data)), ModelProto.GRAPH_FIELD_NUMBER)
    model.MergeFromString(rest)
    for graph in graphs:
        tensors, rest = _split(data, graph, GraphProto.INITIALIZER_FIELD_NUMBER)
        model.graph.MergeFromString(rest)
        for tensor in tensors:
            raw: list[_Field] = []
            if tensor.end - tensor.content > largest_read:
                raw, rest = _split(data, tensor, TensorProto.RAW_DATA_FIELD_NUMBER, give_up=64)
            if len(raw) == 1 and (length := raw[0].end - raw[0].content) > largest_read:
                left_out[len(model.graph.initializer)] = raw[0].content, length
            else:
                rest = data[tensor.content : tensor.end]
            model.graph.initializer.add().MergeFromString(rest)
    return Skimmed(model, left_out)


def _split(
    data: mmap.mmap | bytes, message: _Field, number: int, give_up: int | None = None
) -> tuple[list[_Field], bytes]:
    """A message's fields of one number, and all its others.

    Neither, after `give_up` fields: a tensor of strings has a field for each element.
    """
    chosen, others, position = [], [], message.content
    for count, field in enumerate(_fields(data, message)):
        if count == give_up:
            return [], b""
        if field.number == number:
            chosen.append(field)
            others.append(data[position : field.start])
            position = field.end
    return chosen, b"".join([*others, data[position : message.end]])


def _fields(data: mmap.mmap | bytes, message: _Field) -> Iterator[_Field]:
    position = message.content
    while position < message.end:
        tag, content = _varint(data, position)
        if (kind := tag & 7) == _DELIMITED:
            length, content = _varint(data, content)
            end = content + length
        elif kind == _VARINT:
            end = _varint(data, content)[1]
        elif kind in _FIXED_SIZES:
            end = content + _FIXED_SIZES[kind]
        else:
            raise ValueError("a field is of a kind that ONNX does not use")
        if end > message.end:
            raise ValueError("a field is cut short")
        yield _Field(tag >> 3 if kind == _DELIMITED else None, position, content, end)
        position = end


def _varint(data: mmap.mmap | bytes, position: int) -> tuple[int, int]:
    """Its value, and where it ends."""
    value = 0
    for index, byte in enumerate(data[position : position + 10]):
        value |= (byte & 127) << 7 * index
        if byte < 128:
            return value, position + index + 1
    raise ValueError("a number is cut short")
