"""The first version of a user's kernel."""

import re
from collections.abc import Sequence
from importlib import resources
from string import Template
from typing import Any

import onnx

from onnx_light.errors import UsageError, did_you_mean
from onnx_light.runtime.registry import INTERNAL_DOMAIN, kernels

__all__ = ["scaffold"]

_TEMPLATES = resources.files(__package__) / "templates"
_NAME = re.compile(r"(?:([A-Za-z][\w.-]*)[.:])?([A-Za-z]\w*)", re.ASCII)
_DEFAULT_TYPE = "Float"
_TYPES = ("Float", "Double", "Int64", "Int32", "UInt8", "Int8", "Bool")


def scaffold(operator: str) -> tuple[str, str, bool]:
    """The operator's own spelling, the C++ source, and whether that computes the operator yet.

    A name with a domain that we do not know is a new operator.
    """
    domain, op_type = _resolve(operator.strip())
    if not domain and (written := _TEMPLATES / f"{op_type.lower()}.cpp").is_file():
        return op_type, written.read_text("utf-8"), True
    own = next((k for k in kernels() if (k.domain, k.op_type) == (domain, op_type)), None)
    schema = onnx.defs.get_schema(op_type, domain) if onnx.defs.has(op_type, domain) else None
    accepted = [name for name in _TYPES if own and name.upper() in own.element_types]
    is_new = not (own or schema)
    text = Template((_TEMPLATES / "any.cpp.in").read_text("utf-8")).substitute(
        domain=domain,
        op_type=op_type,
        first_opset=schema.since_version if schema else 1,
        type=accepted[0] if accepted else _DEFAULT_TYPE,
        signature="".join(f"// {line}\n" for line in _signature(schema)) if schema else "",
        accepts="true" if is_new else "false",
    )
    return op_type, text, is_new


def _resolve(operator: str) -> tuple[str, str]:
    if not (match := _NAME.fullmatch(operator)):
        raise UsageError(f"{operator!r} is no operator. Give one like Softmax or my.domain.MyOp.")
    domain, op_type = match[1] or "", match[2]
    known = {(each.domain, each.name) for each in onnx.defs.get_all_schemas()}
    known |= {(k.domain, k.op_type) for k in kernels() if k.domain != INTERNAL_DOMAIN}
    alike = sorted(pair for pair in known if pair[1].lower() == op_type.lower())
    if not domain and not alike:
        raise UsageError(
            f"Unknown operator {operator!r}.{did_you_mean(op_type, (name for _, name in known))} "
            f"For one of your own, give it a domain, as in my.domain.{op_type}."
        )
    if not domain:
        return alike[0]
    domain = "" if domain == "ai.onnx" else domain
    return next((pair for pair in alike if pair[0] == domain), (domain, op_type))


def _signature(schema: onnx.defs.OpSchema) -> list[str]:
    def listed(formals: Sequence[Any]) -> str:
        marks = {"Optional": " (optional)", "Variadic": " (one or more)"}
        return ", ".join(each.name + marks.get(each.option.name, "") for each in formals) or "none"

    lines = [f"Inputs: {listed(schema.inputs)}.", f"Outputs: {listed(schema.outputs)}."]
    for name, each in sorted(schema.attributes.items()):
        has_default = each.default_value.type not in (0, onnx.AttributeProto.TENSOR)
        default = onnx.helper.printable_attribute(each.default_value) if has_default else name
        lines.append(f"Attribute {default} ({str(each.type).rpartition('.')[2].lower()}).")
    return lines
