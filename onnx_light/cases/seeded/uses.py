"""Where a graph uses each of its inputs, and what is known of the tensors around that use."""

import functools
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import onnx

from onnx_light.cases.protos import all_nodes, attribute, subgraphs

__all__ = ["Shape", "Use", "Uses"]

Shape = tuple[int, ...]

# These hand the elements of their first input on, so its limits are those of their output.
_CARRIERS = frozenset(
    {"Cast", "CastLike", "Compress", "Expand", "Flatten", "Gather", "GatherElements", "GatherND"}
    | {"Identity", "Reshape", "Slice", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"}
)
_LARGEST_SHAPE_CONSTANT = 64


@dataclass(frozen=True)
class Use:
    """One node reading an input, directly or after it was moved about."""

    node: onnx.NodeProto
    index: int
    uses: "Uses"

    def attribute(self, name: str, default: Any = None) -> Any:
        return attribute(self.node, name, default)

    def shape(self, index: int = 0) -> Shape:
        """The shape of one of the node's inputs. Raises LookupError if it is unknown."""
        return self.uses.shape(self.node.input[index])

    def output_shape(self, index: int = 0) -> Shape:
        return self.uses.shape(self.node.output[index])


class Uses:
    def __init__(self, model: onnx.ModelProto, input_shapes: Mapping[str, Shape]) -> None:
        self._model = model
        self._input_shapes = input_shapes
        self._known = {tensor.name: tuple(tensor.dims) for tensor in model.graph.initializer}
        self._known.update(input_shapes)
        self._readers: dict[str, list[tuple[onnx.NodeProto, int]]] = defaultdict(list)
        for node in all_nodes(model.graph.node):
            for graph in subgraphs(node):
                self._known.update({each.name: tuple(each.dims) for each in graph.initializer})
            for index, name in enumerate(node.input):
                self._readers[name].append((node, index))

    def of(self, name: str) -> Iterator[Use]:
        """The uses of a value, nearest first."""
        reached = [name]
        for value in reached:
            for node, index in self._readers.get(value, ()):
                yield Use(node, index, self)
                if self.carries(node, index):
                    reached += [output for output in node.output if output not in reached]

    @staticmethod
    def carries(node: onnx.NodeProto, index: int) -> bool:
        if node.op_type == "Where":
            return index > 0
        return node.op_type == "Concat" or (index == 0 and node.op_type in _CARRIERS)

    def shape(self, name: str) -> Shape:
        return self._known[name] if name in self._known else self._inferred[name]

    @functools.cached_property
    def _inferred(self) -> dict[str, Shape]:
        try:
            graph = onnx.shape_inference.infer_shapes(self._skeleton(), data_prop=True).graph
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
            graph = self._model.graph
        shapes = {}
        for value in (*graph.value_info, *graph.output):
            declared = value.type.tensor_type
            dims = declared.shape.dim
            if declared.HasField("shape") and all(dim.HasField("dim_value") for dim in dims):
                shapes[value.name] = tuple(dim.dim_value for dim in dims)
        return shapes

    def _skeleton(self) -> onnx.ModelProto:
        """The model with its inputs' sizes fixed, and without the weights that are slow to copy."""
        source, describe = self._model.graph, onnx.helper.make_tensor_value_info
        inputs = {value.name: value for value in source.input}
        for name, shape in self._input_shapes.items():
            if element_type := inputs[name].type.tensor_type.elem_type:
                inputs[name] = describe(name, element_type, shape)
        constants = []
        for tensor in source.initializer:
            if math.prod(tensor.dims) <= _LARGEST_SHAPE_CONSTANT:
                constants.append(tensor)
            else:
                inputs[tensor.name] = describe(tensor.name, tensor.data_type, tensor.dims)
        graph = onnx.helper.make_graph(
            source.node, "skeleton", list(inputs.values()), source.output, constants
        )
        graph.value_info.extend(source.value_info)
        return onnx.helper.make_model(
            graph, opset_imports=self._model.opset_import, functions=self._model.functions
        )
