"""Cutting a model into pieces that run on their own."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TypeProto, helper, numpy_helper

from onnx_light.cases.builtin.models import type_of
from onnx_light.cases.case import Value
from onnx_light.cases.ordering import in_running_order, values_read
from onnx_light.verification.sides import Feeds

__all__ = ["Piece", "Wiring"]

# Over constants alone, these only spell a weight, and belong to the node that uses it.
_SPELLING = frozenset(
    {"Cast", "Constant", "DequantizeLinear", "Identity", "QuantizeLinear", "Transpose"}
)
# Shapes and axes are given as constants, which they are to a runtime that knows the feeds' shapes.
_LONGEST_SHAPE = 16
_OLDEST_IR_WITH_BARE_WEIGHTS = 4


@dataclass(frozen=True)
class Piece:
    model: ModelProto
    feeds: Feeds
    # The whole model's nodes that it holds, in order, less those that spell weights.
    nodes: list[NodeProto]


class Wiring:
    """Which node of a model makes each value, and which values each reads."""

    def __init__(self, model: ModelProto, fed: Collection[str]) -> None:
        self.model = model
        graph = model.graph
        self._weights = {each.name: each for each in graph.initializer if each.name not in fed}
        self._sparse = {each.values.name: each for each in graph.sparse_initializer}
        self._declared = {each.name: each.type for each in (*graph.value_info, *graph.input)}
        self.nodes = in_running_order(graph.node)
        self.reads = [list(filter(None, values_read(node))) for node in self.nodes]
        self.producer = {
            name: index for index, node in enumerate(self.nodes) for name in node.output if name
        }
        constants = {*self._weights, *self._sparse}
        self._spelling = set()
        for index, node in enumerate(self.nodes):
            if node.op_type in _SPELLING and constants.issuperset(self.reads[index]):
                constants.update(node.output)
                self._spelling.add(index)
        # The values that nodes compute at run time, in order.
        self.computed = [name for name in self.producer if name not in constants]

    def cone(self, outputs: Iterable[str], given: Collection[str]) -> list[int]:
        """The nodes that lead to `outputs` from the `given` values, in order."""
        found = {self.producer[name] for name in outputs if name in self.producer}
        pending = list(found)
        while pending:
            for name in self.reads[pending.pop()]:
                index = self.producer.get(name)
                if index is not None and index not in found and name not in given:
                    found.add(index)
                    pending.append(index)
        return sorted(found)

    def working(self, indices: Iterable[int]) -> list[NodeProto]:
        return [self.nodes[index] for index in indices if index not in self._spelling]

    def weight_elements(self, indices: Iterable[int]) -> int:
        names = {name for index in indices for name in self.reads[index]}
        return sum(int(np.prod(self._weights[name].dims)) for name in names & self._weights.keys())

    def piece(self, outputs: Sequence[str], given: Mapping[str, Value]) -> Piece:
        """A model that computes `outputs`, every node reading a `given` value where there is one.

        So an output that is also given is computed afresh, and nothing depends on the result.
        """
        indices = self.cone(outputs, given)
        read = dict.fromkeys(name for index in indices for name in self.reads[index])
        graph, feeds = GraphProto(name=self.model.graph.name or "piece"), {}
        for name in read:
            if name in given and _is_shape(given[name]):
                graph.initializer.append(numpy_helper.from_array(given[name], name))
            elif name in given:
                feeds[name] = given[name]
                graph.input.append(helper.make_value_info(name, self._type(name, given[name])))
            elif name in self._weights:
                graph.initializer.append(self._weights[name])
            elif name in self._sparse:
                graph.sparse_initializer.append(self._sparse[name])

        def made(name: str) -> str:
            return f"{name} (computed)" if name in given and name in read else name

        for index in indices:
            graph.node.append(self.nodes[index])
            graph.node[-1].output[:] = map(made, self.nodes[index].output)
        graph.output.extend(helper.make_empty_tensor_value_info(made(name)) for name in outputs)
        model = ModelProto(
            ir_version=max(self.model.ir_version, _OLDEST_IR_WITH_BARE_WEIGHTS),
            opset_import=self.model.opset_import,
            functions=self.model.functions,
            graph=graph,
        )
        return Piece(model, feeds, self.working(indices))

    def _type(self, name: str, value: Value) -> TypeProto:
        """A tensor's own, since a declared shape may be false."""
        declared = self._declared.get(name, TypeProto())
        if declared.WhichOneof("value") not in (None, "tensor_type"):
            return declared
        if value is None:
            raise ValueError(f"The model does not declare what the optional {name!r} holds.")
        return type_of(value)


def _is_shape(value: Value) -> bool:
    return (
        isinstance(value, np.ndarray)
        and value.dtype == np.int64
        and value.ndim <= 1
        and value.size <= _LONGEST_SHAPE
    )
