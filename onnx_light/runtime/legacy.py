"""Nodes from before opset 7, as functions over the operators that replaced them."""

from collections.abc import Sequence

from onnx import FunctionProto, NodeProto, TypeProto, helper

__all__ = ["legacy_function"]

_OPSET = 7
_BINARY = {"Add", "Sub", "Mul", "Div", "Pow", "And", "Or", "Xor", "Equal", "Less", "Greater"}
_NORMALIZATION = "BatchNormalization"
_DROPPED = {"axis", "broadcast", "consumed_inputs", "is_test"}


def legacy_function(
    node: NodeProto, domain: str, opset: int, input_types: Sequence[TypeProto]
) -> FunctionProto | None:
    """None for any other node, and where the translation needs a rank that is not known."""
    if domain or opset >= _OPSET or node.op_type not in {*_BINARY, "Gemm", "PRelu", _NORMALIZATION}:
        return None
    integers = {each.name: each.i for each in node.attribute}
    if node.op_type == _NORMALIZATION and not integers.get("is_test"):
        return None
    inputs = [f"input_{index}" for index in range(len(node.input))]
    outputs = [f"output_{index}" for index in range(len(node.output))]
    modern = helper.make_node(node.op_type, inputs, outputs)
    modern.attribute.extend(each for each in node.attribute if each.name not in _DROPPED)
    nodes = [modern]
    # The second input lined up from this axis of the first: a slope with the channels.
    axis = 1 if node.op_type == "PRelu" else integers.get("axis")
    if axis is not None:
        if len(inputs) != 2 or not all(each.tensor_type.HasField("shape") for each in input_types):
            return None
        rank, second_rank = (len(each.tensor_type.shape.dim) for each in input_types)
        if not -rank <= axis <= rank:
            return None
        if added := range(second_rank, rank - axis if axis >= 0 else -axis):
            nodes.insert(0, helper.make_node("Unsqueeze", inputs[1:], ["aligned"], axes=added))
            modern.input[1] = "aligned"
    opsets = [helper.make_opsetid("", _OPSET)]
    return helper.make_function("", node.op_type, inputs, outputs, nodes, opsets)
