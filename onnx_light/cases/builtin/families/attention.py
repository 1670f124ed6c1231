"""Attention and the operators around it."""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from onnx_light.cases.builtin.declare import NodeCase, node, sized
from onnx_light.cases.builtin.inputs import booleans, integers, uniform

__all__ = ["CASES", "linear_attention_inputs"]

# Outputs are averages of values below 1, which float gets to a few 1e-7. Queries are wide enough
# for the weights to differ: one key left out of 2,048 moves an output by about 2e-4.
_CLOSE: dict[str, Any] = {"rtol": 1e-4, "atol": 5e-6}


def _heads(
    batch: int, heads: int, kv_heads: int, queries: int, keys: int, size: int
) -> dict[str, Any]:
    return {
        "q": uniform(batch, heads, queries, size, low=-4, high=4),
        "k": uniform(batch, kv_heads, keys, size),
        "v": uniform(batch, kv_heads, keys, size),
    }


def _attention(variant: str, inputs: dict[str, Any], **attributes: Any) -> NodeCase:
    return node(
        "Attention", inputs, attributes, variant=variant, benchmark=True, opset=23, **_CLOSE
    )


def _full(batch: int, heads: int, queries: int, keys: int, head_size: int) -> NodeCase:
    return _attention("", _heads(batch, heads, heads, queries, keys, head_size))


def _causal(batch: int, kv_heads: int, group: int, tokens: int, head_size: int) -> NodeCase:
    """`group` heads of queries share each head of keys and values."""
    inputs = _heads(batch, kv_heads * group, kv_heads, tokens, tokens, head_size)
    return _attention("causal", inputs, is_causal=1)


def _decoding(batch: int, kv_heads: int, group: int, keys: int, head_size: int) -> NodeCase:
    return _attention("decoding", _heads(batch, kv_heads * group, kv_heads, 1, keys, head_size))


def _halved_scores() -> onnx.GraphProto:
    scores, halved = (helper.make_tensor_value_info(n, TensorProto.FLOAT, [None] * 4) for n in "st")
    half = helper.make_tensor("half", TensorProto.FLOAT, [], [0.5])
    return helper.make_graph(
        [helper.make_node("Mul", ["s", "half"], ["t"])], "halve", [scores], [halved], [half]
    )


def _flex(inputs: dict[str, Any], attributes: dict[str, Any], **options: Any) -> NodeCase:
    return node("FlexAttention", inputs, attributes, domain="ai.onnx.preview", **_CLOSE, **options)


def _rotary(
    batch: int, heads: int, tokens: int, size: int, *, interleaved: int = 0, **options: Any
) -> NodeCase:
    inputs = {
        "x": uniform(batch, heads, tokens, size),
        "cos_cache": uniform(2 * tokens, size // 2),
        "sin_cache": uniform(2 * tokens, size // 2),
        "position_ids": integers(batch, tokens, high=2 * tokens),
    }
    return node("RotaryEmbedding", inputs, {"interleaved": interleaved}, atol=5e-7, **options)


def linear_attention_inputs(tokens: int, heads: int, size: int) -> dict[str, Any]:
    bound = size**-0.5  # Keys shorter than 1 keep the delta rule stable.
    return {
        "query": uniform(1, tokens, heads * size),
        "key": uniform(1, tokens, heads * size, low=-bound, high=bound),
        "value": uniform(1, tokens, heads * size),
        "past_state": uniform(1, heads, size, size),
        "decay": uniform(1, tokens, heads, low=-0.2, high=0),
        "beta": uniform(1, tokens, heads, low=0, high=1),
    }


def _linear(tokens: int, heads: int, size: int, **options: Any) -> NodeCase:
    inputs = linear_attention_inputs(tokens, heads, size)
    attributes = {"q_num_heads": heads, "kv_num_heads": heads}
    return node("LinearAttention", inputs, attributes, outputs=2, opset=27, **_CLOSE, **options)


def _causal_conv(batch: int, channels: int, length: int, **options: Any) -> NodeCase:
    def oracle(x: np.ndarray, w: np.ndarray, bias: np.ndarray, past: np.ndarray) -> Any:
        samples = np.concatenate([past, x], axis=2)
        z = sum(w[..., j] * samples[..., j : j + length] for j in range(4)) + bias[:, None]
        return z / (1 + np.exp(-z)), samples[..., length:].copy()

    inputs = {
        "input": uniform(batch, channels, length),
        "weight": uniform(channels, 1, 4),
        "bias": uniform(channels),
        "past_state": uniform(batch, channels, 3),
    }
    options |= {"outputs": 2, "opset": 27, "oracle": oracle, **_CLOSE}
    return node("CausalConvWithState", inputs, {"activation": "silu"}, **options)


CASES = [
    node("Attention", _heads(2, 4, 2, 5, 7, 8) | {"attn_mask": booleans(5, 7)}, opset=23, **_CLOSE),
    sized(_full, batch=1, heads=8, queries=256, keys=256, head_size=64),
    sized(_causal, batch=1, kv_heads=2, group=4, tokens=384, head_size=64),
    sized(_decoding, batch=1, kv_heads=4, group=4, keys=2048, head_size=64),
    _attention(
        "masked",
        {name: uniform(2, 128, 384) for name in "qkv"} | {"attn_mask": uniform(2, 1, 128, 128)},
        q_num_heads=12,
        kv_num_heads=12,
    ),
    _flex(_heads(2, 4, 2, 5, 7, 8), {"score_mod": _halved_scores}),
    _flex(_heads(1, 8, 8, 256, 256, 64), {}, benchmark=True),
    _rotary(2, 3, 4, 8),
    _rotary(2, 16, 512, 128, benchmark=True),
    _rotary(2, 16, 256, 64, interleaved=1, variant="interleaved", benchmark=True),
    _linear(5, 2, 6),
    _linear(128, 8, 64, benchmark=True),
    _causal_conv(2, 3, 5),
    _causal_conv(2, 1024, 512, benchmark=True),
]
