"""ONNX's standard backend interface over our kernels. Pass this module to `BackendTest`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend.base import Backend, BackendRep, namedtupledict

from onnx_light.cases.builtin.models import graph_model
from onnx_light.cases.case import Value
from onnx_light.cases.protos import required_inputs
from onnx_light.errors import UnsupportedError
from onnx_light.runtime.evaluator import Evaluator

__all__ = [
    "OnnxLightBackend",
    "PreparedModel",
    "is_compatible",
    "prepare",
    "run_model",
    "run_node",
    "supports_device",
]

_EVALUATOR_OPTIONS = ("threads", "isa", "tuning", "passes")


class PreparedModel(BackendRep):
    def __init__(self, model: onnx.ModelProto, **options: Any) -> None:
        self._evaluator = Evaluator(model, **options)
        self._required = [each.name for each in required_inputs(model.graph)]
        self._declared = [each.name for each in model.graph.input]
        self._outputs = namedtupledict("Outputs", self._evaluator.output_names)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Value, ...]:
        """Takes values by name, values in the graph's order, or the one array."""
        return self._outputs(*self._evaluator.run(None, self._feeds(inputs)))

    def _feeds(self, inputs: Any) -> Mapping[str, Value]:
        if isinstance(inputs, Mapping):
            return inputs
        values = inputs if isinstance(inputs, list | tuple) else [inputs]
        names = self._declared if len(values) == len(self._declared) else self._required
        if len(values) != len(names):
            raise ValueError(f"The model takes the inputs {names}, but got {len(values)} values.")
        return dict(zip(names, values, strict=True))


class OnnxLightBackend(Backend):
    """`threads`, `isa`, `tuning` and `passes` among the keywords go to the Evaluator."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0].strip().upper() == "CPU"

    @classmethod
    def is_compatible(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            cls.prepare(model, device, **kwargs)
        except UnsupportedError:
            return False
        return True

    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **kwargs: Any) -> PreparedModel:
        if not cls.supports_device(device):
            raise UnsupportedError(f"There are no kernels for {device}. Use the device CPU.")
        options = {name: kwargs[name] for name in _EVALUATOR_OPTIONS if name in kwargs}
        return PreparedModel(model, **options)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype, tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Value, ...]:
        """At `opset_version`, or else at the operator's newest definition."""
        if not isinstance(inputs, Mapping):
            inputs = dict(zip(filter(None, node.input), inputs, strict=True))
        if not onnx.defs.has(node.op_type, node.domain):
            raise UnsupportedError(f"ONNX has no operator {helper.printable_node(node)}.")
        newest = onnx.defs.get_schema(node.op_type, node.domain).since_version
        opsets = {node.domain: kwargs.get("opset_version", newest)}
        model = graph_model([node], inputs, list(filter(None, node.output)), opsets=opsets)
        return cls.prepare(model, device, **kwargs).run(inputs)


is_compatible = OnnxLightBackend.is_compatible
prepare = OnnxLightBackend.prepare
run_model = OnnxLightBackend.run_model
run_node = OnnxLightBackend.run_node
supports_device = OnnxLightBackend.supports_device
