"""The dimensions of a model's inputs, some of which only have a name."""

import math
import re
from collections.abc import Mapping

import onnx

from onnx_light.cases.protos import required_inputs

__all__ = ["dimensions", "size_of", "symbolic_dimensions", "symbols_in", "tensor_type"]

# Exporters write sums and products, such as `past_sequence_length + 1`.
_FORMULA = re.compile(r"\w+(\s*[+*]\s*\w+)*", re.ASCII)
_NO_NAME = ("", "-1", "None")


def tensor_type(declared: onnx.TypeProto) -> onnx.TypeProto.Tensor:
    """The type of the tensors in a value, through sequences, optionals and maps."""
    match declared.WhichOneof("value"):
        case "sequence_type":
            return tensor_type(declared.sequence_type.elem_type)
        case "optional_type":
            return tensor_type(declared.optional_type.elem_type)
        case "map_type":
            return tensor_type(declared.map_type.value_type)
    return declared.tensor_type


def dimensions(value: onnx.ValueInfoProto) -> list[int | str]:
    """A dimension with neither size nor name is called `input:axis`. No rank counts as rank 1."""
    declared = tensor_type(value.type)
    if not declared.HasField("shape"):
        return [] if value.type.HasField("map_type") else [f"{value.name}:0"]

    def dimension(axis: int, dim: onnx.TensorShapeProto.Dimension) -> int | str:
        if dim.HasField("dim_value") and dim.dim_value >= 0:
            return dim.dim_value
        name = dim.dim_param.strip(" ?")
        return f"{value.name}:{axis}" if name in _NO_NAME else name

    return [dimension(axis, dim) for axis, dim in enumerate(declared.shape.dim)]


def _terms(dimension: int | str) -> list[list[int | str]]:
    """A dimension as a sum of products of numbers and names."""
    if isinstance(dimension, int) or not _FORMULA.fullmatch(dimension):
        return [[dimension]]
    return [
        [int(word) if word.isdigit() else word for word in re.findall(r"\w+", term)]
        for term in dimension.split("+")
    ]


def symbols_in(dimension: int | str) -> list[str]:
    return [factor for term in _terms(dimension) for factor in term if isinstance(factor, str)]


def symbolic_dimensions(graph: onnx.GraphProto) -> list[str]:
    """The names that --dim may set, in the order of their first use."""
    every = (dimension for value in required_inputs(graph) for dimension in dimensions(value))
    return list(dict.fromkeys(name for dimension in every for name in symbols_in(dimension)))


def size_of(dimension: int | str, sizes: Mapping[str, int]) -> int:
    return sum(
        math.prod(factor if isinstance(factor, int) else sizes[factor] for factor in term)
        for term in _terms(dimension)
    )
