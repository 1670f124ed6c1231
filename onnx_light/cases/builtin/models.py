"""Building small models around arrays."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, TypeProto, helper, numpy_helper

from onnx_light.cases.case import Value

__all__ = ["declare_outputs", "graph_model", "node_model", "type_of"]

# Old enough for onnxruntime to have every operator's kernel.
_USUAL_OPSET = 21
_PLAIN_TYPES = {int: TensorProto.INT64, float: TensorProto.FLOAT, str: TensorProto.STRING}


def type_of(value: Value) -> TypeProto:
    """A container is typed by its first item, without a shape; an empty one holds FLOAT."""
    if isinstance(value, list):
        item = type_of(value[0] if value else np.float32(0))
        if item.HasField("tensor_type"):
            item.tensor_type.ClearField("shape")
        return helper.make_sequence_type_proto(item)
    if isinstance(value, dict):
        key, item = next(iter(value.items()))
        values = helper.make_tensor_type_proto(_PLAIN_TYPES[type(item)], None)
        return helper.make_map_type_proto(_PLAIN_TYPES[type(key)], values)
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)


def graph_model(
    nodes: Sequence[onnx.NodeProto],
    feeds: Mapping[str, Value],
    outputs: Sequence[str],
    constants: Mapping[str, np.ndarray] | None = None,
    opsets: Mapping[str, int] | None = None,
) -> onnx.ModelProto:
    """Its outputs have no types yet."""
    graph = helper.make_graph(
        nodes,
        "graph",
        [helper.make_value_info(name, type_of(value)) for name, value in feeds.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(value, name) for name, value in (constants or {}).items()],
    )
    imports = [helper.make_opsetid(*item) for item in {"": _USUAL_OPSET, **(opsets or {})}.items()]
    ir_version = helper.find_min_ir_version_for(imports, ignore_unknown=True)
    return helper.make_model(graph, opset_imports=imports, ir_version=max(4, ir_version))


def node_model(
    op_type: str,
    inputs: Mapping[str, Value],
    attributes: Mapping[str, Any] | None = None,
    *,
    constants: Collection[str] = (),
    outputs: int | Sequence[str] = 1,
    opset: int | None = None,
    domain: str = "",
) -> onnx.ModelProto:
    """One node. An input that is None, or an output named "", is omitted.

    An attribute may be an array, or a function that makes its value, such as a subgraph.
    """
    names = [f"y{i or ''}" for i in range(outputs)] if isinstance(outputs, int) else outputs
    input_names = ["" if value is None else name for name, value in inputs.items()]
    values = {name: _attribute(value) for name, value in (attributes or {}).items()}
    node = helper.make_node(op_type, input_names, names, domain=domain or None, **values)
    given = {name: value for name, value in inputs.items() if value is not None}
    if opset is None:
        opset = _usual_opset(op_type, domain)
    return graph_model(
        [node],
        {name: value for name, value in given.items() if name not in constants},
        [name for name in names if name],
        {name: value for name, value in given.items() if name in constants},
        {domain: opset},
    )


def _usual_opset(op_type: str, domain: str) -> int:
    if not onnx.defs.has(op_type, domain):
        # An operator of onnxruntime's, which keeps a few in the default domain.
        return 1 if domain else _USUAL_OPSET
    usual = not domain and onnx.defs.has(op_type, _USUAL_OPSET)
    return _USUAL_OPSET if usual else onnx.defs.get_schema(op_type, domain).since_version


def declare_outputs(model: onnx.ModelProto, values: Sequence[Value]) -> None:
    """Give the outputs that have no type the type of their value."""
    for output, value in zip(model.graph.output, values, strict=True):
        if output.type.WhichOneof("value") is None:
            output.type.CopyFrom(type_of(value))


def _attribute(value: Any) -> Any:
    value = value() if callable(value) else value
    return numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
