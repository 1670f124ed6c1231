"""A hash of the work that a case asks for."""

import hashlib
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from onnx.external_data_helper import uses_external_data

from onnx_light.cases.case import Case, Value
from onnx_light.cases.tensors import as_text
from onnx_light.cases.weights import external_chunks, without_place

__all__ = ["case_hash"]


def case_hash(case: Case) -> str:
    """Equal hashes mean that equal work was timed, wherever the weights are kept."""
    digest = hashlib.sha256()
    inputs = [data_set.inputs for data_set in case.data_sets]
    for piece in itertools.chain(_model_pieces(case.model), _pieces(inputs)):
        digest.update(piece)
    return digest.hexdigest()[:32]


def _model_pieces(model: onnx.ModelProto) -> Iterator[bytes]:
    """The weights go one by one: serialising a large model whole takes longer than hashing it."""
    yield _serialize_without(model, "graph")[0]
    yield _serialize_without(model.graph, "initializer")[0]
    for tensor in model.graph.initializer:
        if uses_external_data(tensor):
            yield without_place(tensor).SerializeToString(deterministic=True)
            yield from external_chunks(tensor)
        else:
            header, raw_data = _serialize_without(tensor, "raw_data")
            yield from (header, raw_data or b"")


def _serialize_without(message: Any, name: str) -> tuple[bytes, Any]:
    """A message less one field, and that field."""
    fields = {field.name: content for field, content in message.ListFields()}
    left_out = fields.pop(name, None)
    return type(message)(**fields).SerializeToString(deterministic=True), left_out


def _pieces(value: Value) -> Iterator[Any]:
    """Buffers that spell a value without ambiguity, and without copying its tensors."""
    if value is None:
        yield b"an empty optional"
    elif isinstance(value, dict):
        yield b"a map" + ascii(list(value)).encode()
        yield from _pieces(list(value.values()))
    elif isinstance(value, list | tuple):
        yield f"a sequence of {len(value)}".encode()
        for item in value:
            yield from _pieces(item)
    elif (array := np.asarray(value)).dtype.kind in "OSUT":
        texts = [as_text(item) for item in array.ravel().tolist()]
        yield f"a tensorstring{array.shape}{texts!a}".encode()
    else:
        yield f"a tensor{array.dtype.name}{array.shape}".encode()
        yield array.ravel().view(np.uint8)
