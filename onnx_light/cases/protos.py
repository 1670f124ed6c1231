"""Reading models and values from files, external data included, and looking into their nodes."""

import mmap
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from onnx import numpy_helper
from onnx.external_data_helper import uses_external_data

from onnx_light.cases.case import Value
from onnx_light.cases.layout import CaseError, opened, read_bytes
from onnx_light.cases.skimming import Skimmed, skim
from onnx_light.cases.weights import (
    anchor,
    bring_inside,
    is_in_place,
    leave_in_place,
    locate,
    stored_bytes,
)

__all__ = [
    "all_nodes",
    "attribute",
    "external_files",
    "external_locations",
    "kernel_name",
    "node_name",
    "parse_model",
    "parse_value",
    "read_model",
    "read_value",
    "required_inputs",
    "subgraphs",
    "to_value",
]

# Shape inference reads shapes and axes, which are never larger than this, from the model itself.
_LARGEST_BROUGHT_INSIDE = 4096
_SMALLEST_SKIMMED = 1 << 20
_CONTAINERS: dict[str, Any] = {
    "sequence_type": onnx.SequenceProto,
    "optional_type": onnx.OptionalProto,
    "map_type": onnx.MapProto,
}


def parse_model(path: Path, *, whole: bool = False) -> onnx.ModelProto:
    """The model as its file has it. Unless it is `whole`, large weights may lack their data."""
    return _skim(path, whole).model


def _skim(path: Path, whole: bool) -> Skimmed:
    with opened(path) as file:
        try:
            if whole or os.fstat(file.fileno()).st_size < _SMALLEST_SKIMMED:
                found = Skimmed(onnx.ModelProto.FromString(file.read()), {})
            else:
                with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                    found = skim(data, _LARGEST_BROUGHT_INSIDE)
        except (DecodeError, ValueError):
            found = Skimmed(onnx.ModelProto(), {})
        model = found.model
        if model.graph.output and (model.opset_import or model.ir_version < 3):
            return found
        file.seek(0)
        if file.readline(100).startswith(b"version https://git-lfs"):
            raise CaseError(f"{path} is a Git LFS pointer, not a model. Run `git lfs pull`.")
    raise CaseError(f"{path} is not a whole ONNX model. Export or copy it again.")


def read_model(path: Path) -> onnx.ModelProto:
    """The model, which no longer depends on the working folder or on links.

    The main graph's large initialisers stay on disk, wherever they are kept, and look external:
    `weights.tensor_array` reads them. All other external data is brought inside.
    """
    model, left_out = _skim(path, whole=False)
    weights, others = model.graph.initializer, list(_inner_tensors(model))
    anchor([*weights, *others], path)
    external = filter(uses_external_data, weights)
    wanted = [tensor for tensor in external if stored_bytes(tensor) <= _LARGEST_BROUGHT_INSIDE]
    for index, (offset, length) in left_out.items():
        if not uses_external_data(weights[index]):
            leave_in_place(weights[index], path, offset, length)
    # A plan reads the weights again when one is fed, and by then the file may be gone.
    if len(required_inputs(model.graph)) < len(model.graph.input):
        wanted += (each for each in weights if uses_external_data(each) and is_in_place(each))
    bring_inside(wanted + others, path)
    return model


def required_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """The graph's inputs, less those that an initialiser gives a value."""
    given = {tensor.name for tensor in graph.initializer}
    given.update(sparse.values.name for sparse in graph.sparse_initializer)
    return [value for value in graph.input if value.name not in given]


def node_name(node: onnx.NodeProto) -> str:
    """A node without a name goes by its first output."""
    return node.name or next(filter(None, node.output), node.op_type)


def kernel_name(domain: str, op_type: str) -> str:
    """How `--kernel`, tuning keys and the tuning cache spell an operator."""
    return f"{domain}.{op_type}" if domain and not domain.startswith("ai.onnx") else op_type


def attribute(node: onnx.NodeProto, name: str, default: Any = None) -> Any:
    found = (each for each in node.attribute if each.name == name and not each.ref_attr_name)
    return next(map(onnx.helper.get_attribute_value, found), default)


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for each in node.attribute:
        if each.HasField("g"):
            yield each.g
        yield from each.graphs


def all_nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """The nodes, and those in their branches and loop bodies."""
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from all_nodes(graph.node)


def _inner_tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    """Every tensor but the main graph's dense initialisers."""
    nodes = [node for body in (model.graph, *model.functions) for node in all_nodes(body.node)]
    sparse: list[onnx.SparseTensorProto] = list(model.graph.sparse_initializer)
    for graph in (graph for node in nodes for graph in subgraphs(node)):
        yield from graph.initializer
        sparse += graph.sparse_initializer
    for each in (each for node in nodes for each in node.attribute):
        yield from (each.t, *each.tensors)
        sparse += (each.sparse_tensor, *each.sparse_tensors)
    for tensor in sparse:
        yield from (tensor.values, tensor.indices)


def _value_tensors(proto: Any) -> Iterator[onnx.TensorProto]:
    if isinstance(proto, onnx.TensorProto):
        yield proto
        return
    for field, content in proto.ListFields():
        if field.message_type is not None:
            for item in [content] if hasattr(content, "ListFields") else content:
                yield from _value_tensors(item)


def external_locations(model: onnx.ModelProto) -> set[str]:
    """The files that a parsed model names, as it spells them."""
    tensors = filter(uses_external_data, [*model.graph.initializer, *_inner_tensors(model)])
    return {e.value for tensor in tensors for e in tensor.external_data if e.key == "location"}


def external_files(model: onnx.ModelProto, path: Path) -> set[Path]:
    """A parsed model's external data files that may be read; `read_model` reports the others."""
    files = set()
    for location in external_locations(model):
        try:
            files.add(locate(location, path))
        except (CaseError, OSError):
            continue
    return files


def parse_value(data: bytes, declared: onnx.TypeProto) -> Any:
    """A value file does not say what it holds; the type that the graph declares does."""
    return _CONTAINERS.get(declared.WhichOneof("value") or "", onnx.TensorProto).FromString(data)


def to_value(proto: Any) -> Value:
    if isinstance(proto, onnx.SequenceProto):
        return _with_text_keys(numpy_helper.to_list(proto)) if proto.elem_type else []
    if isinstance(proto, onnx.OptionalProto):
        return _with_text_keys(numpy_helper.to_optional(proto))
    if isinstance(proto, onnx.MapProto):
        return _with_text_keys(numpy_helper.to_dict(proto))
    if any(size < 0 for size in proto.dims):
        raise ValueError("a dimension is negative")
    return numpy_helper.to_array(proto)


def _with_text_keys(value: Value) -> Value:
    if isinstance(value, dict):
        keys = (key.decode() if isinstance(key, bytes) else key for key in value)
        return dict(zip(keys, map(_with_text_keys, value.values()), strict=True))
    return [_with_text_keys(item) for item in value] if isinstance(value, list) else value


def read_value(path: Path, declared: onnx.TypeProto) -> tuple[str, Value]:
    """The name in a value file, which may be empty, and its value."""
    try:
        proto = parse_value(read_bytes(path), declared)
        anchor(_value_tensors(proto), path)
        bring_inside(_value_tensors(proto), path)
        return proto.name, to_value(proto)
    except (DecodeError, ValueError, TypeError, LookupError, OverflowError) as error:
        kind = (declared.WhichOneof("value") or "tensor").removesuffix("_type")
        raise CaseError(f"{path} is not a valid {kind} ({error}). Write it again.") from None
