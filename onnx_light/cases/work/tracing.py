"""The shape of every value in a graph, for given inputs, without running the graph.

onnx's inference of a whole graph stops at onnxruntime's operators and at most computed shapes. So
this goes node by node, and works out the small integer tensors from which shapes are made.
"""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from onnx_light.cases.case import Value
from onnx_light.cases.ordering import in_running_order
from onnx_light.cases.protos import attribute, subgraphs
from onnx_light.cases.work.contrib import OUTPUT_SHAPES, STANDARD_FORMS, TYPE_SOURCES, Shape

__all__ = ["Known", "Trace", "known_of"]

_LARGEST_WORKED_OUT = 64
_SHAPE_READERS = ("Shape", "Size")
# onnx infers nothing for these, nor for the first versions of LessOrEqual and GreaterOrEqual.
_FEATURE_WISE = ("Imputer", "Normalizer", "Scaler")
_RANDOM = ("Bernoulli", "Dropout", "Multinomial", "Random")


class Known(NamedTuple):
    shape: Shape
    element_type: int
    # Only for small tensors.
    value: TensorProto | None = None


def known_of(value: Value) -> Known | None:
    if not isinstance(value, np.ndarray | np.generic):
        return None
    array = np.asarray(value)
    if array.dtype.kind in "OSU":
        return Known(array.shape, TensorProto.STRING)
    small = numpy_helper.from_array(array) if array.size <= _LARGEST_WORKED_OUT else None
    return Known(array.shape, helper.np_dtype_to_tensor_dtype(array.dtype), small)


def _stored(tensor: TensorProto) -> Known:
    small = math.prod(tensor.dims) <= _LARGEST_WORKED_OUT
    return Known(tuple(tensor.dims), tensor.data_type, tensor if small else None)


class Trace:
    """`nodes` are those that run, with the branch taken in place of each If that can be decided."""

    def __init__(self, model: onnx.ModelProto, values: Mapping[str, Value]) -> None:
        """`values` has the feeds, and may have outputs."""
        self.nodes: list[onnx.NodeProto] = []
        self.known = {name: known for name, value in values.items() if (known := known_of(value))}
        self.weights: set[str] = set()
        # What depends on the elements of an input. All else can be computed once, beforehand.
        self.varying = {each.name for each in model.graph.input if each.name in values}
        self._opsets = {each.domain: each.version for each in model.opset_import}
        self._opsets.setdefault("", self._opsets.get("ai.onnx", 1))
        self._walk(model.graph)

    def shapes(self, names: Sequence[str]) -> list[Shape | None]:
        return [known.shape if (known := self.known.get(name)) else None for name in names]

    def _walk(self, graph: onnx.GraphProto) -> None:
        for tensor in graph.initializer:
            if tensor.name not in self.varying:
                self.known[tensor.name] = _stored(tensor)
                self.weights.add(tensor.name)
        for node in in_running_order(graph.node):
            if node.op_type == "If" and self._take_branch(node):
                continue
            self.nodes.append(node)
            reads = node.op_type not in _SHAPE_READERS and not self.varying.isdisjoint(node.input)
            if reads or node.op_type.startswith(_RANDOM) or any(subgraphs(node)):
                self.varying.update(node.output)
            elif node.op_type == "Constant":
                self.weights.update(node.output)
            if all(name in self.known for name in node.input if name) and not all(
                name in self.known for name in node.output if name
            ):
                # Whatever a malformed node makes onnx raise, its outputs are just unknown.
                with suppress(Exception), np.errstate(all="ignore"):
                    for name, known in self._outputs(node).items():
                        self.known.setdefault(name, known)

    def _take_branch(self, node: onnx.NodeProto) -> bool:
        condition = self.known.get(node.input[0])
        if condition is None or condition.value is None:
            return False
        taken = "then_branch" if numpy_helper.to_array(condition.value).all() else "else_branch"
        branch = attribute(node, taken)
        self._walk(branch)
        for inner, name in zip(branch.output, node.output, strict=False):
            if inner.name in self.known:
                self.known[name] = self.known[inner.name]
            if inner.name in self.varying:
                self.varying.add(name)
        return True

    def _outputs(self, node: onnx.NodeProto) -> dict[str, Known]:
        domain = "" if node.domain == "ai.onnx" else node.domain
        if not onnx.defs.has(node.op_type, self._opsets[domain], domain):
            return self._contrib_outputs(node)
        if node.op_type == "Constant" and (tensor := attribute(node, "value")):
            return {node.output[0]: _stored(tensor)}
        inputs = {name: self.known[name] for name in node.input if name}
        if node.op_type in _FEATURE_WISE:
            return {node.output[0]: Known(inputs[node.input[0]].shape, TensorProto.FLOAT)}
        outputs = self._inferred(node, domain, inputs)
        if not outputs and node.op_type.endswith("OrEqual"):
            shape = np.broadcast_shapes(*(each.shape for each in inputs.values()))
            outputs = {node.output[0]: Known(shape, TensorProto.BOOL)}
        given = node.op_type in _SHAPE_READERS or all(each.value for each in inputs.values())
        if given and all(math.prod(each.shape) <= _LARGEST_WORKED_OUT for each in outputs.values()):
            with suppress(Exception):
                return self._worked_out(node, inputs)
        return outputs

    def _inferred(
        self, node: onnx.NodeProto, domain: str, inputs: Mapping[str, Known]
    ) -> dict[str, Known]:
        types = onnx.shape_inference.infer_node_outputs(
            onnx.defs.get_schema(node.op_type, self._opsets[domain], domain),
            node,
            {n: helper.make_tensor_type_proto(k.element_type, k.shape) for n, k in inputs.items()},
            {name: known.value for name, known in inputs.items() if known.value},
            opset_imports=[helper.make_opsetid(*item) for item in self._opsets.items()],
        )
        return {
            name: Known(tuple(dim.dim_value for dim in tensor.shape.dim), tensor.elem_type)
            for name, declared in types.items()
            if (tensor := declared.tensor_type).HasField("shape")
            and all(dim.HasField("dim_value") for dim in tensor.shape.dim)
        }

    def _worked_out(self, node: onnx.NodeProto, inputs: Mapping[str, Known]) -> dict[str, Known]:
        from onnx.reference import ReferenceEvaluator

        if node.op_type.startswith(_RANDOM) or any(subgraphs(node)):
            raise LookupError
        feeds = {
            name: numpy_helper.to_array(each.value)
            if each.value
            else np.broadcast_to(0, each.shape)
            for name, each in inputs.items()
        }
        names = [name for name in node.output if name]
        graph = helper.make_graph([node], "node", [], [])
        values = ReferenceEvaluator(graph, opsets=self._opsets).run(names, feeds)
        return {n: known for n, v in zip(names, values, strict=True) if (known := known_of(v))}

    def _contrib_outputs(self, node: onnx.NodeProto) -> dict[str, Known]:
        inputs = {index: self.known[name] for index, name in enumerate(node.input) if name}
        if node.op_type in OUTPUT_SHAPES:
            shapes = OUTPUT_SHAPES[node.op_type](node, {i: k.shape for i, k in inputs.items()})
        else:
            shapes = {0: self._as_standard(node)}
        source = next(
            index for index in (*TYPE_SOURCES.get(node.op_type, ()), 0) if index in inputs
        )
        return {
            name: Known(shapes[index], inputs[source].element_type)
            for index, name in enumerate(node.output)
            if name and index in shapes
        }

    def _as_standard(self, node: onnx.NodeProto) -> Shape:
        op_type, positions = STANDARD_FORMS[node.op_type]
        names = [name for index, name in enumerate(node.input) if index in positions]
        standard = helper.make_node(op_type, names, ["y"])
        allowed = onnx.defs.get_schema(op_type, self._opsets[""]).attributes
        standard.attribute.extend(each for each in node.attribute if each.name in allowed)
        inputs = {name: Known(self.known[name].shape, TensorProto.FLOAT) for name in names}
        if not (attribute(node, "channels_last") or node.op_type.startswith("Nhwc")):
            return self._inferred(standard, "", inputs)["y"].shape
        batch, *sides, channels = inputs[names[0]].shape
        inputs[names[0]] = Known((batch, channels, *sides), TensorProto.FLOAT)
        batch, channels, *sides = self._inferred(standard, "", inputs)["y"].shape
        return batch, *sides, channels
