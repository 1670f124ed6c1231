"""Static types for a graph's values, as far as ONNX can tell them."""

import math
from collections.abc import Collection, Iterable, Mapping

import onnx
from onnx import FunctionProto, GraphProto, helper

__all__ = ["with_inferred_types"]

# Inference reads the values of shapes and axes, but only the type of a weight.
_LARGEST_READ = 256


def with_inferred_types(
    graph: GraphProto,
    opsets: Mapping[str, int],
    functions: Iterable[FunctionProto],
    overridden: Collection[str] = (),
) -> GraphProto:
    """A copy with `value_info` filled in. It lacks the top level's weights, to save their copy."""
    declared = {each.name for each in graph.input}
    light = helper.make_graph(graph.node, "graph", graph.input, graph.output)
    for tensor in graph.initializer:
        if math.prod(tensor.dims) <= _LARGEST_READ and tensor.name not in overridden:
            light.initializer.append(tensor)
        elif tensor.name not in declared:
            light.input.append(
                helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
            )
    # Exporters leave stale shapes behind, so of a declaration only the element type is trusted.
    light.value_info.extend(graph.value_info)
    for value in (*light.output, *light.value_info):
        if value.type.HasField("tensor_type"):
            value.type.tensor_type.ClearField("shape")
    imports = [helper.make_opsetid(domain, version) for domain, version in opsets.items()]
    model = helper.make_model(light, opset_imports=imports, functions=list(functions))
    try:
        return onnx.shape_inference.infer_shapes(model).graph
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        # Types only help to plan. The kernels check what they are really given.
        return light
