"""The sizes of a model's inputs, some of which only have a name."""

import math
import re
from collections.abc import Mapping

import onnx

from onnx_light.cases.protos import required_inputs

__all__ = ["DEFAULT_SIZE", "input_shape", "symbolic_dimensions", "tensor_type"]

DEFAULT_SIZE = 1
# Exporters write sums and products, such as `past_sequence_length + 1`.
_FORMULA = re.compile(r"\w+(\s*[+*]\s*\w+)*", re.ASCII)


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


def _dimensions(value: onnx.ValueInfoProto) -> list[int | str]:
    """A dimension with neither size nor name is called `input:axis`. No rank counts as rank 1."""
    declared = tensor_type(value.type)
    if not declared.HasField("shape"):
        return [] if value.type.HasField("map_type") else [f"{value.name}:0"]
    return [
        dim.dim_value
        if dim.HasField("dim_value") and dim.dim_value >= 0
        else dim.dim_param.strip(" ?") or f"{value.name}:{axis}"
        for axis, dim in enumerate(declared.shape.dim)
    ]


def _terms(dimension: int | str) -> list[list[int | str]]:
    """A dimension as a sum of products of numbers and names."""
    if isinstance(dimension, int) or not _FORMULA.fullmatch(dimension):
        return [[dimension]]
    return [
        [int(word) if word.isdigit() else word for word in re.findall(r"\w+", term)]
        for term in dimension.split("+")
    ]


def symbolic_dimensions(graph: onnx.GraphProto) -> list[str]:
    """The names that --dim may set, in the order of their first use."""
    factors = (
        factor
        for value in required_inputs(graph)
        for dimension in _dimensions(value)
        for term in _terms(dimension)
        for factor in term
    )
    return list(dict.fromkeys(factor for factor in factors if isinstance(factor, str)))


def input_shape(value: onnx.ValueInfoProto, dims: Mapping[str, int]) -> tuple[int, ...]:
    def size(factor: int | str) -> int:
        return factor if isinstance(factor, int) else dims.get(factor, DEFAULT_SIZE)

    return tuple(
        sum(math.prod(map(size, term)) for term in _terms(dimension))
        for dimension in _dimensions(value)
    )
