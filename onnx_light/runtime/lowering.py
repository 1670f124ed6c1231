"""Handing an ONNX model to the native builder, with functions replaced by their bodies.

Of the types that a model declares, only those of its inputs are relied on, since feeds are checked
against them. Exporters leave stale ones behind for other values.
"""

from collections import ChainMap
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    TensorProto,
    TypeProto,
    helper,
)

from onnx_light.cases.ordering import in_running_order
from onnx_light.cases.protos import node_name
from onnx_light.errors import UnsupportedError
from onnx_light.runtime.functions import (
    domain_of,
    instantiate,
    model_opsets,
    opsets_of,
    standard_function,
)
from onnx_light.runtime.inference import infer_types
from onnx_light.runtime.native import native
from onnx_light.runtime.older_operators import older_function
from onnx_light.runtime.registry import INTERNAL_DOMAIN, find_registration
from onnx_light.runtime.tensors import add_constant, declared_type, native_attribute
from onnx_light.runtime.validation import check_against_schema

__all__ = ["Lowered", "lower"]

# Past these a model's functions are taken to call each other without end.
_DEEPEST_CALL = 48
_MOST_CALLS = 100_000
# Their subgraphs' last inputs and outputs have the element types of the node's.
_CONTROL_FLOW = ("If", "Loop", "Scan", "SequenceMap")


class Lowered(NamedTuple):
    builder: Any
    # The declarations of what a run must feed.
    inputs: list[Any]
    # By the number that steps give as a source.
    node_names: list[str]


class _Value(NamedTuple):
    id: int
    element_type: int = 0
    # Only of a sequence, an optional or a map.
    container: TypeProto | None = None


_OMITTED = _Value(-1)


@dataclass(frozen=True)
class _Scope:
    opsets: Mapping[str, int]
    values: ChainMap[str, _Value] = field(default_factory=ChainMap)
    # The operators whose bodies this is inside, outermost first, and the outermost's number.
    callers: tuple[str, ...] = ()
    source: int = -1
    declared: Mapping[str, Any] = field(default_factory=dict)
    nodes: list[Any] = field(default_factory=list)


def lower(
    model: ModelProto, overridden: Collection[str], added: Collection[tuple[str, str]] = ()
) -> Lowered:
    """An input that has an initialiser is a constant, unless it is among `overridden`.

    `added` names the domains and operators that the plan has implementations of its own for.
    """
    lowering, graph, scope = _Lowering(model, added), model.graph, _Scope(model_opsets(model))
    lowering.add_constants(graph, scope, overridden)
    declarations, inputs = [], []
    for each in [each for each in graph.input if each.name not in scope.values]:
        containers, key_type, element_type, shape = declared_type(each.type)
        static = native.StaticType(element_type, shape)
        declarations.append(native.InputDeclaration(each.name, containers, key_type, static))
        inputs.append(
            lowering.add_input(each.name, each.type, scope, None if containers else shape)
        )
    lowering.add_graph(graph, inputs, scope)
    if lowering.missing:
        raise UnsupportedError("; ".join(lowering.missing.values()))
    return Lowered(lowering.builder, declarations, lowering.node_names)


class _Lowering:
    def __init__(self, model: ModelProto, added: Collection[tuple[str, str]]) -> None:
        self.builder = native.ModelBuilder()
        self.node_names: list[str] = []
        # A message for each operator and type that has no kernel.
        self.missing: dict[tuple[str, str, int], str] = {}
        self._functions = {(domain_of(f), f.name, f.overload): f for f in model.functions}
        self._added = added
        self._calls = 0

    def add_constants(self, graph: GraphProto, scope: _Scope, skip: Collection[str] = ()) -> None:
        for tensor in (*graph.initializer, *graph.sparse_initializer):
            header = tensor if isinstance(tensor, TensorProto) else tensor.values
            if header.name not in skip:
                value_id = add_constant(self.builder, header.name, tensor)
                scope.values[header.name] = _Value(value_id, header.data_type)

    def add_input(
        self, name: str, declared: TypeProto, scope: _Scope, shape: list[int] | None = None
    ) -> _Value:
        value = _typed(_OMITTED, declared)
        value_id = self.builder.add_input(name, native.StaticType(value.element_type, shape))
        return _define(name, value._replace(id=value_id), scope)

    def add_graph(
        self, graph: GraphProto, inputs: list[_Value], scope: _Scope
    ) -> tuple[int, list[_Value]]:
        """Its number and its outputs."""
        declared = {each.name: each for each in (*graph.value_info, *graph.output)}
        scope = replace(scope, declared=declared, nodes=[])
        outputs = self._add_nodes(graph, scope)
        declared_outputs = [declared_type(each.type) for each in graph.output]
        number = self.builder.add_graph(
            inputs=[value.id for value in inputs],
            outputs=[value.id for value in outputs],
            declared_outputs=[native.StaticType(t.element_type, t.shape) for t in declared_outputs],
            nodes=scope.nodes,
        )
        return number, outputs

    def _add_nodes(self, graph: GraphProto, scope: _Scope) -> list[_Value]:
        for node in in_running_order(graph.node):
            self._add_node(node, scope)
        return [_find(output.name, scope, "The graph's output") for output in graph.output]

    def _add_node(self, node: NodeProto, scope: _Scope) -> None:
        domain, op_type, source = domain_of(node), node.op_type, scope.source
        opset = scope.opsets.get(domain, 1)
        label = _label(node, domain, opset, scope.callers)
        inputs = [
            _find(name, scope, f"{label}: input") if name else _OMITTED for name in node.input
        ]
        if not scope.callers:
            source = len(self.node_names)
            self.node_names.append(node_name(node))

        is_added = (domain, op_type) in self._added
        if not is_added and (function := self._functions.get((domain, op_type, node.overload))):
            return self._call(function, node, inputs, replace(scope, source=source))
        if not scope.callers:
            check_against_schema(node, domain, opset, label)
        if not is_added and (key_type := self._lacking(node, domain, opset, inputs)) is not None:
            types = self._types(inputs)
            if op_type not in scope.callers and (
                function := older_function(node, domain, opset, types)
                or standard_function(node, domain, opset, types)
            ):
                return self._call(function, node, inputs, replace(scope, source=source))
            of_type = f" for type {TensorProto.DataType.Name(key_type)}" if key_type else ""
            self.missing.setdefault((domain, op_type, key_type), f"{label}: no kernel{of_type}")
        elif (tensor := _constant_of(node, domain)) is not None:
            value_id = add_constant(self.builder, node.output[0], tensor)
            _define(node.output[0], _Value(value_id, tensor.data_type), scope)
            return None

        results: list[_Value] = []
        attributes = [
            native_attribute(each) or self._subgraph(each, node, inputs, results, scope, label)
            for each in node.attribute
        ]
        ids = [self.builder.add_result(name) if name else _OMITTED.id for name in node.output]
        input_ids = [value.id for value in inputs]
        made = native.Node(domain, op_type, opset, label, source, input_ids, ids, attributes)
        scope.nodes.append(made)
        outputs = list(map(_Value, ids, self.builder.infer(made)))
        if any(value.container for value in inputs) or not all(v.element_type for v in outputs):
            outputs = self._complete(node, domain, opset, inputs, outputs, results, scope)
        for name, value in zip(node.output, outputs, strict=True):
            if name:
                _define(name, value, scope)
        return None

    def _complete(
        self,
        node: NodeProto,
        domain: str,
        opset: int,
        inputs: list[_Value],
        outputs: list[_Value],
        results: list[_Value],
        scope: _Scope,
    ) -> list[_Value]:
        """Types from a subgraph's results, or else from ONNX, or else as the model declares."""
        if results and node.op_type in _CONTROL_FLOW:
            types = dict(zip(node.output[::-1], self._types(results[::-1]), strict=False))
            if node.op_type == "SequenceMap":
                types = {name: helper.make_sequence_type_proto(t) for name, t in types.items()}
        else:
            types = infer_types(node, domain, opset, self._types(inputs))
        completed = []
        for name, value in zip(node.output, outputs, strict=True):
            typed = _typed(value, types.get(name))
            if not typed.element_type and name in scope.declared:
                typed = _typed(value, scope.declared[name].type)
            if name and typed.element_type != value.element_type:
                self.builder.set_element_type(value.id, typed.element_type)
            completed.append(typed)
        return completed

    def _types(self, values: Sequence[_Value]) -> list[TypeProto]:
        types = []
        for value in values:
            if value.container or not value.element_type:
                types.append(value.container or TypeProto())
                continue
            shape = self.builder.shape_of(value.id)
            sizes = shape and [size if size >= 0 else None for size in shape]
            types.append(helper.make_tensor_type_proto(value.element_type, sizes))
        return types

    def _lacking(
        self, node: NodeProto, domain: str, opset: int, inputs: list[_Value]
    ) -> int | None:
        """None if a kernel takes the node; otherwise its key type, which is 0 if not known."""
        kernel = (
            None if domain == INTERNAL_DOMAIN else find_registration(domain, node.op_type, opset)
        )
        key = kernel.key_input if kernel else 0
        number = inputs[key].element_type if 0 <= key < len(inputs) else 0
        if key < 0 and node.op_type not in ("Constant", *_CONTROL_FLOW) and node.output:
            types = infer_types(node, domain, opset, self._types(inputs))
            number = declared_type(types.get(node.output[0])).element_type
        return None if kernel and (not number or number in kernel.type_numbers) else number

    def _call(
        self, function: FunctionProto, call: NodeProto, inputs: list[_Value], scope: _Scope
    ) -> None:
        self._calls += 1
        if len(scope.callers) >= _DEEPEST_CALL or self._calls > _MOST_CALLS:
            raise ValueError(
                f"{call.op_type}: functions nest over {_DEEPEST_CALL} deep, or are called over "
                f"{_MOST_CALLS:,} times. Check that none calls itself."
            )
        given = zip(function.input, inputs, strict=False)
        inner = replace(
            scope,
            opsets={**scope.opsets, **opsets_of(function.opset_import)},
            values=ChainMap({formal: value for formal, value in given if value != _OMITTED}),
            callers=(*scope.callers, call.op_type),
            declared={},
        )
        results = self._add_nodes(instantiate(function, call), inner)
        scope.values.update(zip(filter(None, call.output), results, strict=True))

    def _subgraph(
        self,
        attribute: AttributeProto,
        node: NodeProto,
        inputs: list[_Value],
        results: list[_Value],
        scope: _Scope,
        label: str,
    ) -> Any:
        """Its outputs replace `results`."""
        if attribute.type != AttributeProto.GRAPH:
            raise UnsupportedError(f"{label}: no kernel takes an attribute like {attribute.name!r}")
        graph, inner = attribute.g, replace(scope, values=scope.values.new_child())
        self.add_constants(graph, inner)
        formals = [each for each in graph.input if each.name not in inner.values.maps[0]]
        types = {each.name: each.type for each in formals}
        if node.op_type in _CONTROL_FLOW:
            for each, given in zip(formals[::-1], self._types(inputs[::-1]), strict=False):
                if node.op_type == "SequenceMap" and given.HasField("sequence_type"):
                    given = given.sequence_type.elem_type
                if not declared_type(each.type).element_type:
                    types[each.name] = given
        arguments = [self.add_input(name, declared, inner) for name, declared in types.items()]
        number, results[:] = self.add_graph(graph, arguments, inner)
        return native.Attribute(attribute.name, native.AttributeKind.GRAPH, number)


def _typed(value: _Value, declared: TypeProto | None) -> _Value:
    containers, _, element_type, _ = declared_type(declared)
    container = declared if containers.strip("?") else None
    return _Value(value.id, value.element_type or element_type, container)


def _constant_of(node: NodeProto, domain: str) -> TensorProto | None:
    if node.op_type != "Constant" or domain or len(node.attribute) != 1 or not any(node.output[:1]):
        return None
    return node.attribute[0].t if node.attribute[0].type == AttributeProto.TENSOR else None


def _define(name: str, value: _Value, scope: _Scope) -> _Value:
    values = scope.values.maps[0]
    if name in values:
        raise ValueError(f"The graph defines {name!r} twice. Give each value its own name.")
    values[name] = value
    return value


def _find(name: str, scope: _Scope, role: str) -> _Value:
    for values in scope.values.maps:
        if name in values:
            return values[name]
    raise ValueError(f"{role} {name!r} is not an input, an initialiser or a node's output.")


def _label(node: NodeProto, domain: str, opset: int, callers: tuple[str, ...]) -> str:
    operator = f"{domain}.{node.op_type}" if domain else node.op_type
    name = f" {node.name!r}" if node.name else ""
    inside = f" in {callers[0]}" if callers else ""
    return f"{operator}{name} (opset {opset}){inside}"
