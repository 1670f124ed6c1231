"""The attention passes fire on what exporters write, and change no result."""

import numpy as np
import pytest
from onnx import TensorProto

from support.microsoft import normal, pick
from support.spelling import graph

LOWEST = float(np.finfo(np.float32).min)


def mask_scores(g, scores, kind, tokens, keys):
    seen = g.rng.random((2, 1, pick(g.rng, 1, tokens), keys)) < 0.7
    seen[..., 0] = True
    lowest = float(np.finfo(g.dtype).min)
    if "where" in kind:
        fill = -np.inf if "add" in kind else pick(g.rng, -3.0, lowest, -np.inf)
        if g.rng.random() < 0.5:
            scores = g.Where(g.feed(value=seen), scores, fill)
        else:
            scores = g.Where(g.feed(value=~seen), fill, scores)
    for _ in range(kind.count("add")):
        shape = pick(g.rng, (keys,), (tokens, 1), (2, 1, 1, keys), (4, tokens, keys))
        scores = g.any_order("Add", scores, g.feed(*shape))
    return scores


@pytest.mark.parametrize("seed", range(60))
def test_attention_in_any_spelling_is_one_step(seed):
    g = graph(seed)
    rng = g.rng
    tokens, keys, size = pick(rng, 1, 5, 70), pick(rng, 3, 67), pick(rng, 6, 16)
    kv_heads = pick(rng, 4, 4, 2, 1)

    def heads(rows, count):
        x = g.Transpose(
            g.Reshape(g.feed(2, rows, count * size), [0, 0, count, size]), perm=[0, 2, 1, 3]
        )
        if count == 2:
            x = g.Reshape(g.Expand(g.Unsqueeze(x, [2]), [2, 2, 2, rows, size]), [2, 4, rows, size])
        return x

    q, k, v = heads(tokens, 4), heads(keys, kv_heads), heads(keys, kv_heads)
    if kv_heads == 4 and rng.random() < 0.5:
        k = g.Transpose(g.Reshape(k, [-1, keys, size]), perm=[0, 2, 1])
        k = g.Reshape(k, [2, 4, size, keys])
    else:
        k = g.Transpose(k, perm=[0, 1, 3, 2])
    scaling = pick(rng, "operands", "Mul", "Div", "cap", "none")
    if scaling == "operands":
        q, k = g.any_order("Mul", q, 0.5), g.any_order("Mul", k, 0.5)
    scores = g.MatMul(q, k)
    if scaling == "cap":
        scores = g.Mul(g.Tanh(g.Div(g.Mul(scores, 0.25), 2.0)), 2.0)
    elif scaling in ("Mul", "Div"):
        scores = getattr(g, scaling)(scores, 0.25 if scaling == "Mul" else 4.0)
    scores = mask_scores(
        g, scores, pick(rng, "", "add", "add add", "where", "where add"), tokens, keys
    )
    if g.dtype == np.float16 and rng.random() < 0.5:
        p = g.Cast(g.Softmax(g.Cast(scores, to=TensorProto.FLOAT)), to=TensorProto.FLOAT16)
    else:
        p = g.Softmax(scores, axis=pick(rng, -1, 3))
    if rng.random() < 0.3:
        p = g.Where(g.IsNaN(p), 0.0, p)
    y = g.Reshape(g.Transpose(g.MatMul(p, v), perm=[0, 2, 1, 3]), [0, 0, -1])
    steps = g.steps("attention", y, open_axes=seed % 3)
    assert [each for each in steps if each not in ("Add", "Where", "Cast")] == ["Attention"]
    assert (
        g.steps("attention_operands", y).count("Transpose") == 0 < g.plain_steps.count("Transpose")
    )


@pytest.mark.parametrize("mask", [None, (2, 1, 20, 20), (20, 20), (6, 1, 20)])
def test_attention_with_its_heads_merged_into_the_batch(mask):
    g = graph(0)
    q, k, v = (
        g.Reshape(g.Transpose(g.feed(2, 20, 3, 8), perm=[0, 2, 1, 3]), [6, 20, 8]) for _ in "qkv"
    )
    scores = g.MatMul(q, g.Transpose(k, perm=[0, 2, 1]))
    if mask and len(mask) == 4:
        scores = g.Reshape(g.Add(g.Reshape(scores, [2, 3, 20, 20]), g.feed(*mask)), [6, 20, 20])
    elif mask:
        scores = g.Add(scores, g.feed(*mask))
    y = g.Transpose(g.Reshape(g.MatMul(g.Softmax(scores), v), [2, 3, 20, 8]), perm=[0, 2, 1, 3])
    assert g.steps("attention", y) == ["Attention"]


@pytest.mark.parametrize("trans_a", [0, 1])
@pytest.mark.parametrize("trans_b", [0, 1])
def test_attention_as_onnxruntime_saves_it(trans_a, trans_b):
    g = graph(0)
    q, k = g.feed(2, 3, *(20, 8)[:: 1 - 2 * trans_a]), g.feed(2, 3, *(8, 9)[:: 1 - 2 * trans_b])
    scores = g.FusedMatMul(q, k, alpha=0.3, transA=trans_a, transB=trans_b, domain="com.microsoft")
    assert g.steps("attention", g.MatMul(g.Softmax(scores), g.feed(2, 3, 9, 5))) == ["Attention"]


@pytest.mark.parametrize("seed", range(60))
def test_any_view_of_an_operand_is_read_rightly(seed):
    g = graph(4 * seed)
    sizes = g.rng.permutation([2, 3, 4, 1, 2])[: g.rng.integers(3, 6)].tolist()
    factors, target = [2, 3, 2, 2, 2], [1] * 4
    for factor in g.rng.permutation(factors):
        if np.prod(sizes) % (np.prod(target) * factor) == 0:
            target[g.rng.integers(4)] *= int(factor)
    q = g.Reshape(g.Transpose(g.feed(*sizes), perm=g.rng.permutation(len(sizes)).tolist()), target)
    y = g.MatMul(g.Softmax(g.MatMul(q, g.feed(1, 1, target[3], 5))), g.feed(target[0], 1, 5, 3))
    y = g.Transpose(y, perm=g.rng.permutation(4).tolist())
    assert "Attention" in g.steps("attention_operands", y)


@pytest.mark.parametrize("tokens", [3, 30])
@pytest.mark.parametrize("guarded", [False, True])
def test_hidden_rows_and_nan_come_out_as_softmax_makes_them(tokens, guarded):
    g = graph(0)
    q, mask = normal(g.rng, "f", 1, 2, tokens, 4), np.zeros((tokens, 6), "f")
    q[0, 0, 2, 1], mask[0], mask[1], mask[2, 1:] = np.nan, -np.inf, LOWEST, -np.inf
    p = g.Softmax(g.Add(g.MatMul(g.feed(value=q), g.feed(1, 2, 4, 6)), g.feed(value=mask)))
    p = g.Where(g.IsNaN(p), 0.0, p) if guarded else p
    assert g.steps("attention", g.MatMul(p, g.feed(1, 2, 6, 4))) == ["Attention"]


@pytest.mark.parametrize("shapes", [((1, 1, 1, 4), (2, 3, 20, 6)), ((2, 1, 20, 4), (3, 1, 1))])
def test_a_mask_may_enlarge_the_scores(shapes):
    g = graph(0)
    scores = g.Add(g.MatMul(g.feed(*shapes[0]), g.feed(1, 1, 4, 6)), g.feed(*shapes[1]))
    y = g.MatMul(g.Softmax(scores), g.feed(2, 1, 6, 5))
    assert g.steps("attention", y, open_axes=4) == ["Attention"]


@pytest.mark.parametrize("flaw", ["axis", "weights are read", "scale after mask", "mild fill"])
def test_what_is_not_attention_stays(flaw):
    g = graph(0)
    scores = g.Add(g.MatMul(g.feed(1, 2, 6, 4), g.feed(1, 2, 4, 6)), g.feed(6))
    if flaw == "scale after mask":
        scores = g.Mul(scores, 0.5)
    if flaw == "mild fill":
        scores = g.Where(g.feed(value=np.tri(6, dtype=bool)), scores, -1.0)
    p = g.Softmax(scores, axis=2 if flaw == "axis" else 3)
    outputs = [g.MatMul(p, g.feed(1, 2, 6, 4)), p][: 1 + (flaw == "weights are read")]
    assert "Attention" not in g.steps("attention", *outputs)


@pytest.mark.parametrize("seed", range(12))
def test_q_k_and_v_come_from_one_product(seed):
    g = graph(seed)
    x, counts = g.feed(2, 19, 24), pick(g.rng, (3, 3, 3), (3, 1, 1))
    if seed % 3 == 0:
        parts = g.Split(
            g.MatMul(x, g.weights(24, 8 * sum(counts))), [8 * n for n in counts], axis=2, outputs=3
        )
    else:
        parts = [g.MatMul(x, g.weights(24, 8 * n)) for n in counts]
        parts = [
            pick(g.rng, p, g.Add(p, g.weights(8 * n))) for p, n in zip(parts, counts, strict=True)
        ]
    parts[0] = g.Mul(parts[0], 0.35)
    orders = [0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]
    q, k, v = (
        g.Transpose(g.Reshape(p, [0, 0, -1, 8]), perm=o) for p, o in zip(parts, orders, strict=True)
    )
    y = g.MatMul(g.Softmax(g.MatMul(q, k)), v)
    assert [s for s in g.steps("packed_qkv", y, open_axes=seed % 2 * 2) if s != "Cast"] == [
        "MatMul",
        "Attention",
    ]


@pytest.mark.parametrize("seed", range(24))
def test_rotary_embedding_is_one_step_if_it_swaps_halves(seed):
    g = graph(seed)
    width, tokens, axis = pick(g.rng, 6, 80), pick(g.rng, 1, 9), [pick(g.rng, -1, 3)]
    cut = width // 2 + (seed % 6 == 5)
    x = (
        g.feed(2, 3, tokens, width)
        if seed % 2
        else g.Transpose(g.feed(2, tokens, 3, width), perm=[0, 2, 1, 3])
    )
    first, second = g.Slice(x, [0], [cut], axis), g.Slice(x, [cut], [2**62], axis, [1])
    shapes = (width,), (2, 1, tokens, width), (9, width), (2, 1, 1, 1, width)
    cosines, sines = (g.feed(*pick(g.rng, *shapes)) for _ in "cs")
    turned = g.any_order("Mul", g.Concat(g.Neg(second), first, axis=axis[0]), sines)
    y = g.any_order("Add", g.any_order("Mul", x, cosines), turned)
    # With FLOAT16 feeds of unknown width, casts come between the nodes before the width is known.
    open_axes = seed % 5 if g.dtype == np.float32 else 0
    assert (g.steps("rotary", y, open_axes=open_axes) == ["RotateHalf"]) == (2 * cut == width)
