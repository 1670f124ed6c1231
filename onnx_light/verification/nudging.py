"""Running a model with the last bits of its numbers changed, to see how far its outputs move."""

from collections.abc import Iterator

import ml_dtypes
import numpy as np
from onnx import AttributeProto, ModelProto, TensorProto, numpy_helper

from onnx_light.cases.case import Value
from onnx_light.cases.weights import tensor_array
from onnx_light.verification.operators import all_graphs, all_nodes
from onnx_light.verification.sides import Feeds, Opener

__all__ = ["nudged_outputs"]

_FLOAT_TYPES = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16, TensorProto.BFLOAT16)
_FLOAT_NAMES = ("float32", "float64", "float16", "bfloat16")
# Biases, scales and small matrices reach every activation; the large ones would only cost time.
_LARGEST_WEIGHT = 1 << 18
# Past their first input, these take numbers that decide shapes or a sign, not data.
_STRUCTURAL = frozenset({"Pow", "Range", "Resize", "Upsample"})


def nudged_outputs(
    model: ModelProto, feeds: Feeds, open_model: Opener, last_bits: int, runs: int
) -> Iterator[list[Value]]:
    """Outputs with each input and weight moved by `last_bits` units of its rounding.

    Runs come in opposite pairs, so that one of a pair crosses any tie that is within reach. A run
    that the runtime refuses is left out.
    """
    structural = {
        name for node in all_nodes(model) if node.op_type in _STRUCTURAL for name in node.input[1:]
    }
    copy = ModelProto()
    copy.CopyFrom(model)
    weights = [(each, tensor_array(each)) for each in _weights(copy, structural)]
    tables = [(each, np.array(each.floats, np.float32)) for each in _learnt_attributes(copy)]
    for run in range(runs):
        random, step = np.random.default_rng([last_bits, run // 2]), last_bits * (-1) ** run
        for tensor, values in weights:
            tensor.CopyFrom(numpy_helper.from_array(_nudge(values, random, step), tensor.name))
        for attribute, values in tables:
            attribute.floats[:] = _nudge(values, random, step).tolist()
        moved = {
            name: value if name in structural else _nudge(value, random, step)
            for name, value in feeds.items()
        }
        try:
            outputs = open_model(copy)(moved)
        except MemoryError:
            raise
        except Exception:
            continue
        yield outputs


def _weights(model: ModelProto, structural: set[str]) -> Iterator[TensorProto]:
    named = [(each.name, each) for graph in all_graphs(model) for each in graph.initializer]
    for node in all_nodes(model):
        named += [(node.output[0], each.t) for each in node.attribute if each.HasField("t")]
    for name, tensor in named:
        small = np.prod(tensor.dims) <= _LARGEST_WEIGHT
        if tensor.data_type in _FLOAT_TYPES and small and name not in structural:
            yield tensor


def _learnt_attributes(model: ModelProto) -> Iterator[AttributeProto]:
    for node in all_nodes(model):
        if node.domain == "ai.onnx.ml" and "Encoder" not in node.op_type:
            yield from (each for each in node.attribute if each.floats)


def _nudge(value: Value, random: np.random.Generator, step: float) -> Value:
    if not isinstance(value, np.ndarray) or value.dtype.name not in _FLOAT_NAMES:
        return value
    if value.itemsize == 2:
        # Sums of 16-bit floats are taken in 32 bits, so their order is worth one last bit at most.
        step = np.copysign(0.51, step)
    exact = value.astype(np.float64)
    size = step * float(ml_dtypes.finfo(value.dtype).eps)
    with np.errstate(all="ignore"):
        moved = exact * (1 + size * random.choice((-1, 1), value.shape))
        moved = np.asarray(moved).astype(value.dtype)
        # Round numbers are masks, counts and exponents, which no runtime rounds.
        keep = (exact * 16 == np.round(exact * 16)) | ~np.isfinite(moved)
    return np.where(keep, value, moved)
