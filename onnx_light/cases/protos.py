"""Reading models and values from files, external data included."""

from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from onnx import numpy_helper

from onnx_light.cases.case import Value
from onnx_light.cases.layout import CaseError, read_bytes

__all__ = [
    "all_nodes",
    "external_files",
    "parse_model",
    "parse_value",
    "read_model",
    "read_value",
    "required_inputs",
    "to_value",
]

_LARGEST_MODEL = 2**31 - 2**20
_CONTAINERS: dict[str, Any] = {
    "sequence_type": onnx.SequenceProto,
    "optional_type": onnx.OptionalProto,
    "map_type": onnx.MapProto,
}


def parse_model(path: Path) -> onnx.ModelProto:
    """The model as its file has it: external data stays where it is."""
    data = read_bytes(path)
    try:
        model = onnx.ModelProto.FromString(data)
    except DecodeError:
        model = onnx.ModelProto()
    if model.graph.output and (model.opset_import or model.ir_version < 3):
        return model
    if data.startswith(b"version https://git-lfs"):
        raise CaseError(f"{path} is a Git LFS pointer, not a model. Run `git lfs pull`.")
    raise CaseError(f"{path} is not a whole ONNX model. Export or copy it again.")


def read_model(path: Path) -> onnx.ModelProto:
    """The model with its external data brought inside."""
    model = parse_model(path)
    _inline(_model_tensors(model), path)
    return model


def required_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """The graph's inputs, less those that an initialiser gives a value."""
    given = {tensor.name for tensor in graph.initializer}
    given.update(sparse.values.name for sparse in graph.sparse_initializer)
    return [value for value in graph.input if value.name not in given]


def _subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    for attribute in node.attribute:
        if attribute.HasField("g"):
            yield attribute.g
        yield from attribute.graphs


def all_nodes(nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """The nodes, and those in their branches and loop bodies."""
    for node in nodes:
        yield node
        for graph in _subgraphs(node):
            yield from all_nodes(graph.node)


def _model_tensors(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    nodes = [node for body in (model.graph, *model.functions) for node in all_nodes(body.node)]
    sparse: list[onnx.SparseTensorProto] = []
    for graph in (model.graph, *(graph for node in nodes for graph in _subgraphs(node))):
        yield from graph.initializer
        sparse += graph.sparse_initializer
    for attribute in (attribute for node in nodes for attribute in node.attribute):
        yield from (attribute.t, *attribute.tensors)
        sparse += (attribute.sparse_tensor, *attribute.sparse_tensors)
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


def _external(tensors: Iterable[onnx.TensorProto]) -> Iterator[tuple[Any, dict[str, str]]]:
    for tensor in tensors:
        if tensor.data_location == onnx.TensorProto.EXTERNAL:
            yield tensor, {entry.key: entry.value for entry in tensor.external_data}


def _locate(location: str, owner: Path) -> Path:
    """The file that `owner` names, provided that it lies in the owner's folder."""
    relative = PurePosixPath(location.replace("\\", "/"))
    path = owner.parent / relative
    # Download caches link a model and its data alike into one folder of blobs.
    folders = owner.parent.resolve(), owner.resolve().parent
    if (
        relative.is_absolute()
        or ".." in relative.parts
        or "\0" in location
        or (path.exists() and not any(path.resolve().is_relative_to(f) for f in folders))
    ):
        raise CaseError(
            f"{owner} keeps external data at {location!r}, which is outside its folder. "
            "Save it with the data beside it."
        )
    if not path.is_file():
        raise CaseError(f"{path}, the external data of {owner.name}, is missing. Copy it too.")
    return path


def external_files(model: onnx.ModelProto, path: Path) -> set[Path]:
    """The model's external data files that may be read; `read_model` reports the others."""
    files = set()
    for location in {entry.get("location", "") for _, entry in _external(_model_tensors(model))}:
        try:
            files.add(_locate(location, path))
        except (CaseError, OSError):
            continue
    return files


def _inline(tensors: Iterable[onnx.TensorProto], owner: Path) -> None:
    spans = [(tensor, *_span(entry, owner)) for tensor, entry in _external(tensors)]
    if sum(length for *_, length in spans) > _LARGEST_MODEL:
        raise CaseError(f"{owner} has more than 2 GiB of external data, the limit for one case.")
    for tensor, path, offset, length in spans:
        try:
            with path.open("rb") as file:
                file.seek(offset)
                tensor.raw_data = file.read(length)
        except OSError as error:
            raise CaseError(f"Cannot read {path}: {error.strerror}.") from None
        tensor.ClearField("data_location")
        tensor.ClearField("external_data")


def _span(entry: dict[str, str], owner: Path) -> tuple[Path, int, int]:
    path = _locate(entry.get("location", ""), owner)
    size = path.stat().st_size
    try:
        offset = int(entry.get("offset") or 0)
        length = int(entry.get("length") or size - offset)
    except ValueError:
        raise CaseError(f"{owner} gives an offset or a length that is not a number.") from None
    if not 0 <= offset <= offset + length <= size:
        raise CaseError(
            f"{path} has {size} bytes, but {owner.name} wants {length} from offset {offset}. "
            "Copy it again, whole."
        )
    return path, offset, length


def parse_value(data: bytes, declared: onnx.TypeProto) -> Any:
    """A value file does not say what it holds; the type that the graph declares does."""
    return _CONTAINERS.get(declared.WhichOneof("value") or "", onnx.TensorProto).FromString(data)


def to_value(proto: Any) -> Value:
    if isinstance(proto, onnx.SequenceProto):
        return numpy_helper.to_list(proto) if proto.elem_type else []
    if isinstance(proto, onnx.OptionalProto):
        return numpy_helper.to_optional(proto)
    if isinstance(proto, onnx.MapProto):
        return {
            key.decode() if isinstance(key, bytes) else key: item
            for key, item in numpy_helper.to_dict(proto).items()
        }
    if any(size < 0 for size in proto.dims):
        raise ValueError("a dimension is negative")
    return numpy_helper.to_array(proto)


def read_value(path: Path, declared: onnx.TypeProto) -> tuple[str, Value]:
    """The name in a value file, which may be empty, and its value."""
    try:
        proto = parse_value(read_bytes(path), declared)
        _inline(_value_tensors(proto), path)
        return proto.name, to_value(proto)
    except (DecodeError, ValueError, TypeError, LookupError, OverflowError) as error:
        kind = (declared.WhichOneof("value") or "tensor").removesuffix("_type")
        raise CaseError(f"{path} is not a valid {kind} ({error}). Write it again.") from None
