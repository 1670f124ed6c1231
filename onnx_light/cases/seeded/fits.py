"""The sizes that a graph's weights leave an input's axes: channels, features, heads, patches."""

import math
from collections.abc import Iterator
from contextlib import suppress

import onnx

from onnx_light.cases.protos import all_nodes, attribute, subgraphs

__all__ = ["Fits"]

# These keep every axis of the input where it is.
_IN_PLACE = frozenset(
    {"Add", "Cast", "Clip", "DequantizeLinear", "Div", "DynamicQuantizeLinear", "Identity", "Mul"}
    | {"QuantizeLinear", "Relu", "Sub"}
)
# Where each keeps its filters.
_CONVOLUTIONS = {"Conv": 1, "ConvInteger": 1, "FusedConv": 1, "QLinearConv": 3}
_PRODUCTS = ("MatMul", "MatMulInteger", "MatMulNBits", "Gemm")
# What a rule raises on a weight that is computed, or on a malformed node.
_UNKNOWN = AttributeError, LookupError, TypeError, ValueError, ZeroDivisionError
_FIRST_LAYERS = 80
_IMAGE_SIDE = 224
# A second of speech, as samples and as frames of features.
_SAMPLES, _FRAMES = 16_000, 100


class Fits:
    def __init__(self, graph: onnx.GraphProto) -> None:
        nodes = list(all_nodes(graph.node))
        graphs = graph, *(inner for node in nodes for inner in subgraphs(node))
        self._weights = {w.name: tuple(w.dims) for each in graphs for w in each.initializer}
        self._makers = {name: node for node in nodes for name in node.output}
        self._readers: dict[str, list[onnx.NodeProto]] = {}
        for node in nodes:
            for name in node.input:
                self._readers.setdefault(name, []).append(node)
            with suppress(*_UNKNOWN):
                if node.op_type == "Constant":
                    self._weights[node.output[0]] = tuple(attribute(node, "value").dims)
                elif node.op_type in ("Cast", "DequantizeLinear", "Identity"):
                    self._weights[node.output[0]] = self._weights[node.input[0]]

    def required(self, name: str, rank: int) -> dict[int, int]:
        """By axis, the only sizes with which the input can run."""
        sizes: dict[int, int] = {}
        for value, node in self._downstream(name, _IN_PLACE):
            with suppress(*_UNKNOWN):
                sizes = self._demands(node, list(node.input).index(value), rank) | sizes
        with suppress(*_UNKNOWN):
            sizes |= self._covered_by_positions(name, rank)
        return {axis: size for axis, size in sizes.items() if isinstance(size, int) and size > 0}

    def usual(self, name: str, dims: list[int | str]) -> dict[int, int]:
        """By axis, sizes for pictures and sound, of which convolutions need more than one step."""
        layers = [node.op_type for _, node in self._downstream(name)]
        if {*_CONVOLUTIONS, "STFT"}.isdisjoint(layers):
            return {}
        if len(dims) == 4:
            channels_last = dims[3] in (1, 3, 4)
            channels, *sides = (3, 1, 2) if channels_last else (1, 2, 3)
            if isinstance(dims[channels], str) or dims[channels] in (1, 3, 4):
                return {channels: 3} | dict.fromkeys(sides, _IMAGE_SIDE)
        if len(dims) == 2 or (len(dims) == 3 and dims[1] == 1):
            return {len(dims) - 1: _SAMPLES}
        return {1: _FRAMES, 2: _FRAMES} if len(dims) == 3 else {}

    def _downstream(
        self, name: str, through: frozenset[str] | None = None
    ) -> Iterator[tuple[str, onnx.NodeProto]]:
        """The first nodes that compute with the input's elements, and the value that each reads."""
        reached = [name]
        for value in reached:
            for node in self._readers.get(value, ()):
                yield value, node
                passes = node.op_type in through if through else node.op_type != "Shape"
                if passes and len(reached) < _FIRST_LAYERS:
                    reached += [output for output in node.output[:1] if output not in reached]

    def _demands(self, node: onnx.NodeProto, index: int, rank: int) -> dict[int, int]:
        if node.op_type in _CONVOLUTIONS and index == 0:
            filters = self._weights[node.input[_CONVOLUTIONS[node.op_type]]]
            return {1: filters[1] * attribute(node, "group", 1)}
        if node.op_type in _PRODUCTS and index == 0 and not attribute(node, "transA"):
            return {rank - 1: self._matrix(node)[0]}
        if node.op_type == "GroupQueryAttention" and index in (3, 4):
            heads, kv_heads = attribute(node, "num_heads"), attribute(node, "kv_num_heads")
            packed = not node.input[1]
            return {1: kv_heads, 3: self._width(node.input[0]) // (heads + 2 * kv_heads * packed)}
        if node.op_type == "MultiHeadAttention" and index in (6, 7):
            heads = attribute(node, "num_heads")
            return {1: heads, 3: self._width(node.input[index - 5]) // heads}
        return {}

    def _matrix(self, node: onnx.NodeProto) -> tuple[int, ...]:
        """The features that a product takes, and those that it gives."""
        if node.op_type == "MatMulNBits":
            return attribute(node, "K"), attribute(node, "N")
        weights = self._weights[node.input[1]][-2:]
        return weights[::-1] if attribute(node, "transB") else weights

    def _width(self, name: str) -> int:
        """The features of a projection, behind its bias, rotation and normalisation."""
        for _ in range(_FIRST_LAYERS):
            node = self._makers[name]
            if node.op_type in _PRODUCTS:
                return self._matrix(node)[1]
            if node.op_type == "Split":
                break
            name = next((each for each in node.input if each not in self._weights), "")
        raise LookupError(name)

    def _covered_by_positions(self, name: str, rank: int) -> dict[int, int]:
        """Transformers add a table with a row for each patch, or for each frame after striding."""
        stride, features = 1, 0
        for _, node in self._downstream(name):
            if node.op_type in _CONVOLUTIONS:
                features = self._weights[node.input[_CONVOLUTIONS[node.op_type]]][0]
                stride *= attribute(node, "strides", [1])[0]
            elif node.op_type in _PRODUCTS:
                break
            for table in (self._weights.get(each, ()) for each in node.input):
                if (
                    node.op_type == "Add"
                    and table[-1:] == (features,)
                    and math.prod(table[:-1]) > 1
                ):
                    # The root drops the class tokens that come before the patches.
                    side = math.isqrt(table[-2]) if rank == 4 else table[-2]
                    return dict.fromkeys(range(2, rank), side * stride)
        return {}
