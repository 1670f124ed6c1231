"""ONNX's word on a node's output types, for the operators that have no native rule."""

from collections.abc import Sequence

import onnx
from onnx import NodeProto, TypeProto, helper

__all__ = ["infer_types"]


def infer_types(
    node: NodeProto, domain: str, opset: int, inputs: Sequence[TypeProto]
) -> dict[str, TypeProto]:
    """By output name; none where ONNX cannot tell. The kernels check what they are really given."""
    if not onnx.defs.has(node.op_type, opset, domain):
        return {}
    try:
        return onnx.shape_inference.infer_node_outputs(
            onnx.defs.get_schema(node.op_type, opset, domain),
            node,
            dict(zip(node.input, inputs, strict=True)),
            opset_imports=[helper.make_opsetid(domain, opset)],
        )
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
        return {}
