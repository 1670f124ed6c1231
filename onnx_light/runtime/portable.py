"""A model as other projects' runtimes need it, to run it at all and at their best."""

from collections.abc import Collection

import onnx

from onnx_light.cases.protos import all_nodes
from onnx_light.cases.weights import with_data_inside

__all__ = ["has_needless_versions", "portable", "weights_listed_as_inputs"]

# The first in which a weight need not be an input.
_BARE_WEIGHTS_IR_VERSION = 4
# The first with every feature, bar newer element types, that models use today.
_WIDELY_READ_IR_VERSION = 10
# Graph optimisers are best exercised from here on.
_LOWEST_OPSET = 13
_DEFAULT_DOMAIN = ("", "ai.onnx")


def weights_listed_as_inputs(model: onnx.ModelProto, fed: Collection[str]) -> set[str]:
    """A runtime must expect these to be fed, and so may not fold them, though none will be."""
    weights = {tensor.name for tensor in model.graph.initializer}
    return {each.name for each in model.graph.input if each.name in weights} - set(fed)


def portable(model: onnx.ModelProto, fed: Collection[str] = ()) -> onnx.ModelProto:
    """A copy in one piece, with constant weights, under the lowest opset that means the same.

    Runtimes trail onnx, and refuse a version number that they do not know even when the model
    uses nothing new.
    """
    copy = with_data_inside(model)
    copy.ir_version = min(model.ir_version, _WIDELY_READ_IR_VERSION)
    if listed := weights_listed_as_inputs(model, fed):
        copy.ir_version = max(copy.ir_version, _BARE_WEIGHTS_IR_VERSION)
        del copy.graph.input[:]
        copy.graph.input.extend(each for each in model.graph.input if each.name not in listed)
    for opset in copy.opset_import:
        opset.version = _lowest_version(model, opset)
    return copy


def has_needless_versions(model: onnx.ModelProto) -> bool:
    """Whether `portable` would lower a version number."""
    lower = (_lowest_version(model, opset) < opset.version for opset in model.opset_import)
    return model.ir_version > _WIDELY_READ_IR_VERSION or any(lower)


def _lowest_version(model: onnx.ModelProto, opset: onnx.OperatorSetIdProto) -> int:
    if opset.domain not in _DEFAULT_DOMAIN or model.functions:
        return opset.version
    nodes = all_nodes(model.graph.node)
    operators = {node.op_type for node in nodes if node.domain in _DEFAULT_DOMAIN}
    # onnxruntime has operators of its own in this domain, which are the same in every opset.
    known = (op for op in operators if onnx.defs.has(op, opset.version))
    since = [onnx.defs.get_schema(op, opset.version).since_version for op in known]
    return max([min(opset.version, _LOWEST_OPSET), *since])
