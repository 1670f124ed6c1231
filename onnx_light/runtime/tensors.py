"""ONNX's tensors, types and attributes in the forms that the native module takes."""

import math
import os
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import AttributeProto, TensorProto, TypeProto, helper

from onnx_light.cases.weights import element_bits, external_span, is_in_place, tensor_array
from onnx_light.runtime.native import native

__all__ = ["DeclaredType", "add_constant", "declared_type", "dense_array", "native_attribute"]

_CONTAINERS = {"optional_type": "o", "sequence_type": "s", "map_type": "m"}
_KIND = native.AttributeKind
_SCALAR_FIELDS = {
    AttributeProto.INT: (_KIND.INT, "i"),
    AttributeProto.FLOAT: (_KIND.FLOAT, "f"),
    AttributeProto.STRING: (_KIND.STRING, "s"),
}
_LIST_KINDS = {
    AttributeProto.INTS: _KIND.INTS,
    AttributeProto.FLOATS: _KIND.FLOATS,
    AttributeProto.STRINGS: _KIND.STRINGS,
}


class DeclaredType(NamedTuple):
    # From the outside in: "o" optional, "s" sequence, "m" map, "?" not declared.
    containers: str
    key_type: int
    element_type: int
    # Of the innermost tensors; negative for a size that is open.
    shape: list[int] | None


def declared_type(declared: TypeProto | None) -> DeclaredType:
    containers, key_type = "", 0
    while declared is not None and (kind := declared.WhichOneof("value")) in _CONTAINERS:
        containers += _CONTAINERS[kind]
        inner: Any = getattr(declared, kind)
        key_type = inner.key_type if kind == "map_type" else key_type
        declared = inner.value_type if kind == "map_type" else inner.elem_type
    if declared is None or not declared.HasField("tensor_type"):
        return DeclaredType(containers + "?", key_type, 0, None)
    tensor = declared.tensor_type
    shape = [dim.dim_value if dim.HasField("dim_value") else -1 for dim in tensor.shape.dim]
    return DeclaredType(
        containers, key_type, tensor.elem_type, shape if tensor.HasField("shape") else None
    )


def add_constant(builder: Any, name: str, tensor: TensorProto | onnx.SparseTensorProto) -> int:
    """Its id. Data in a file of its own is mapped, and so is read only as far as it is used."""
    if (
        isinstance(tensor, TensorProto)
        and tensor.data_location == TensorProto.EXTERNAL
        and element_bits(tensor.data_type) >= 8
    ):
        span, stored = external_span(tensor), native.StaticType(tensor.data_type, tensor.dims)
        maps = not is_in_place(tensor)
        return builder.add_stored_constant(name, stored, os.fsencode(span.path), span.offset, maps)
    return builder.add_constant(name, dense_array(tensor))


def native_attribute(attribute: AttributeProto) -> Any:
    """None for a graph, and for the kinds that no kernel takes."""
    name, kind = attribute.name, attribute.type
    if kind in _SCALAR_FIELDS:
        native_kind, field = _SCALAR_FIELDS[kind]
        return native.Attribute(name, native_kind, getattr(attribute, field))
    if kind in _LIST_KINDS:
        return native.Attribute(name, _LIST_KINDS[kind], attribute.SerializeToString())
    if kind in (AttributeProto.TENSOR, AttributeProto.SPARSE_TENSOR):
        return native.Attribute(
            name, _KIND.TENSOR, dense_array(helper.get_attribute_value(attribute))
        )
    if kind == AttributeProto.TYPE_PROTO:
        return native.Attribute(name, _KIND.INT, declared_type(attribute.tp).element_type)
    return None


def dense_array(tensor: TensorProto | onnx.SparseTensorProto) -> np.ndarray:
    if isinstance(tensor, TensorProto):
        return tensor_array(tensor)
    values, indices = dense_array(tensor.values), dense_array(tensor.indices)
    size = math.prod(tensor.dims)
    dense = np.full(size, "", object) if values.dtype == object else np.zeros(size, values.dtype)
    if indices.ndim == 2:
        indices = np.asarray(np.ravel_multi_index(tuple(indices.T), tuple(tensor.dims)))
    if indices.size and not 0 <= indices.min() <= indices.max() < size:
        raise ValueError(f"The sparse tensor {tensor.values.name!r} has an index out of range.")
    dense[indices] = values
    return dense.reshape(tuple(tensor.dims))


def _register_numpy_types() -> None:
    known = helper.get_all_tensor_dtypes()
    numbers = range(max(known) + 1)
    native.set_numpy_types(
        [np.dtype(helper.tensor_dtype_to_np_dtype(n)) if n in known else None for n in numbers]
    )


_register_numpy_types()
