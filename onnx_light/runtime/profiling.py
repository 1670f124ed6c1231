"""A plan's timed steps, with the work of the nodes that each covers."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

import onnx

from onnx_light.cases.case import Value
from onnx_light.cases.protos import node_name
from onnx_light.cases.work.counts import step_work
from onnx_light.cases.work.tracing import Trace
from onnx_light.records.profile import Step
from onnx_light.runtime.steps import PlanStep

__all__ = ["with_work", "without_weights"]

# Counting reads the values of shapes and axes, but only the shape of a weight.
_LARGEST_READ = 256


def without_weights(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy that is enough to count work from, and cheap to keep."""
    light, graph = onnx.ModelProto(ir_version=model.ir_version), model.graph
    light.opset_import.extend(model.opset_import)
    light.functions.extend(model.functions)
    for field in ("node", "input", "output", "sparse_initializer"):
        getattr(light.graph, field).extend(getattr(graph, field))
    for tensor in graph.initializer:
        if math.prod(tensor.dims) <= _LARGEST_READ:
            light.graph.initializer.append(tensor)
        else:
            light.graph.initializer.add(
                name=tensor.name, data_type=tensor.data_type, dims=tensor.dims
            )
    return light


def with_work(
    steps: Sequence[PlanStep], model: onnx.ModelProto, feeds: Mapping[str, Value]
) -> list[Step]:
    trace = Trace(model, feeds)
    by_name = {node_name(node): node for node in trace.nodes}
    # The work of a function that runs as several steps is only known whole.
    steps_of = Counter(name for step in steps for name in step.nodes)
    countable = {name for name in by_name if steps_of[name] == 1}
    groups = [
        [by_name[name] for name in step.nodes] if countable.issuperset(step.nodes) else []
        for step in steps
    ]
    return [
        Step(
            nodes=step.nodes,
            op=step.op_type,
            implementation=step.implementation,
            seconds=step.seconds,
            flops=flops,
            bytes=moved,
            input_shapes=[each.shape for each in step.input_types],
            output_shapes=[each.shape for each in step.output_types],
        )
        for step, (flops, moved) in zip(steps, step_work(trace, groups), strict=True)
    ]
