"""The arithmetic of one node.

A multiply-add is 2 operations and any other step, `exp` included, is 1. A product's bias is left
out, as is usual. Moving elements is 0. Masked halves of causal attention are not counted.
"""

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import onnx

from onnx_light.cases.protos import attribute
from onnx_light.cases.work.contrib import Shapes, attention_sizes

__all__ = ["node_flops"]

_Rule: TypeAlias = Callable[[onnx.NodeProto, Shapes, Shapes], int]

_MOVES = (
    "BitCast Cast CastLike CenterCropPad Compress Concat Constant ConstantOfShape DepthToSpace "
    "Dropout Expand EyeLike Flatten Gather GatherElements GatherND Identity OneHot Pad Range "
    "Reshape ReverseSequence ScatterElements ScatterND Shape Size Slice SpaceToDepth Split Squeeze "
    "TensorScatter Tile Transpose Trilu Unsqueeze Where ArrayFeatureExtractor ZipMap QLinearConcat "
    "QLinearWhere ConcatFromSequence SequenceAt SplitToSequence Imputer Scatter"
)
# Operations for each element of the first output.
_PER_OUTPUT = {
    0: _MOVES,
    1: "Abs Acos Acosh Add And Asin Asinh Atan Atanh BitShift BitwiseAnd BitwiseNot BitwiseOr "
    "BitwiseXor Ceil Celu Clip Cos Cosh CumProd CumSum Div Elu Equal Erf Exp Expm1 FastGelu Floor "
    "Gelu Greater GreaterOrEqual HardSigmoid HardSwish Hardmax IsInf IsNaN LeakyRelu Less "
    "LessOrEqual Log Log1p Mish Mod Mul Neg Not Or PRelu Pow QLinearAdd QLinearLeakyRelu "
    "QLinearMul QLinearSigmoid QuickGelu Reciprocal Relu Round Selu Shrink Sigmoid Sign Sin Sinh "
    "Softplus Softsign Sqrt Sub Swish Tan Tanh ThresholdedRelu Xor Binarizer",
    2: "BatchNormalization BiasGelu DequantizeLinear GatherBlockQuantized GeGLU QuantizeLinear "
    "GatedAdd Scaler SwiGLU",
    3: "LpNormalization MRotaryEmbedding Normalizer RotaryEmbedding",
    4: "DynamicQuantizeLinear RMSNormalization SimplifiedLayerNormalization",
    5: "LogSoftmax MeanVarianceNormalization QLinearSoftmax SkipSimplifiedLayerNormalization "
    "Softmax",
    6: "GatedRMSNorm",
    7: "GroupNormalization InstanceNormalization LayerNormalization",
    8: "SkipLayerNormalization",
    9: "EmbedLayerNormalization QEmbedLayerNormalization",
}
# Operations for each element of the first input.
_PER_INPUT = {
    1: "ArgMax ArgMin GlobalAveragePool GlobalMaxPool QLinearGlobalAveragePool ReduceLogSum "
    "ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum QLinearReduceMean",
    2: "GlobalLpPool ReduceL1 ReduceL2 ReduceLogSumExp ReduceSumSquare",
}


def _each_output(count: int) -> _Rule:
    return lambda node, inputs, outputs: count and count * math.prod(outputs[0])


def _each_input(count: int) -> _Rule:
    return lambda node, inputs, outputs: count * math.prod(inputs[0])


def _variadic(node: onnx.NodeProto, inputs: Shapes, outputs: Shapes) -> int:
    return (len(node.input) - (node.op_type != "Mean")) * math.prod(outputs[0])


def _product(node: onnx.NodeProto, inputs: Shapes, outputs: Shapes) -> int:
    a = inputs[0]
    if attribute(node, "transA") and len(a) > 1:
        return 2 * math.prod(outputs[0]) * a[0 if attribute(node, "transBatchA") else -2]
    return 2 * math.prod(outputs[0]) * a[-1]


def _convolution(node: onnx.NodeProto, inputs: Shapes, outputs: Shapes) -> int:
    filters = inputs[3 if node.op_type == "QLinearConv" else 1]
    positions = inputs[0] if node.op_type == "ConvTranspose" else outputs[0]
    return 2 * math.prod(positions) * math.prod(filters[1:])


def _pooling(node: onnx.NodeProto, inputs: Shapes, outputs: Shapes) -> int:
    return math.prod(outputs[0]) * math.prod(attribute(node, "kernel_shape"))


def _resize(node: onnx.NodeProto, inputs: Shapes, outputs: Shapes) -> int:
    taps = {b"linear": 2, b"cubic": 4}.get(attribute(node, "mode"), 0)
    axes = sum(before != after for before, after in zip(inputs[0], outputs[0], strict=True))
    return 2 * taps * axes * math.prod(outputs[0])


def _recurrent(node: onnx.NodeProto, inputs: Shapes, outputs: Shapes) -> int:
    return 2 * math.prod(inputs[0][:2]) * (math.prod(inputs[1]) + math.prod(inputs[2]))


def _einsum(node: onnx.NodeProto, inputs: Shapes, outputs: Shapes) -> int:
    """The cost of more than two operands depends on their order, so it is left unknown."""
    terms = attribute(node, "equation").decode().replace(" ", "").partition("->")[0].split(",")
    if len(terms) > 2 or "." in "".join(terms):
        raise LookupError
    sizes = {
        letter: size
        for index, term in enumerate(terms)
        for letter, size in zip(term, inputs[index], strict=True)
    }
    return len(terms) * math.prod(sizes.values())


def _visible(queries: int, keys: int, before: int | None) -> int:
    """Pairs of a query and a key. If causal, `before` keys precede the first query's own."""
    if before is None:
        return queries * keys
    growing = max(min(queries, keys - before), 0)
    return growing * before + growing * (growing + 1) // 2 + (queries - growing) * keys


def _attention(node: onnx.NodeProto, inputs: Shapes, outputs: Shapes) -> int:
    if node.domain == "com.microsoft":
        return _contrib_attention(node, inputs)
    # The tokens are the last axis but one, and the widths add up alike, in either layout.
    queries, past = inputs[0][-2], inputs[4][-2] if 4 in inputs else 0
    causal = past if attribute(node, "is_causal") else None
    pairs = _visible(queries, past + inputs[1][-2], causal)
    return 2 * pairs * (math.prod(inputs[0]) + math.prod(outputs[0])) // max(queries, 1)


def _contrib_attention(node: onnx.NodeProto, inputs: Shapes) -> int:
    sizes = attention_sizes(node, inputs)
    if attribute(node, "local_window_size", -1) in range(sizes.keys):
        raise LookupError
    causal = node.op_type == "GroupQueryAttention" or attribute(node, "unidirectional")
    pairs = _visible(sizes.queries, sizes.keys, sizes.keys - sizes.queries if causal else None)
    flops = 2 * sizes.batch * sizes.heads * pairs * (sizes.head_size + sizes.value_size)
    projects = node.op_type in ("Attention", "QAttention")
    return flops + projects * 2 * math.prod(inputs[0]) * inputs.get(1, (0,))[-1]


def _linear_model(node: onnx.NodeProto, inputs: Shapes, outputs: Shapes) -> int:
    return 2 * math.prod(inputs[0][:-1]) * len(attribute(node, "coefficients"))


def _all(names: str, rule: _Rule) -> dict[str, _Rule]:
    return dict.fromkeys(names.split(), rule)


_RULES: dict[str, _Rule] = {
    **{name: _each_output(n) for n, names in _PER_OUTPUT.items() for name in names.split()},
    **{name: _each_input(n) for n, names in _PER_INPUT.items() for name in names.split()},
    **_all("Max Mean Min Sum", _variadic),
    **_all("Gemm GroupedMatMul MatMul MatMulInteger QLinearMatMul", _product),
    **_all("DynamicQuantizeMatMul FusedGemm FusedMatMul MatMulIntegerToFloat", _product),
    **_all("MatMulBnb4 MatMulNBits QGemm TransposeMatMul", _product),
    **_all("Conv ConvInteger ConvTranspose DeformConv FusedConv QLinearConv", _convolution),
    **_all("AveragePool LpPool MaxPool NhwcMaxPool QLinearAveragePool", _pooling),
    **_all("Resize Upsample", _resize),
    **_all("DynamicQuantizeLSTM GRU LSTM RNN", _recurrent),
    **_all("Attention FlexAttention GroupQueryAttention MultiHeadAttention QAttention", _attention),
    **_all("LinearClassifier LinearRegressor", _linear_model),
    "Einsum": _einsum,
    "LRN": lambda node, inputs, _: (2 * attribute(node, "size") + 3) * math.prod(inputs[0]),
}


def node_flops(
    node: onnx.NodeProto,
    inputs: Sequence[Sequence[int] | None],
    outputs: Sequence[Sequence[int] | None],
) -> int | None:
    """From the shapes, of which omitted and unknown ones are None. None if they do not tell."""
    known = [
        {index: tuple(shape) for index, shape in enumerate(shapes) if shape is not None}
        for shapes in (inputs, outputs)
    ]
    if node.domain not in ("", "com.microsoft") and not node.domain.startswith("ai.onnx"):
        return None
    try:
        return int(_RULES[node.op_type](node, *known))
    except (LookupError, TypeError, ValueError, ZeroDivisionError):
        return None
