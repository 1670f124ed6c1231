"""com.microsoft's attention operators, against onnxruntime over seeded attributes and inputs."""

from functools import partial

import numpy as np
import pytest
from onnx import TensorProto, helper

from onnx_light.cases.builtin.oracles import onnxruntime_outputs
from onnx_light.runtime.plan import Plan
from support.microsoft import FLOATS, check, check_refusal, int32, maybe, model_of, normal, pick

GQA = "GroupQueryAttention"


def seeded(seed):
    rng = np.random.default_rng(seed)
    return rng, partial(normal, rng, FLOATS[seed % 4 == 3])


@pytest.mark.parametrize("seed", range(80))
def test_group_query_attention(seed):
    rng, draw = seeded(seed)
    kv_heads, size = pick(rng, 1, 2), pick(rng, 16, 32, 80)
    heads = kv_heads * pick(rng, 1, 3)
    phase = pick(rng, "prompt", "decode", "chunk")
    batch = 1 if phase == "chunk" else pick(rng, 1, 3)
    tokens = 1 if phase == "decode" else pick(rng, 3, 19, 70)
    past = 0 if phase == "prompt" else pick(rng, 2, 67)
    total = past + tokens
    lengths = [total, *rng.integers(1, total + 1, batch - 1)]
    room = pick(rng, past, total + 3)
    cache = [draw(batch, kv_heads, room, size) if room else None for _ in "kv"]
    qkv = [draw(batch, tokens, count * size) for count in (heads, kv_heads, kv_heads)]
    if rng.random() < 0.5:
        qkv = [np.concatenate(qkv, -1), None, None]
    rotates, is_causal = pick(rng, 0, 1), pick(rng, 1, 1, 1, 0)
    pairs = pick(rng, 8, size // 2)
    angles = [draw(total + 5, pairs, scale=0.6) if rotates else None for _ in "cs"]
    first = rng.integers(5) + past
    positions = np.tile(first + np.arange(tokens), (batch, 1))
    shown = pick(rng, 0, 0, 0, 1, 2)
    inputs = [
        *qkv,
        *cache,
        int32(lengths) - 1,
        int32(total),
        *angles,
        maybe(rng, positions, 0.4 * rotates),
        maybe(rng, draw(pick(rng, 1, batch), pick(rng, 1, heads), tokens, total), 0.3),
        maybe(rng, draw(heads), 0.3),
    ]
    attributes = {
        "num_heads": heads,
        "kv_num_heads": kv_heads,
        "scale": maybe(rng, 0.1),
        "softcap": maybe(rng, 2.0, 0.3),
        "causal": is_causal,
        "local_window_size": maybe(rng, pick(rng, 1, 5, 66), 0.4 * is_causal),
        "do_rotary": rotates,
        "rotary_interleaved": pick(rng, 0, 1),
        "smooth_softmax": maybe(rng, 1, 0.2),
        "qk_output": shown,
    }
    check(GQA, inputs, attributes, outputs=4 if shown else 3)


@pytest.mark.parametrize("bits", [8, 4])
@pytest.mark.parametrize("kind", ["PER_TENSOR", "PER_CHANNEL"])
@pytest.mark.parametrize("tokens", [1, 17])
def test_a_quantised_cache(bits, kind, tokens):
    rng, draw = seeded(0)
    dtype = np.int8 if bits == 8 else np.uint8
    cache = [rng.integers(256, size=(1, 2, 9, 4 * bits)).astype(dtype) for _ in "kv"]
    shape = (1,) if kind == "PER_TENSOR" else (1, 2, 1, 32)
    scales = [(rng.uniform(2, 6, shape) / 2**bits).astype(np.float32) for _ in "kv"]
    inputs = [draw(1, tokens, 8 * 32), None, None, *cache, int32([8 + tokens]), int32(9 + tokens)]
    attributes = {"num_heads": 4, "kv_num_heads": 2, "kv_cache_bit_width": bits}
    attributes |= {"k_quant_type": kind, "v_quant_type": kind}
    inputs += [*[None] * 5, *scales]
    check(GQA, inputs, attributes, outputs=3)
    model, feeds = model_of(GQA, inputs, attributes, outputs=3)
    present = model.graph.output[1].name
    model.graph.node.append(helper.make_node("Cast", [present], ["reals"], to=TensorProto.FLOAT))
    model.graph.output.add(name="reals")
    assert Plan(model, threads=1).run(feeds)[-1].dtype == np.float32


@pytest.mark.parametrize("tokens", [1, 5])
def test_a_layer_that_shares_a_cache_brings_no_keys(tokens):
    _, draw = seeded(1)
    inputs = [draw(1, tokens, 32), draw(1, 0, 16), draw(1, 0, 16), *draw(2, 1, 1, 9, 16)]
    inputs += [int32([8]), int32(9), *draw(2, 9, 8)]
    check(GQA, inputs, {"num_heads": 2, "kv_num_heads": 1, "do_rotary": 1}, outputs=3)


@pytest.mark.parametrize("seed", range(24))
def test_sliding_caches_and_padded_chunks_agree_wherever_they_are_specified(seed):
    rng, draw = seeded(4 * seed)
    slides, tokens, window = seed % 3 > 0, pick(rng, 1, 4, 21), 6
    capacity = pick(rng, 6, 9) if slides else 64
    pads = not slides or seed % 2
    batch = 3 if pads else 1
    queries = rng.integers(0 if pads else tokens, tokens + 1, batch)
    lengths = rng.integers(1, 30, batch) + queries
    total = max(tokens, lengths.max())
    inputs = [draw(batch, tokens, 64), None, None, *draw(2, batch, 1, capacity, 16)]
    inputs += [int32(lengths - 1), int32(total), *draw(2, 64, 8), None]
    inputs += [maybe(rng, draw(1, 1, tokens, total)), *[None] * 5, int32(queries) if pads else None]
    attributes = {"num_heads": 2, "kv_num_heads": 1, "do_rotary": 1, "local_window_size": window}
    model, feeds = model_of(GQA, inputs, attributes | {"sliding_window_cache": +slides}, outputs=3)
    ours, theirs = Plan(model, threads=1).run(feeds), onnxruntime_outputs(model, feeds)
    for b, length in enumerate(lengths):
        while length > capacity:
            length -= capacity - window + 1
        np.testing.assert_allclose(ours[0][b, : queries[b]], theirs[0][b, : queries[b]], atol=2e-5)
        for i in 1, 2:
            np.testing.assert_allclose(ours[i][b, :, :length], theirs[i][b, :, :length], atol=1e-6)


def padding(rng, batch, tokens, total, *kinds):
    lengths = rng.integers(1, total + 1, batch)
    return {
        "lengths": lengths,
        "starts": np.concatenate([lengths, rng.integers(0, lengths)]),
        "keys": rng.random((batch, total)) < 0.7,
        "pairs": rng.random((batch, tokens, total)) < 0.7,
    }[pick(rng, *kinds)].astype(np.int32)


def options(rng, heads):
    return {
        "num_heads": heads,
        "scale": maybe(rng, 0.2),
        "unidirectional": pick(rng, 0, 1),
        "mask_filter_value": pick(rng, -5.0, -1e30, float(np.finfo(np.float32).min)),
    }


@pytest.mark.parametrize("seed", range(48))
def test_attention(seed):
    rng, draw = seeded(seed)
    batch, tokens, heads = pick(rng, 1, 2), pick(rng, 1, 5, 70), pick(rng, 1, 3)
    size, past = pick(rng, 6, 32), pick(rng, 0, 0, 7)
    sizes = [heads * size, heads * size, heads * (size if past else pick(rng, size, 5))]
    is_even, total = len(set(sizes)) == 1, past + tokens
    inputs = [
        draw(batch, tokens, 20),
        draw(20, sum(sizes), scale=0.2),
        draw(sum(sizes)),
        maybe(rng, padding(rng, batch, tokens, total, "lengths", "starts", "keys", "pairs"), 0.7),
        draw(2, batch, heads, past, size) if past else None,
        None if past else maybe(rng, draw(pick(rng, 1, batch), pick(rng, 1, heads), tokens, total)),
    ]
    attributes = options(rng, heads) | {"qkv_hidden_sizes": None if is_even else sizes}
    outputs = 2 if past or (is_even and seed % 2) else 1
    check("Attention", inputs, attributes, outputs=outputs, constants=["x1"] * pick(rng, 0, 1))


@pytest.mark.parametrize("seed", range(60))
def test_multi_head_attention(seed):
    rng, draw = seeded(seed)
    batch, tokens, heads = pick(rng, 1, 2), pick(rng, 1, 5, 70), pick(rng, 1, 3)
    size, past, is_split = pick(rng, 6, 32), pick(rng, 0, 0, 7), seed % 5 == 0
    past *= not is_split
    keys, v_size = (tokens, size) if past else (pick(rng, tokens, 9), pick(rng, size, 5))
    total = past + keys
    inputs = [
        draw(batch, tokens, heads * size),
        *(
            draw(batch, heads, keys, size) if is_split else draw(batch, keys, heads * width)
            for width in (size, v_size)
        ),
        maybe(rng, draw(heads * (2 * size + (size if is_split else v_size)))),
        maybe(rng, padding(rng, batch, tokens, total, "lengths", "keys", "pairs")),
        maybe(rng, draw(pick(rng, 1, batch), pick(rng, 1, heads), tokens, total), 0.3),
        *(draw(batch, heads, past, size) if past else None for _ in "kv"),
    ]
    outputs = pick(rng, 3, 4) if past else pick(rng, 1, 3, 4) if v_size == size else 1
    attributes = options(rng, heads)
    # With more keys than queries, onnxruntime lets the last query see them all.
    attributes["unidirectional"] *= keys == tokens
    if outputs == 4 and seed % 4 == 3:  # Hidden scores overflow FLOAT16.
        outputs = 3
    check("MultiHeadAttention", inputs, attributes, outputs=outputs)


@pytest.mark.parametrize("op_type", ["MultiHeadAttention", "DecoderMaskedMultiHeadAttention"])
@pytest.mark.parametrize("beams", [1, 2])
def test_decoding_into_a_cache_with_room(op_type, beams):
    rng, draw = seeded(beams)
    qkv, cache, length = draw(3, 4, 1, 32), draw(2, 4, 2, 9, 16), int32([5])
    sources = int32(rng.integers(beams, size=(4 // beams, beams, 9)))
    attributes = {"num_heads": 2}
    if op_type == "MultiHeadAttention":
        inputs = [*qkv, draw(96), None, None, *cache, length, sources]
    else:
        inputs = [*qkv, None, None, *cache, length, int32([beams]), sources, draw(96)]
        attributes["past_present_share_buffer"] = 1
    check(op_type, inputs, attributes, outputs=3)


@pytest.mark.parametrize("seed", range(24))
def test_rotary_embeddings(seed):
    rng, draw = seeded(seed)
    batch, tokens, heads, size = 2, pick(rng, 1, 7), 3, pick(rng, 12, 64)
    rotated = pick(rng, 0, 8)
    pairs = (rotated or size) // 2
    x = draw(*pick(rng, (batch, tokens, heads * size), (batch, heads, tokens, size)))
    caches = draw(2, 20, pairs)
    attributes = {"interleaved": pick(rng, 0, 1), "rotary_embedding_dim": rotated}
    positions = pick(rng, np.array([3]), rng.integers(20, size=(batch, tokens)))
    count = heads if rotated else maybe(rng, heads)
    check("RotaryEmbedding", [x, positions, *caches], attributes | {"num_heads": count})
    attributes |= {"num_heads": heads, "scale": maybe(rng, 0.5), "mrope_layout": pick(rng, 0, 1)}
    attributes["mrope_section"] = [pairs - 2 * (pairs // 3), pairs // 3, pairs // 3]
    check("MRotaryEmbedding", [x, rng.integers(20, size=(3, batch, tokens)), *caches], attributes)


@pytest.mark.parametrize("rule", ["linear", "gated", "delta", "gated_delta"])
@pytest.mark.parametrize(("q_heads", "k_heads", "v_heads"), [(4, 2, 2), (2, 2, 4), (2, 4, 4)])
def test_linear_attention(rule, q_heads, k_heads, v_heads):
    _, draw = seeded(0)
    inputs = [draw(2, 5, q_heads * 8), draw(2, 5, k_heads * 8, scale=0.2), draw(2, 5, v_heads * 6)]
    inputs += [draw(2, v_heads, 8, 6), -abs(draw(2, 5, v_heads)) if "gated" in rule else None]
    inputs += [draw(2, 5, v_heads) if "delta" in rule else None]
    attributes = {"q_num_heads": q_heads, "kv_num_heads": v_heads, "update_rule": rule}
    check("LinearAttention", inputs, attributes, outputs=2)


@pytest.mark.parametrize("seed", range(8))
def test_causal_convolution(seed):
    rng, draw = seeded(4 * seed)
    dilation = pick(rng, 1, 2)
    inputs = [
        draw(2, 5, 9),
        draw(5, 1, 4),
        maybe(rng, draw(5)),
        maybe(rng, draw(2, 5, 3 * dilation)),
    ]
    attributes = {"activation": maybe(rng, "silu"), "dilation": dilation, "ndim": 1}
    check("CausalConvWithState", inputs, attributes, outputs=2)


@pytest.mark.parametrize(
    ("message", "changes"),
    [
        ("seqlens_k is 9, outside", {5: int32([9])}),
        ("seqlens_k is -1, outside", {5: int32([-1])}),
        ("asks for 7 earlier positions, but the past has 4", {5: int32([7]), 6: int32(8)}),
        ("the past must be FLOAT \\[1, 1, length, 16\\]", {3: np.ones((1, 2, 4, 16), "f")}),
        ("cannot be split into 4 heads", {0: np.ones((1, 1, 62), "f")}),
        ("position 4 is outside the 3 rows", {7: np.ones((3, 8), "f"), 8: np.ones((3, 8), "f")}),
    ],
)
def test_group_query_attention_names_what_does_not_fit(message, changes):
    _, draw = seeded(0)
    inputs = [
        draw(1, 1, 64),
        None,
        None,
        *draw(2, 1, 1, 4, 16),
        int32([4]),
        int32(5),
        *draw(2, 9, 8),
    ]
    inputs = [changes.get(i, value) for i, value in enumerate(inputs)]
    check_refusal(message, GQA, inputs, {"num_heads": 2, "kv_num_heads": 1, "do_rotary": 1})
