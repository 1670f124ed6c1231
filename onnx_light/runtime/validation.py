"""Mistakes in a node that a kernel would pass over, and so compute something else."""

from functools import cache
from typing import NamedTuple

import onnx

from onnx_light.errors import did_you_mean

__all__ = ["check_against_schema"]


class _Signature(NamedTuple):
    most_inputs: int
    most_outputs: int
    attributes: frozenset[str]


def check_against_schema(node: onnx.NodeProto, domain: str, opset: int, label: str) -> None:
    """What is missing is left to the kernel, which raises when it asks for it."""
    if (signature := _signature(domain, node.op_type, opset)) is None:
        return
    for role, names, most in (
        ("input", node.input, signature.most_inputs),
        ("output", node.output, signature.most_outputs),
    ):
        if any(names[most:]):
            raise ValueError(f"{label}: it takes at most {most} {role}(s), not {len(names)}.")
    for name in (attribute.name for attribute in node.attribute):
        # ONNX keeps names with two underscores for the tools that handle a model.
        if name not in signature.attributes and not name.startswith("__"):
            near = did_you_mean(name, signature.attributes)
            raise ValueError(f"{label}: it has no attribute {name!r} at this opset.{near}")


@cache
def _signature(domain: str, op_type: str, opset: int) -> _Signature | None:
    newest = onnx.defs.C.schema_version_map().get(domain, (0, 0))[1]
    if opset > newest or not onnx.defs.has(op_type, opset, domain):
        return None
    schema = onnx.defs.get_schema(op_type, opset, domain)
    return _Signature(schema.max_input, schema.max_output, frozenset(schema.attributes))
