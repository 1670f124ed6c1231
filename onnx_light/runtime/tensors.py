"""ONNX's tensors and types in the forms that the native module takes."""

import math
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, TypeProto, helper

from onnx_light.cases.weights import tensor_array
from onnx_light.runtime.native import native

__all__ = ["dense_array", "describe_type", "register_numpy_types"]

_CONTAINERS = {"optional_type": "o", "sequence_type": "s", "map_type": "m"}


def register_numpy_types() -> None:
    known = helper.get_all_tensor_dtypes()
    numbers = range(max(known) + 1)
    native.set_numpy_types(
        [np.dtype(helper.tensor_dtype_to_np_dtype(n)) if n in known else None for n in numbers]
    )


def describe_type(declared: TypeProto | None) -> tuple[str, int, int, list[int] | None]:
    """Its containers from the outside in, a map's key type, the element type and the shape."""
    containers, key_type = "", 0
    while declared is not None and (kind := declared.WhichOneof("value")) in _CONTAINERS:
        containers += _CONTAINERS[kind]
        inner: Any = getattr(declared, kind)
        key_type = inner.key_type if kind == "map_type" else key_type
        declared = inner.value_type if kind == "map_type" else inner.elem_type
    if declared is None or not declared.HasField("tensor_type"):
        return containers + "?", key_type, 0, None
    tensor = declared.tensor_type
    shape = [dim.dim_value if dim.HasField("dim_value") else -1 for dim in tensor.shape.dim]
    return containers, key_type, tensor.elem_type, shape if tensor.HasField("shape") else None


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
