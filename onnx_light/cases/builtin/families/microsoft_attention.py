"""com.microsoft's attention operators, as onnxruntime's optimiser and model builder write them."""

from typing import Any

import numpy as np

from onnx_light.cases.builtin.declare import NodeCase, node, sized
from onnx_light.cases.builtin.families.attention import linear_attention_inputs
from onnx_light.cases.builtin.inputs import integers, uniform
from onnx_light.cases.builtin.oracles import softmax

__all__ = ["CASES"]

_CLOSE: dict[str, Any] = {"domain": "com.microsoft", "rtol": 1e-4, "atol": 1e-5}


def _split(x: np.ndarray, heads: int) -> np.ndarray:
    return x.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2)


def _attend(q: np.ndarray, k: np.ndarray, v: np.ndarray, seen: Any = True) -> np.ndarray:
    """From [batch, heads, tokens, size] to [batch, tokens, hidden]."""
    k, v = (x.repeat(q.shape[1] // x.shape[1], 1) for x in (k, v))
    scores = np.where(seen, q @ k.swapaxes(2, 3) * q.shape[3] ** -0.5, np.float32(-np.inf))
    y = softmax(scores) @ v
    return np.asarray(y.swapaxes(1, 2).reshape(len(q), q.shape[2], -1))


def _rotate(x: np.ndarray, cosines: np.ndarray, sines: np.ndarray) -> np.ndarray:
    real, imaginary = np.split(x, 2, -1)
    return np.concatenate(
        [real * cosines - imaginary * sines, real * sines + imaginary * cosines], -1
    )


def _grouped(tokens: int, past: int, kv_heads: int, size: int, **options: Any) -> NodeCase:
    heads, total = 3 * kv_heads, past + tokens

    def oracle(qkv: np.ndarray, *rest: np.ndarray) -> tuple[np.ndarray, ...]:
        _, _, past_key, past_value, _, _, cosines, sines = rest
        q, k, v = np.split(_split(qkv, heads + 2 * kv_heads), [heads, heads + kv_heads], 1)
        q, k = (_rotate(x, cosines[past:], sines[past:]) for x in (q, k))
        k, v = np.concatenate([past_key, k], 2), np.concatenate([past_value, v], 2)
        return _attend(q, k, v, np.tri(tokens, total, past, bool)), k, v

    inputs = {
        "qkv": uniform(1, tokens, (heads + 2 * kv_heads) * size, low=-2, high=2),
        "key": None,
        "value": None,
        "past_key": uniform(1, kv_heads, past, size),
        "past_value": uniform(1, kv_heads, past, size),
        "seqlens_k": np.array([total - 1], np.int32),
        "total_sequence_length": np.array(total, np.int32),
        "cos_cache": uniform(total, size // 2),
        "sin_cache": uniform(total, size // 2),
    }
    attributes = {"num_heads": heads, "kv_num_heads": kv_heads, "do_rotary": 1}
    options |= {"outputs": 3, "constants": ("cos_cache", "sin_cache"), "oracle": oracle}
    return node("GroupQueryAttention", inputs, attributes, **_CLOSE, **options)


def _packed(tokens: int, heads: int, size: int, **options: Any) -> NodeCase:
    hidden = heads * size

    def oracle(x: np.ndarray, w: np.ndarray, bias: np.ndarray, length: np.ndarray) -> np.ndarray:
        q, k, v = np.split(_split(x @ w + bias, 3 * heads), 3, 1)
        return _attend(q, k, v, np.arange(tokens) < length)

    inputs = {
        "x": uniform(1, tokens, hidden),
        "weights": uniform(hidden, 3 * hidden, low=-3 * hidden**-0.5, high=3 * hidden**-0.5),
        "bias": uniform(3 * hidden),
        "mask_index": np.array([tokens - tokens // 4], np.int32),
    }
    options |= {"constants": ("weights", "bias"), "oracle": oracle}
    return node("Attention", inputs, {"num_heads": heads}, variant="microsoft", **_CLOSE, **options)


def _multi_head(tokens: int, keys: int, heads: int, size: int, **options: Any) -> NodeCase:
    inputs = {
        "query": uniform(1, tokens, heads * size, low=-4, high=4),
        "key": uniform(1, keys, heads * size),
        "value": uniform(1, keys, heads * size),
    }
    options["oracle"] = lambda *qkv: _attend(*(_split(x, heads) for x in qkv))
    return node("MultiHeadAttention", inputs, {"num_heads": heads}, **_CLOSE, **options)


def _decoder(keys: int, heads: int, size: int, **options: Any) -> NodeCase:
    inputs = {
        "query": uniform(1, 1, heads * size, low=-4, high=4),
        "key": uniform(1, heads, keys, size),
        "value": uniform(1, heads, keys, size),
    }
    options["oracle"] = lambda q, k, v: _attend(_split(q, heads), k, v)
    return node(
        "DecoderMaskedMultiHeadAttention", inputs, {"num_heads": heads}, **_CLOSE, **options
    )


def _rotary(tokens: int, heads: int, size: int, *, streams: bool, **options: Any) -> NodeCase:
    pairs = size // 2
    sections = [pairs // 2, pairs // 4, pairs // 4]

    def oracle(x: np.ndarray, positions: np.ndarray, *caches: np.ndarray) -> np.ndarray:
        rows = positions[np.repeat(range(3), sections), 0].T if streams else positions.T
        return _rotate(x, *(cache[rows, np.arange(pairs)] for cache in caches))

    inputs = {
        "x": uniform(1, heads, tokens, size),
        "position_ids": integers(*[3] * streams, 1, tokens, high=2 * tokens),
        "cos_cache": uniform(2 * tokens, pairs),
        "sin_cache": uniform(2 * tokens, pairs),
    }
    options |= {"oracle": oracle, **_CLOSE}
    if streams:
        return node("MRotaryEmbedding", inputs, {"mrope_section": sections}, **options)
    return node("RotaryEmbedding", inputs, variant="microsoft", **options)


def _linear(tokens: int, heads: int, size: int, **options: Any) -> NodeCase:
    def oracle(*inputs: np.ndarray) -> tuple[np.ndarray, ...]:
        q, k, v = (x.reshape(tokens, heads, 1, size) for x in inputs[:3])
        state, y = inputs[3][0], np.empty_like(v)
        decays, rates = (x.reshape(tokens, heads, 1, 1) for x in inputs[4:])
        for t in range(tokens):
            state = state * np.exp(decays[t])
            state += k[t].swapaxes(1, 2) * (rates[t] * (v[t] - k[t] @ state))
            y[t] = q[t] @ state * size**-0.5
        return y.reshape(1, tokens, -1), state[None]

    inputs = linear_attention_inputs(tokens, heads, size)
    attributes = {"q_num_heads": heads, "kv_num_heads": heads}
    options |= {"variant": "microsoft", "outputs": 2, "oracle": oracle}
    return node("LinearAttention", inputs, attributes, **_CLOSE, **options)


def _causal_conv(channels: int, tokens: int, **options: Any) -> NodeCase:
    def oracle(x: np.ndarray, w: np.ndarray, bias: np.ndarray, past: np.ndarray) -> tuple[Any, ...]:
        both = np.concatenate([past, x], -1)
        y = sum((both[..., i : i + tokens] * w[..., i] for i in range(4)), bias[:, None])
        return y, both[..., tokens:]

    inputs = {
        "x": uniform(1, channels, tokens),
        "weight": uniform(channels, 1, 4),
        "bias": uniform(channels),
        "past_state": uniform(1, channels, 3),
    }
    options |= {"variant": "microsoft", "outputs": 2, "oracle": oracle}
    return node("CausalConvWithState", inputs, **_CLOSE, **options)


CASES = [
    _grouped(5, 3, 2, 16),
    sized(lambda tokens: _grouped(tokens, 0, 3, 64, benchmark=True), tokens=256),
    sized(lambda past: _grouped(1, past, 8, 64, variant="decode", benchmark=True), past=1024),
    _packed(17, 2, 8),
    sized(lambda tokens: _packed(tokens, 12, 32, benchmark=True), tokens=128),
    _multi_head(17, 9, 2, 8),
    sized(lambda tokens: _multi_head(tokens, tokens, 6, 64, benchmark=True), tokens=384),
    _decoder(9, 2, 8),
    sized(lambda keys: _decoder(keys, 6, 64, benchmark=True), keys=1500),
    *(_rotary(5, 2, 16, streams=streams) for streams in (False, True)),
    *(_rotary(512, 16, 64, streams=streams, benchmark=True) for streams in (False, True)),
    _linear(5, 2, 8),
    _linear(128, 8, 64, benchmark=True),
    _causal_conv(5, 9),
    _causal_conv(1024, 512, benchmark=True),
]
