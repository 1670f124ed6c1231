"""The bodies of operators that are defined as functions, by ONNX or by the model."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import onnx
from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto, TypeProto, helper

__all__ = ["domain_of", "instantiate", "model_opsets", "opsets_of", "standard_function"]


def domain_of(proto: NodeProto | FunctionProto | onnx.OperatorSetIdProto) -> str:
    return "" if proto.domain == "ai.onnx" else proto.domain


def opsets_of(imports: Iterable[onnx.OperatorSetIdProto]) -> dict[str, int]:
    return {domain_of(each): each.version for each in imports}


def model_opsets(model: onnx.ModelProto) -> dict[str, int]:
    """As in onnxruntime, a domain of ONNX's that is not imported is at its newest version."""
    if model.ir_version in (1, 2) and not model.opset_import:
        return {}  # From before there were opsets.
    newest = {domain: last for domain, (_, last) in onnx.defs.C.schema_version_map().items()}
    return newest | opsets_of(model.opset_import)


def standard_function(
    node: NodeProto, domain: str, opset: int, input_types: Sequence[TypeProto]
) -> FunctionProto | None:
    """ONNX's own definition of this node in terms of other operators, if it has one."""
    if not onnx.defs.has(node.op_type, opset, domain):
        return None
    # onnx leaves the function accessors out of its type stubs.
    schema: Any = onnx.defs.get_schema(node.op_type, opset, domain)
    # On other types a body computes something else, or loops without end.
    if not all(map(_allows, schema.inputs, input_types)):
        return None
    if schema.has_context_dependent_function:
        version = _nearest(schema.context_dependent_function_opset_versions, opset)
        types = [each.SerializeToString() for each in input_types]
        body = schema.get_context_dependent_function_with_opset_version(
            version, node.SerializeToString(), types
        )
    elif schema.has_function:
        body = schema.get_function_with_opset_version(
            _nearest(schema.function_opset_versions, opset)
        )
    else:
        return None
    function = FunctionProto.FromString(body)
    for name, attribute in schema.attributes.items():
        if attribute.default_value.type:
            function.attribute_proto.append(attribute.default_value)
            function.attribute_proto[-1].name = name
    return function if function.node else None


def instantiate(function: FunctionProto, call: NodeProto) -> GraphProto:
    """The body as a graph, with the call's attributes. It reads only the inputs that are given."""
    if len(call.input) > len(function.input) or len(call.output) > len(function.output):
        raise ValueError(f"{call.op_type} has more inputs or outputs than its function.")
    given = {formal for formal, actual in zip(function.input, call.input, strict=False) if actual}
    wanted = [
        formal for formal, actual in zip(function.output, call.output, strict=False) if actual
    ]
    outputs = [helper.make_empty_tensor_value_info(name) for name in wanted]
    graph = helper.make_graph(function.node, function.name, [], outputs)
    attributes = {each.name: each for each in (*function.attribute_proto, *call.attribute)}
    _bind(graph, attributes, omitted=set(function.input) - given)
    return graph


def _allows(parameter: onnx.defs.OpSchema.FormalParameter, given: TypeProto) -> bool:
    number = given.tensor_type.elem_type
    return (
        not number or f"tensor({onnx.TensorProto.DataType.Name(number).lower()})" in parameter.types
    )


def _nearest(versions: Sequence[int], opset: int) -> int:
    return max((version for version in versions if version <= opset), default=min(versions))


def _bind(graph: GraphProto, attributes: Mapping[str, AttributeProto], omitted: set[str]) -> None:
    omitted = omitted - {each.name for each in (*graph.input, *graph.initializer)}
    for node in graph.node:
        node.input[:] = ["" if name in omitted else name for name in node.input]
        for index in reversed(range(len(node.attribute))):
            attribute = node.attribute[index]
            if not attribute.ref_attr_name:
                if attribute.HasField("g"):
                    _bind(attribute.g, attributes, omitted)
            elif attribute.ref_attr_name in attributes:
                name = attribute.name
                attribute.CopyFrom(attributes[attribute.ref_attr_name])
                attribute.name = name
            else:
                del node.attribute[index]
