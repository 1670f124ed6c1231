"""Handing an ONNX model to the native builder, with functions replaced by their bodies."""

from collections import ChainMap
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, TensorProto, TypeProto, helper

from onnx_light.errors import UnsupportedError
from onnx_light.runtime.functions import instantiate, opsets_of, standard_function
from onnx_light.runtime.inference import with_inferred_types
from onnx_light.runtime.legacy import legacy_function
from onnx_light.runtime.native import native
from onnx_light.runtime.registry import INTERNAL_DOMAIN, find_registration
from onnx_light.runtime.tensors import dense_array, describe_type, register_numpy_types
from onnx_light.runtime.validation import check_against_schema

__all__ = ["lower"]

_OMITTED = -1
# Past these a model's functions are taken to call each other without end.
_DEEPEST_CALL = 48
_MOST_CALLS = 100_000
# Numbered as Attribute::Kind in native/core/node.h.
_INT, _FLOAT, _STRING, _TENSOR, _GRAPH, _INTS, _FLOATS, _STRINGS = range(8)
_SCALAR_KINDS = {
    AttributeProto.INT: _INT,
    AttributeProto.FLOAT: _FLOAT,
    AttributeProto.STRING: _STRING,
}
_LIST_KINDS = {
    AttributeProto.INTS: _INTS,
    AttributeProto.FLOATS: _FLOATS,
    AttributeProto.STRINGS: _STRINGS,
}

register_numpy_types()


class _Value(NamedTuple):
    id: int
    type: TypeProto


@dataclass(frozen=True)
class _Scope:
    opsets: Mapping[str, int]
    values: ChainMap[str, _Value] = field(default_factory=ChainMap)
    # The operators whose bodies this is inside, outermost first.
    callers: tuple[str, ...] = ()


def lower(model: ModelProto, overridden: Collection[str]) -> tuple[Any, list[tuple]]:
    """The native builder, and the declarations of the inputs that a run must feed.

    An input that has an initialiser is a constant, unless it is among `overridden`.
    """
    lowering = _Lowering(model)
    graph, scope = model.graph, _Scope(opsets_of(model.opset_import))
    typed = with_inferred_types(graph, scope.opsets, model.functions, overridden)
    lowering.add_constants(graph, scope, overridden)
    inputs = [each for each in graph.input if each.name not in scope.values]
    lowering.add_graph(typed, {each.name: each.type for each in inputs}, scope)
    return lowering.builder, [(each.name, *describe_type(each.type)) for each in inputs]


class _Lowering:
    def __init__(self, model: ModelProto) -> None:
        self.builder = native.ModelBuilder()
        self._functions = {(f.domain, f.name, f.overload): f for f in model.functions}
        self._calls = 0

    def add_constants(self, graph: GraphProto, scope: _Scope, skip: Collection[str] = ()) -> None:
        for tensor in (*graph.initializer, *graph.sparse_initializer):
            header = tensor if isinstance(tensor, TensorProto) else tensor.values
            if header.name not in skip:
                value_id = self.builder.add_constant(header.name, dense_array(tensor))
                declared = helper.make_tensor_type_proto(header.data_type, tensor.dims)
                scope.values[header.name] = _Value(value_id, declared)

    def add_graph(self, graph: GraphProto, inputs: Mapping[str, TypeProto], scope: _Scope) -> int:
        input_ids = [self._define(name, declared, scope) for name, declared in inputs.items()]
        nodes: list[tuple] = []
        outputs = self._add_nodes(graph, scope, nodes)
        return self.builder.add_graph(input_ids, [value.id for value in outputs], nodes)

    def _add_nodes(self, graph: GraphProto, scope: _Scope, nodes: list[tuple]) -> list[_Value]:
        types = {each.name: each.type for each in (*graph.output, *graph.value_info)}
        for node in graph.node:
            self._add_node(node, types, scope, nodes)
        return [_find(output.name, scope, "The graph's output") for output in graph.output]

    def _add_node(
        self, node: NodeProto, types: Mapping[str, TypeProto], scope: _Scope, nodes: list[tuple]
    ) -> None:
        domain = "" if node.domain == "ai.onnx" else node.domain
        opset = scope.opsets.get(domain)
        label = _label(node, domain, opset, scope.callers)
        none = _Value(_OMITTED, TypeProto())
        inputs = [_find(name, scope, f"{label}: input") if name else none for name in node.input]
        input_types = [value.type for value in inputs]
        output_types = [types.get(name, none.type) for name in node.output]

        if function := self._functions.get((node.domain, node.op_type, node.overload)):
            return self._call(function, node, inputs, scope, nodes)
        if opset is None:
            raise ValueError(f"{label}: the model imports no opset of its domain.")
        if not scope.callers:
            check_against_schema(node, domain, opset, label)
        if lacking := _lacking(node, domain, opset, input_types, output_types):
            if node.op_type not in scope.callers and (
                function := legacy_function(node, domain, opset, input_types)
                or standard_function(node, domain, opset, input_types)
            ):
                return self._call(function, node, inputs, scope, nodes)
            raise UnsupportedError(f"{label}: no kernel{lacking.rstrip()}")

        attributes = [self._attribute(each, scope, label) for each in node.attribute]
        outputs = [
            self._define(name, declared, scope) if name else _OMITTED
            for name, declared in zip(node.output, output_types, strict=True)
        ]
        input_ids = [value.id for value in inputs]
        nodes.append((domain, node.op_type, opset, label, input_ids, outputs, attributes))

    def _call(
        self,
        function: Any,
        call: NodeProto,
        inputs: list[_Value],
        scope: _Scope,
        nodes: list[tuple],
    ) -> None:
        self._calls += 1
        if len(scope.callers) >= _DEEPEST_CALL or self._calls > _MOST_CALLS:
            raise ValueError(
                f"{call.op_type}: functions nest over {_DEEPEST_CALL} deep, or are called over "
                f"{_MOST_CALLS:,} times. Check that none calls itself."
            )
        opsets = {**scope.opsets, **opsets_of(function.opset_import)}
        body = instantiate(function, call, [value.type for value in inputs])
        body = with_inferred_types(body, opsets, self._functions.values())
        inner = _Scope(opsets, callers=(*scope.callers, call.op_type))
        for formal, value in zip(function.input, inputs, strict=False):
            if value.id != _OMITTED:
                inner.values[formal] = value
        results = self._add_nodes(body, inner, nodes)
        scope.values.update(zip(filter(None, call.output), results, strict=True))

    def _define(self, name: str, declared: TypeProto, scope: _Scope) -> int:
        if name in scope.values.maps[0]:
            raise ValueError(f"The graph defines {name!r} twice. Give each value its own name.")
        containers, _, element_type, shape = describe_type(declared)
        value_id = self.builder.add_value(name, element_type, None if containers else shape)
        scope.values[name] = _Value(value_id, declared)
        return value_id

    def _attribute(self, attribute: AttributeProto, scope: _Scope, label: str) -> tuple:
        name, kind, content = attribute.name, attribute.type, helper.get_attribute_value(attribute)
        if kind in _SCALAR_KINDS:
            return name, _SCALAR_KINDS[kind], [content]
        if kind in _LIST_KINDS:
            return name, _LIST_KINDS[kind], content
        if kind in (AttributeProto.TENSOR, AttributeProto.SPARSE_TENSOR):
            return name, _TENSOR, dense_array(content)
        if kind == AttributeProto.TYPE_PROTO:
            return name, _INT, [describe_type(content)[2]]
        if kind != AttributeProto.GRAPH:
            raise UnsupportedError(f"{label}: no kernel takes an attribute like {name!r}")
        inner = replace(scope, values=scope.values.new_child())
        self.add_constants(content, inner)
        constants = inner.values.maps[0]
        inputs = {each.name: each.type for each in content.input if each.name not in constants}
        return name, _GRAPH, [self.add_graph(content, inputs, inner)]


def _find(name: str, scope: _Scope, role: str) -> _Value:
    if name not in scope.values:
        raise ValueError(f"{role} {name!r} is not an input, an initialiser or an earlier output.")
    return scope.values[name]


def _label(node: NodeProto, domain: str, opset: int | None, callers: tuple[str, ...]) -> str:
    operator = f"{domain}.{node.op_type}" if domain else node.op_type
    name = f" {node.name!r}" if node.name else ""
    inside = f" in {callers[0]}" if callers else ""
    return f"{operator}{name} (opset {opset}){inside}"


def _lacking(
    node: NodeProto, domain: str, opset: int, inputs: list[TypeProto], outputs: list[TypeProto]
) -> str | None:
    """None if a kernel takes the node; otherwise the end of a sentence that says none does."""
    kernel = None if domain == INTERNAL_DOMAIN else find_registration(domain, node.op_type, opset)
    key = kernel.key_input if kernel else 0
    keys = outputs[:1] if key < 0 else inputs[key : key + 1]
    number = describe_type(keys[0])[2] if keys else 0
    element_type = TensorProto.DataType.Name(number) if number else None
    if kernel and element_type in (None, *kernel.element_types):
        return None
    return f" for type {element_type}" if element_type else " "
