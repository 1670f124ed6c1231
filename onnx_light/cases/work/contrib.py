"""The output shapes of onnxruntime's own operators, which onnx cannot infer."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import onnx

from onnx_light.cases.protos import attribute

__all__ = ["OUTPUT_SHAPES", "STANDARD_FORMS", "TYPE_SOURCES", "Shape", "Shapes", "attention_sizes"]

Shape: TypeAlias = tuple[int, ...]
# By position; an input or output that is omitted, or of an unknown shape, is absent.
Shapes: TypeAlias = dict[int, Shape]
_Rule: TypeAlias = Callable[[onnx.NodeProto, Shapes], Shapes]


class StandardForm(NamedTuple):
    """An operator of ONNX's that gives the same shape from some of the inputs."""

    op_type: str
    inputs: Sequence[int]


STANDARD_FORMS = {
    "DequantizeLinear": StandardForm("Identity", [0]),
    "DynamicQuantizeMatMul": StandardForm("MatMul", [0, 1]),
    "FusedConv": StandardForm("Conv", [0, 1]),
    "FusedGemm": StandardForm("Gemm", [0, 1]),
    "MatMulIntegerToFloat": StandardForm("MatMul", [0, 1]),
    "QGemm": StandardForm("Gemm", [0, 3]),
    "NhwcMaxPool": StandardForm("MaxPool", [0]),
    "QLinearAdd": StandardForm("Add", [0, 3]),
    "QLinearAveragePool": StandardForm("AveragePool", [0]),
    "QLinearConcat": StandardForm("Concat", range(2, 3000, 3)),
    "QLinearConv": StandardForm("Conv", [0, 3]),
    "QLinearGlobalAveragePool": StandardForm("GlobalAveragePool", [0]),
    "QLinearMul": StandardForm("Mul", [0, 3]),
    "QLinearWhere": StandardForm("Sum", [0, 1, 4]),
    "QuantizeLinear": StandardForm("Identity", [0]),
}
# The inputs whose element type the outputs have: the first that is given. Otherwise input 0.
TYPE_SOURCES = {
    "DequantizeLinear": [1],
    "EmbedLayerNormalization": [2],
    "GatherBlockQuantized": [2],
    "MatMulIntegerToFloat": [2],
    "QAttention": [2],
    "QEmbedLayerNormalization": [8],
    "QGemm": [8, 1],
    "QLinearConcat": [1],
    "QLinearWhere": [1],
    "QuantizeLinear": [2],
}


class AttentionSizes(NamedTuple):
    batch: int
    heads: int
    kv_heads: int
    queries: int
    # With those in the cache.
    keys: int
    head_size: int
    value_size: int


def attention_sizes(node: onnx.NodeProto, inputs: Shapes) -> AttentionSizes:
    heads, (batch, queries, *rest) = attribute(node, "num_heads"), inputs[0]
    kv_heads = attribute(node, "kv_num_heads", heads)
    if node.op_type in ("Attention", "QAttention"):
        width, _, value_width = attribute(node, "qkv_hidden_sizes") or [inputs[1][1] // 3] * 3
        past = inputs.get(4 if node.op_type == "Attention" else 8)
        size, value_size, keys = width // heads, value_width // heads, queries
    elif node.op_type == "GroupQueryAttention":
        size = value_size = rest[0] // (heads if 1 in inputs else heads + 2 * kv_heads)
        past, keys = inputs.get(3), queries
    else:
        # Packed inputs have five axes, and keys that are already split into heads have four.
        key, value, past = inputs.get(1, inputs[0]), inputs.get(2), inputs.get(6)
        size = rest[0] // heads if len(rest) == 1 else rest[-1]
        value_size = size if not value else value[2] // heads if len(value) == 3 else value[3]
        keys = key[2] if len(key) == 4 else key[1]
    keys += past[-2] if past else 0
    return AttentionSizes(batch, heads, kv_heads, queries, keys, size, value_size)


def _attention(node: onnx.NodeProto, inputs: Shapes) -> Shapes:
    sizes = attention_sizes(node, inputs)
    cache = sizes.batch, sizes.kv_heads, sizes.keys
    outputs: Shapes = {0: (sizes.batch, sizes.queries, sizes.heads * sizes.value_size)}
    if node.op_type in ("Attention", "QAttention"):
        return outputs | {1: (2, *cache, sizes.head_size)}
    return outputs | {1: (*cache, sizes.head_size), 2: (*cache, sizes.value_size)}


def _fused_product(node: onnx.NodeProto, inputs: Shapes) -> Shapes:
    def operand(shape: Shape, letter: str) -> Shape:
        if attribute(node, f"transBatch{letter}"):
            shape = (*shape[1:-1], shape[0], shape[-1])
        return (*shape[:-2], *shape[:-3:-1]) if attribute(node, f"trans{letter}") else shape

    a, b = operand(inputs[0], "A"), operand(inputs[1], "B")
    return {0: (*np.broadcast_shapes(a[:-2], b[:-2]), *a[-2:-1], *b[1:][-1:])}


def _packed_product(node: onnx.NodeProto, inputs: Shapes) -> Shapes:
    return {0: (*inputs[0][:-1], attribute(node, "N"))}


def _gathered_blocks(node: onnx.NodeProto, inputs: Shapes) -> Shapes:
    table, axis = list(inputs[0]), attribute(node, "gather_axis", 0) % len(inputs[0])
    # Bytes may each hold several codes; then the scales have more blocks than the bytes fill.
    block, per_byte = attribute(node, "block_size", 128), 8 // attribute(node, "bits", 4)
    if table[-1] <= (inputs[2][-1] - 1) * block:
        table[-1] *= per_byte
    return {0: (*table[:axis], *inputs[1], *table[axis + 1 :])}


def _embedded(node: onnx.NodeProto, inputs: Shapes) -> Shapes:
    embedded = (*inputs[0], inputs[2][1])
    return {0: embedded, 1: inputs[0][:1], 2: embedded}


def _unchanged(node: onnx.NodeProto, inputs: Shapes) -> Shapes:
    """The fourth output of the Skip normalisations is the residual sum."""
    return {0: inputs[0], 3: inputs[0]}


_SHAPE_KEEPERS = (
    "GatedAdd GatedRMSNorm MRotaryEmbedding "
    "BiasGelu BiasSoftmax FastGelu Gelu QLinearLeakyRelu QLinearSigmoid QLinearSoftmax QuickGelu "
    "RotaryEmbedding SimplifiedLayerNormalization SkipLayerNormalization "
    "SkipSimplifiedLayerNormalization LayerNormalization"
)
_ATTENTIONS = "Attention", "GroupQueryAttention", "MultiHeadAttention", "QAttention"

OUTPUT_SHAPES: dict[str, _Rule] = {
    **dict.fromkeys(_SHAPE_KEEPERS.split(), _unchanged),
    **dict.fromkeys(_ATTENTIONS, _attention),
    "EmbedLayerNormalization": _embedded,
    "FusedMatMul": _fused_product,
    "GatherBlockQuantized": _gathered_blocks,
    "MatMulBnb4": _packed_product,
    "MatMulNBits": _packed_product,
    "QEmbedLayerNormalization": _embedded,
    "TransposeMatMul": _fused_product,
}
