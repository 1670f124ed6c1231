"""A BERT-like encoder, in the operators that exporters write for it."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from onnx_light.cases.builtin.declare import ModelCase, sized
from onnx_light.cases.builtin.inputs import generate, uniform
from onnx_light.cases.builtin.models import graph_model
from onnx_light.cases.builtin.oracles import gelu, softmax
from onnx_light.cases.case import Value

__all__ = ["CASES", "encode", "encoder"]

_OPERATORS = (
    "Add",
    "Div",
    "Erf",
    "LayerNormalization",
    "MatMul",
    "Mul",
    "Reshape",
    "Softmax",
    "Sub",
    "Transpose",
    "Unsqueeze",
)
_MASKED = -10_000.0
_MINI_LM = {"layers": 6, "width": 384, "heads": 12}


class _Encoder:
    """Collects the nodes and their weights."""

    def __init__(self, rng: np.random.Generator, width: int, heads: int) -> None:
        self.rng, self.width, self.heads = rng, width, heads
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, np.ndarray] = {}
        self.weights: dict[str, Value] = {}  # The constants that are drawn at random.

    def constant(self, described: Any) -> str:
        name = f"c{len(self.constants)}"
        self.constants[name] = np.asarray(generate(described, self.rng))
        if callable(described):
            self.weights[name] = self.constants[name]
        return name

    def apply(self, op_type: str, *inputs: Any, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        output = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, names, [output], **attributes))
        return output

    def dense(self, x: str, k: int, n: int) -> str:
        bound = (3 / k) ** 0.5  # Keeps the variance.
        product = self.apply("MatMul", x, uniform(k, n, low=-bound, high=bound))
        return self.apply("Add", uniform(n, low=-0.1, high=0.1), product)

    def split_heads(self, x: str, order: list[int]) -> str:
        projected = self.dense(x, self.width, self.width)
        split = self.apply("Reshape", projected, [0, 0, self.heads, self.width // self.heads])
        return self.apply("Transpose", split, perm=order)

    def attention(self, x: str, mask: str) -> str:
        q, k = self.split_heads(x, [0, 2, 1, 3]), self.split_heads(x, [0, 2, 3, 1])
        v = self.split_heads(x, [0, 2, 1, 3])
        scores = self.apply("Div", self.apply("MatMul", q, k), (self.width / self.heads) ** 0.5)
        weights = self.apply("Softmax", self.apply("Add", scores, mask), axis=-1)
        mixed = self.apply("Transpose", self.apply("MatMul", weights, v), perm=[0, 2, 1, 3])
        return self.dense(self.apply("Reshape", mixed, [0, 0, self.width]), self.width, self.width)

    def feed_forward(self, x: str) -> str:
        wide = self.dense(x, self.width, 4 * self.width)
        gate = self.apply("Add", self.apply("Erf", self.apply("Div", wide, 2**0.5)), 1.0)
        activated = self.apply("Mul", self.apply("Mul", wide, gate), 0.5)
        return self.dense(activated, 4 * self.width, self.width)

    def add_and_normalize(self, change: str, x: str) -> str:
        scale, bias = (
            uniform(self.width, low=0.8, high=1.2),
            uniform(self.width, low=-0.1, high=0.1),
        )
        return self.apply("LayerNormalization", self.apply("Add", change, x), scale, bias)


def encoder(
    rng: np.random.Generator, *, layers: int, width: int, heads: int, batch: int, tokens: int
) -> tuple[onnx.ModelProto, dict[str, Value]]:
    """A model for any batch size and length, and its two feeds followed by its weights."""
    graph = _Encoder(rng, width, heads)
    hidden = graph.apply("Sub", 1.0, graph.apply("Unsqueeze", "attention_mask", [1, 2]))
    x, mask = "embeddings", graph.apply("Mul", hidden, _MASKED)
    for _ in range(layers):
        x = graph.add_and_normalize(graph.attention(x, mask), x)
        x = graph.add_and_normalize(graph.feed_forward(x), x)
    visible = np.arange(tokens) < tokens - tokens // 8
    feeds: dict[str, Value] = {
        "embeddings": uniform(batch, tokens, width)(rng),
        "attention_mask": np.tile(visible.astype(np.float32), (batch, 1)),
    }
    model = graph_model(graph.nodes, feeds, [x], graph.constants, {"": 17})
    model.graph.output[0].CopyFrom(
        helper.make_tensor_value_info(x, TensorProto.FLOAT, [1, 1, width])
    )
    for value in (*model.graph.input, *model.graph.output):
        for dimension, name in zip(
            value.type.tensor_type.shape.dim, ("batch", "tokens"), strict=False
        ):
            dimension.dim_param = name
    return model, feeds | graph.weights


def _layer(
    x: np.ndarray, mask: np.ndarray, heads: int, weights: Iterator[np.ndarray]
) -> np.ndarray:
    def dense(values: np.ndarray) -> np.ndarray:
        return values @ next(weights) + next(weights)

    def normalize(values: np.ndarray) -> np.ndarray:
        centred = values - values.mean(-1, keepdims=True)
        deviation = np.sqrt(np.mean(centred**2, -1, keepdims=True) + 1e-5)
        return centred / deviation * next(weights) + next(weights)

    q, k, v = (dense(x).reshape(*x.shape[:2], heads, -1).swapaxes(1, 2) for _ in "qkv")
    scores = q @ k.swapaxes(2, 3) * q.shape[-1] ** -0.5 + (1 - mask[:, None, None]) * _MASKED
    mixed = (softmax(scores) @ v).swapaxes(1, 2).reshape(x.shape)
    x = normalize(x + dense(mixed))
    return normalize(x + dense(gelu(dense(x))))


def encode(
    x: np.ndarray, mask: np.ndarray, *weights: np.ndarray, layers: int, heads: int
) -> np.ndarray:
    """What the model of `encoder` computes from its values."""
    remaining = iter(weights)
    for _ in range(layers):
        x = _layer(x, mask, heads, remaining)
    return x


def _case(
    name: str, *, layers: int, heads: int, benchmark: bool = False, **sizes: int
) -> ModelCase:
    return ModelCase(
        name=name,
        benchmark=benchmark,
        operators=_OPERATORS,
        build=lambda rng: encoder(rng, layers=layers, heads=heads, **sizes),
        oracle=lambda *values: encode(*values, layers=layers, heads=heads),
        atol=1e-4,  # Outputs have a variance of 1, and each layer adds errors of about 1e-6.
    )


CASES = [
    _case("test_cc_transformer_encoder", layers=2, width=24, heads=3, batch=2, tokens=9),
    sized(
        partial(_case, "test_cc_transformer_encoder_benchmark", benchmark=True, **_MINI_LM),
        batch=1,
        tokens=128,
    ),
]
