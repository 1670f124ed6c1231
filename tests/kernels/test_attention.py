import numpy as np
import pytest
from onnx import TensorProto, helper

from onnx_light.cases.builtin.inputs import numpy_type
from support.kernels import check_node, run_node

CLOSE = {"rtol": 1e-4, "atol": 1e-5}


def normal(rng, *shape, dtype=np.float32):
    return rng.standard_normal(shape).astype(dtype)


def packed(heads):
    """[batch, heads, tokens, size] as [batch, tokens, heads * size]."""
    return np.concatenate(list(heads.swapaxes(0, 1)), axis=-1)


def random_mask(rng, full_shape, dtype):
    *leading, rows, keys = full_shape
    shape = [size if rng.random() < 0.5 else 1 for size in leading][rng.integers(3) :]
    shape += [rows, keys if rng.random() < 0.7 else rng.integers(1, keys + 1)]
    allowed = rng.random(shape) < 0.7
    return (
        allowed
        if rng.random() < 0.5
        else np.where(allowed, normal(rng, *shape, dtype=dtype), -np.inf)
    )


def random_attention(rng):
    batch, kv_heads, group = (int(each) for each in rng.integers(1, 3, 3))
    queries, keys = rng.choice([1, 1, 2, 7, 13, 50, 101], 2)
    size, value_size = rng.choice([1, 8, 20, 64], 2)
    dtype = rng.choice(["float32", "float32", "float64"])
    cache = rng.choice(["none", "past", "counts"])
    past = rng.choice([0, 3, 40]) if cache == "past" else 0
    inputs = {
        "q": normal(rng, batch, kv_heads * group, queries, size, dtype=dtype),
        "k": normal(rng, batch, kv_heads, keys, size, dtype=dtype),
        "v": normal(rng, batch, kv_heads, keys, value_size, dtype=dtype),
        "mask": random_mask(rng, (batch, kv_heads * group, queries, past + keys), dtype)
        if rng.random() < 0.5
        else None,
        "past_k": normal(rng, batch, kv_heads, past, size, dtype=dtype)
        if cache == "past"
        else None,
        "past_v": normal(rng, batch, kv_heads, past, value_size, dtype=dtype)
        if cache == "past"
        else None,
        "counts": rng.integers(0, keys + 1, batch) if cache == "counts" else None,
    }
    options = {
        "is_causal": 1,
        "scale": 0.3,
        "softcap": 2.0,
        "left_window_size": int(rng.choice([0, 2, 30])),
        "right_window_size": int(rng.choice([0, 2, 30])),
    }
    attributes = {name: value for name, value in options.items() if rng.random() < 0.35}
    # With a cap, the reference gives stage 1 for stage 0.
    attributes["qk_matmul_output_mode"] = int(rng.integers("softcap" in attributes, 4))
    if rng.random() < 0.4:
        inputs |= {name: packed(inputs[name]) for name in "qkv"}
        attributes |= {"q_num_heads": kv_heads * group, "kv_num_heads": kv_heads}
    return inputs, attributes


@pytest.mark.parametrize("seed", range(5))
def test_attention_agrees_with_the_reference_for_every_option(seed):
    rng = np.random.default_rng(seed)
    for _ in range(30):
        inputs, attributes = random_attention(rng)
        check_node(
            "Attention",
            inputs,
            attributes,
            outputs=int(rng.choice([1, 1, 3, 4])),
            opset=25,
            **CLOSE,
        )


@pytest.mark.parametrize("opset", [23, 24])
def test_long_attention_agrees_with_onnxruntime(opset):
    rng = np.random.default_rng(opset)
    inputs = {
        "q": normal(rng, 1, 4, 300, 32),
        "k": normal(rng, 1, 2, 300, 32),
        "v": normal(rng, 1, 2, 300, 48),
    }
    check_node("Attention", inputs, {"is_causal": 1}, opset=opset, expected="onnxruntime", **CLOSE)


@pytest.mark.parametrize("dtype", ["FLOAT16", "BFLOAT16"])
def test_half_attention_is_the_float_result_rounded(dtype):
    rng = np.random.default_rng(0)
    inputs = {name: normal(rng, 1, 2, 20, 8, dtype=numpy_type(dtype)) for name in "qkv"}
    (y,) = run_node("Attention", {name: x.astype(np.float32) for name, x in inputs.items()})
    check_node("Attention", inputs, expected=[y.astype(numpy_type(dtype))], rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize(("queries", "keys"), [(0, 3), (3, 0), (20, 0)])
def test_attention_to_nothing_gives_zeros(queries, keys):
    q, k = np.ones((1, 2, queries, 4), np.float32), np.ones((1, 2, keys, 4), np.float32)
    check_node("Attention", {"q": q, "k": k, "v": k}, expected=[np.zeros_like(q)])


def test_a_nan_query_spoils_only_its_own_row():
    rng = np.random.default_rng(0)
    inputs = {name: normal(rng, 1, 1, 20, 8) for name in "qkv"}
    inputs["q"][0, 0, 3, 0] = np.nan
    check_node("Attention", inputs, **CLOSE)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"k": np.ones((1, 2, 5, 3))}, "head size"),
        ({"v": np.ones((1, 2, 6, 4))}, "heads and length"),
        ({"q": np.ones((1, 3, 5, 4))}, "no multiple"),
        ({"mask": np.ones((5, 6))}, "wider"),
        ({"mask": np.ones((4, 5))}, "broadcast"),
        ({"past_k": np.ones((1, 2, 5, 4))}, "together"),
        ({"counts": np.array([6])}, "outside"),
    ],
)
def test_attention_inputs_that_do_not_fit_raise(change, message):
    inputs = dict.fromkeys("qkv", np.ones((1, 2, 5, 4))) | dict.fromkeys(
        ["mask", "past_k", "past_v", "counts"]
    )
    with pytest.raises(ValueError, match=message):
        run_node("Attention", inputs | change, opset=24)


def test_flex_attention_shares_key_heads_with_and_without_subgraphs():
    rng = np.random.default_rng(0)
    inputs = {
        "q": normal(rng, 2, 6, 15, 8),
        "k": normal(rng, 2, 2, 33, 8),
        "v": normal(rng, 2, 2, 33, 5),
    }
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in "st")
    squash = helper.make_graph([helper.make_node("Tanh", ["s"], ["t"])], "squash", [x], [y])
    for attributes in [{}, {"score_mod": squash}, {"prob_mod": squash, "scale": 0.2}]:
        check_node("FlexAttention", inputs, attributes, domain="ai.onnx.preview", **CLOSE)


def test_rotary_embedding_agrees_with_the_reference():
    rng = np.random.default_rng(0)
    for _ in range(30):
        batch, heads, tokens = (int(each) for each in rng.integers(1, 4, 3))
        size = 2 * int(rng.choice([1, 4, 9, 33]))
        rotated = 2 * int(rng.integers(0, size // 2 + 1))
        positions = rng.integers(0, 9, (batch, tokens)) if rng.random() < 0.5 else None
        cache = (*((batch, tokens) if positions is None else (9,)), (rotated or size) // 2)
        x = normal(rng, batch, heads, tokens, size)
        inputs = {
            "x": packed(x) if rng.random() < 0.5 else x,
            "cos": normal(rng, *cache),
            "sin": normal(rng, *cache),
            "positions": positions,
        }
        attributes = {
            "num_heads": heads,
            "rotary_embedding_dim": rotated,
            "interleaved": int(rng.integers(2)),
        }
        check_node("RotaryEmbedding", inputs, attributes, **CLOSE)


def test_a_position_beyond_the_caches_raises():
    cache = np.ones((3, 2), np.float32)
    inputs = {
        "x": np.ones((1, 1, 1, 4), np.float32),
        "cos": cache,
        "sin": cache,
        "at": np.array([[3]]),
    }
    with pytest.raises(ValueError, match="position 3"):
        run_node("RotaryEmbedding", inputs)


@pytest.mark.parametrize("rule", ["linear", "gated", "delta", "gated_delta"])
def test_linear_attention_agrees_with_the_reference(rule):
    rng = np.random.default_rng(len(rule))
    for _ in range(10):
        batch, tokens = int(rng.integers(1, 3)), int(rng.integers(0, 5))
        q_heads, k_heads, v_heads = [(2, 2, 0), (4, 2, 0), (2, 2, 6)][rng.integers(3)]
        states, (size, value_size) = v_heads or k_heads, rng.choice([1, 7, 32, 45], 2)
        inputs = {
            "q": normal(rng, batch, tokens, q_heads * size),
            "k": normal(rng, batch, tokens, k_heads * size) / 8,
            "v": normal(rng, batch, tokens, states * value_size),
            "past": normal(rng, batch, states, size, value_size) if rng.random() < 0.5 else None,
            "decay": -abs(normal(rng, batch, tokens, states * rng.choice([1, size])))
            if "gated" in rule
            else None,
            "beta": normal(rng, batch, tokens, rng.choice([1, states])) / 2
            if "delta" in rule
            else None,
        }
        attributes = {
            "q_num_heads": q_heads,
            "kv_num_heads": k_heads,
            "v_num_heads": v_heads,
            "update_rule": rule,
        }
        check_node("LinearAttention", inputs, attributes, outputs=int(rng.integers(2, 4)), **CLOSE)


def test_causal_convolution_agrees_with_the_reference():
    rng = np.random.default_rng(0)
    for _ in range(20):
        batch, channels, taps, dilation = (int(each) for each in rng.integers(1, 4, 4))
        inputs = {
            "x": normal(rng, batch, channels, rng.choice([0, 1, 2, 17, 40])),
            "weight": normal(rng, channels, 1, taps),
            "bias": normal(rng, channels) if rng.random() < 0.5 else None,
            "past": normal(rng, batch, channels, (taps - 1) * dilation)
            if rng.random() < 0.5
            else None,
        }
        attributes = {
            "dilation": dilation,
            "activation": str(rng.choice(["none", "silu", "swish"])),
        }
        check_node("CausalConvWithState", inputs, attributes, outputs=2, **CLOSE)
