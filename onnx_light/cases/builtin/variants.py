"""Built-in cases at other sizes and element types, so that any kernel can be calibrated."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import onnx

from onnx_light.cases.builtin import builtin_cases
from onnx_light.cases.builtin.declare import NodeCase
from onnx_light.cases.builtin.inputs import Input, Uniform, generate, numpy_type
from onnx_light.cases.case import Case, DataSet
from onnx_light.cases.layout import CaseError
from onnx_light.records.task import Variant

__all__ = ["build_variant", "materialize_variant", "size_entries"]

# The attributes by which an operator is told its output's type.
_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype")
# Small enough for any integer type but the two-bit ones, and never a divisor of zero.
_INTEGER_RANGE = {"low": 1, "high": 7}


def materialize_variant(name: str, variant: Variant, seed: int = 0) -> Case:
    """A template's oracle and tolerances hold for its own type only.

    A retyped case therefore has no expected outputs, and candidates are checked against the
    baseline's.
    """
    if variant.element_type is None:
        return _derive(name, variant).materialize(seed)
    return replace(build_variant(name, variant, seed), tolerance=None)


def build_variant(name: str, variant: Variant, seed: int = 0) -> Case:
    """The model and its inputs, without asking the oracle. Raises if their shapes conflict."""
    derived = _derive(name, variant)
    with np.errstate(all="ignore"):
        model, feeds = derived.inputs_for(seed)
    if onnx.defs.has(derived.op_type, derived.tag):
        model = onnx.shape_inference.infer_shapes(model, strict_mode=True)
    return Case(name, model, [DataSet(feeds, None)], derived.tolerance)


def size_entries(value: Any) -> tuple[int, ...]:
    """The entries of a tensor that may be a shape or a count; none for any other."""
    if not isinstance(value, np.ndarray | np.generic) or value.dtype.kind not in "if":
        return ()
    whole = value.ndim <= 1 and value.size < 8 and all(float(n).is_integer() for n in value.flat)
    return tuple(int(n) for n in value.flat) if whole else ()


def _derive(name: str, variant: Variant) -> NodeCase:
    template = builtin_cases().get(variant.template)
    if not isinstance(template, NodeCase):
        raise CaseError(
            f"This build has no built-in case {variant.template} to derive {name} from."
        )
    inputs = {key: _resized(each, variant.sizes) for key, each in template.inputs.items()}
    case = replace(template, name=name, inputs=inputs, opset=variant.opset or template.opset)
    if variant.element_type is None:
        return case
    return _retyped(case, variant.element_type, variant.key_input)


def _resized(described: Input, sizes: Mapping[int, int]) -> Input:
    """A size also changes where it bounds indices or is an entry of a literal shape."""
    if isinstance(described, Uniform):
        resized = replace(described, shape=tuple(sizes.get(n, n) for n in described.shape))
        if described.dtype not in ("INT32", "INT64") or described.high not in sizes:
            return resized
        high = sizes[int(described.high)]
        return replace(resized, low=min(max(described.low, -high), high - 1), high=high)
    if callable(described):
        return lambda rng: _cropped(described(rng), sizes)
    if isinstance(described, list | tuple):
        return [_resized(each, sizes) for each in described]
    return sizes.get(described, described) if type(described) is int else described


def _cropped(value: Any, sizes: Mapping[int, int]) -> Any:
    if isinstance(value, list):
        return [_cropped(each, sizes) for each in value]
    if entries := size_entries(value):
        return np.array([sizes.get(n, n) for n in entries], value.dtype).reshape(value.shape)
    if not isinstance(value, np.ndarray) or sizes.keys().isdisjoint(value.shape):
        return value
    return value[tuple(slice(sizes.get(n)) for n in value.shape)].copy()


def _retyped(case: NodeCase, element_type: str, key_input: int) -> NodeCase:
    if not onnx.defs.has(case.op_type, case.tag):
        return _retyped_by_likeness(case, element_type, max(key_input, 0))
    schema = onnx.defs.get_schema(case.op_type, case.opset or 2**20, case.tag)
    # The last formal input stands for all of a variadic operator's.
    formal = [schema.inputs[min(i, len(schema.inputs) - 1)] for i in range(len(case.inputs))]
    key = (schema.outputs[0] if key_input < 0 else formal[key_input]).type_str
    inputs = {
        name: _as_type(each, element_type) if parameter.type_str == key else each
        for (name, each), parameter in zip(case.inputs.items(), formal, strict=True)
    }
    attributes = dict(case.attributes)
    if key_input < 0:
        number = onnx.TensorProto.DataType.Value(element_type)
        attributes |= {name: number for name in _TYPE_ATTRIBUTES if name in schema.attributes}
        if "value" in schema.attributes:
            attributes["value"] = _convert(np.ones(1), element_type)
    return replace(case, inputs=inputs, attributes=attributes)


def _retyped_by_likeness(case: NodeCase, element_type: str, key_input: int) -> NodeCase:
    """With no schema to ask, the inputs that have the key's type are taken to follow it."""

    def type_of(described: Input) -> np.dtype | None:
        if isinstance(described, Uniform):
            return numpy_type(described.dtype)
        return None if described is None else generate(described, np.random.default_rng(0)).dtype

    types = [type_of(each) for each in case.inputs.values()]
    inputs = {
        name: _as_type(each, element_type) if str(own) == str(types[key_input]) else each
        for (name, each), own in zip(case.inputs.items(), types, strict=True)
    }
    return replace(case, inputs=inputs)


def _as_type(described: Input, element_type: str) -> Input:
    if described is None:
        return None
    if isinstance(described, Uniform):
        limits: dict[str, Any] = _INTEGER_RANGE if "INT" in element_type else {}
        return replace(described, dtype=element_type, **limits)
    if callable(described):
        return lambda rng: _convert(described(rng), element_type)
    return _convert(generate(described, np.random.default_rng(0)), element_type)


def _convert(value: Any, element_type: str) -> Any:
    if isinstance(value, list):
        return [_convert(each, element_type) for each in value]
    with np.errstate(all="ignore"):
        return (value.astype(str) if element_type == "STRING" else value).astype(
            numpy_type(element_type)
        )
