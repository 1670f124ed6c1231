"""com.microsoft's normalisations, activations and fused products, against onnxruntime."""

from functools import partial

import numpy as np
import pytest

from support.microsoft import FLOATS, check, check_refusal, int32, maybe, normal, pick


def seeded(seed):
    rng = np.random.default_rng(seed)
    return rng, partial(normal, rng, FLOATS[seed % 4 == 3])


@pytest.mark.parametrize("seed", range(12))
def test_simplified_layer_normalization(seed):
    rng, draw = seeded(seed)
    shape, axis = (2, 19, pick(rng, 5, 64)), pick(rng, -1, 1)
    inputs = [draw(*shape, scale=pick(rng, 1, 0.003)), draw(*shape[axis:])]
    attributes = {"axis": axis, "epsilon": maybe(rng, 0.01)}
    check("SimplifiedLayerNormalization", inputs, attributes, domain="", outputs=pick(rng, 1, 2))


def test_layer_normalization_from_before_onnx_had_it():
    _, draw = seeded(0)
    check("LayerNormalization", [draw(2, 5, 8), draw(8), draw(8)], domain="", opset=11)


@pytest.mark.parametrize("seed", range(24))
@pytest.mark.parametrize("kind", ["", "Simplified"])
def test_skip_normalizations(kind, seed):
    rng, draw = seeded(seed)
    width = pick(rng, 5, 64, 200)
    shape = pick(rng, (2, 19, width), (2, 19, width), (3, width))
    skip = pick(rng, shape, shape[1:], (1, *shape[1:])) if len(shape) == 3 else shape
    inputs = [draw(*shape), draw(*skip), draw(width)]
    inputs += [maybe(rng, draw(width)) for _ in range(1 if kind else 2)]
    outputs = pick(rng, ["y"], ["y", "", "", "sum"], ["y", "mean", "inverse", "sum"])
    check(f"Skip{kind}LayerNormalization", inputs, {"epsilon": maybe(rng, 0.1)}, outputs=outputs)


@pytest.mark.parametrize("seed", range(16))
def test_embed_layer_normalization(seed):
    rng, draw = seeded(seed)
    batch, tokens, width, has_segments = 2, 19, pick(rng, 5, 64), pick(rng, 0, 1)
    inputs = [
        int32(rng.integers(30, size=(batch, tokens))),
        int32(rng.integers(2, size=(batch, tokens))) if has_segments else None,
        draw(30, width),
        draw(25, width),
        draw(2, width) if has_segments else None,
        *draw(2, width),
        maybe(rng, int32(rng.integers(2, size=(batch, tokens)))),
        maybe(rng, int32(rng.integers(25, size=(pick(rng, 1, batch), tokens)))),
    ]
    check("EmbedLayerNormalization", inputs, {"epsilon": maybe(rng, 0.1)}, outputs=pick(rng, 2, 3))


def test_an_id_outside_its_table_is_refused():
    table, ones = np.ones((3, 4), "f"), np.ones(4, "f")
    inputs = [int32([[0, 3]]), None, table, table, None, ones, ones]
    check_refusal("id 3 is outside the 3 rows of word_embedding", "EmbedLayerNormalization", inputs)


@pytest.mark.parametrize("seed", range(4))
def test_gelus_and_gates(seed):
    rng, draw = seeded(seed)
    width = [3, 64, 200, 70][seed]
    x, other, bias = draw(2, 5, width, scale=3), draw(2, 5, width), draw(width)
    check("Gelu", [x])
    check("BiasGelu", [x, bias])
    check("FastGelu", [x])
    check("FastGelu", [x, bias])
    check("QuickGelu", [x])
    check("QuickGelu", [x], {"alpha": 1.0})
    check("GatedAdd", [x, other, draw(2, 5, 1)])
    check("LinearAttentionGate", [x, *normal(rng, np.float32, 2, width), other], outputs=2)
    for activation in None, "sigmoid":
        scale = draw(width // (2 - width % 2))
        check("GatedRMSNorm", [x, scale, other], {"activation": activation})


@pytest.mark.parametrize("seed", range(40))
def test_fused_matmul(seed):
    rng, draw = seeded(seed)
    op_type = "TransposeMatMul" if seed % 8 == 0 else "FusedMatMul"
    m, k, n = (pick(rng, 1, 7, 70) for _ in "mkn")
    turns_batch = op_type == "FusedMatMul" and seed % 3 == 0
    attributes, inputs = {"alpha": maybe(rng, 0.3)}, []
    for name, matrix in ("A", (m, k)), ("B", (k, n)):
        attributes[f"trans{name}"] = transposes = pick(rng, 0, 1)
        batch = (2, 3) if turns_batch else pick(rng, (), (3,), (2, 1))
        x = draw(*batch, *matrix[:: -1 if transposes else 1], scale=0.5)
        if turns_batch and rng.random() < 0.7:
            attributes[f"transBatch{name}"], x = 1, np.moveaxis(x, -2, 0).copy()
        inputs.append(x)
    check(op_type, inputs, attributes, constants=["x1"] * pick(rng, 0, 1))


GEMM_ACTIVATIONS = {
    **dict.fromkeys(["Relu", "Sigmoid", "Tanh", "Softplus", "Softsign"], ()),
    **dict.fromkeys(["LeakyRelu", "Elu", "Celu", "ThresholdedRelu"], ("alpha",)),
    **dict.fromkeys(["HardSigmoid", "ScaledTanh", "ParametricSoftplus"], ("alpha", "beta")),
    "Selu": ("alpha", "gamma"),
}


@pytest.mark.parametrize(("seed", "activation"), list(enumerate(GEMM_ACTIVATIONS)))
def test_fused_gemm(seed, activation):
    rng, draw = seeded(seed)
    m, k, n = pick(rng, 1, 20), pick(rng, 9, 600), pick(rng, 3, 300)
    trans_a, trans_b = pick(rng, 0, 1), pick(rng, 0, 1)
    inputs = [draw(*(m, k)[:: 1 - 2 * trans_a]), draw(*(k, n)[:: 1 - 2 * trans_b], scale=k**-0.5)]
    inputs.append(maybe(rng, draw(*pick(rng, (n,), (m, 1), (m, n))), 0.8))
    attributes = {"transA": trans_a, "transB": trans_b, "alpha": 0.9, "beta": 0.7}
    attributes |= {
        f"activation_{name}": rng.uniform(0.2, 2) for name in GEMM_ACTIVATIONS[activation]
    }
    attributes["activation"] = activation
    check("FusedGemm", inputs, attributes, constants=["x1"] * pick(rng, 0, 1))


CONV_ACTIVATIONS = {
    **dict.fromkeys([None, "Relu", "Sigmoid", "Tanh"]),
    "LeakyRelu": [0.2],
    "Clip": [-0.3, 0.8],
    "HardSigmoid": [0.3, 0.4],
    "HardSwish": [1 / 6, 0.5],
}


@pytest.mark.parametrize("activation", CONV_ACTIVATIONS)
@pytest.mark.parametrize(("groups", "side", "stride"), [(1, 3, 1), (16, 3, 2), (2, 1, 1)])
def test_fused_conv(activation, groups, side, stride):
    rng, draw = seeded(groups + list(CONV_ACTIVATIONS).index(activation))
    inputs = [
        draw(2, 16, 12, 12),
        draw(16, 16 // groups, side, side, scale=0.2),
        maybe(rng, draw(16)),
    ]
    inputs.append(maybe(rng, draw(2, 16, 12 // stride, 12 // stride)))
    attributes = {"group": groups, "pads": [side // 2] * 4, "strides": [stride] * 2}
    attributes |= {"activation": activation, "activation_params": CONV_ACTIVATIONS[activation]}
    check("FusedConv", inputs, attributes, constants=["x1"] * pick(rng, 0, 1))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("activation", ["relu", "gelu", "silu", "identity", "swiglu"])
def test_mixture_of_experts(activation, seed):
    rng, draw = seeded(seed)
    experts, hidden, inner, is_gated = 5, 24, 40, activation == "swiglu"
    wide, shape = inner * (1 + is_gated), pick(rng, (14,), (2, 7))
    inputs = [draw(*shape, hidden), draw(14, experts), draw(experts, wide, hidden, scale=0.2)]
    inputs += [maybe(rng, draw(experts, wide)), draw(experts, hidden, inner, scale=0.2)]
    inputs += [maybe(rng, draw(experts, hidden))]
    attributes = {"k": pick(rng, 1, 3), "activation_type": activation}
    attributes["normalize_routing_weights"] = pick(rng, 0, 1)
    if is_gated:
        attributes |= {"swiglu_fusion": 1, "swiglu_limit": maybe(rng, 1.0)}
        attributes |= {"activation_alpha": maybe(rng, 1.702), "activation_beta": maybe(rng, 1.0)}
    check("MoE", inputs, attributes, constants=["x2", "x4"] * pick(rng, 0, 1))
