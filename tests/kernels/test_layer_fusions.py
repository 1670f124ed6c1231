"""The passes for normalisations, activations and dense layers fire, and change no result."""

import numpy as np
import pytest
from onnx import TensorProto

from onnx_light.cases.builtin.models import graph_model
from onnx_light.runtime.plan import Plan
from support.microsoft import normal, pick
from support.spelling import Graph, graph


def standardize(g, x, axes, *, centres):
    d = g.Sub(x, g.ReduceMean(x, axes)) if centres else x
    square = g.Pow(d, 2.0) if g.rng.random() < 0.5 else g.Mul(d, d)
    deviation = g.Sqrt(g.any_order("Add", g.ReduceMean(square, axes), 0.01))
    form = pick(g.rng, "Div", "Reciprocal", "one over")
    if form == "Div":
        return [g.Div(d, deviation)]
    return [d, g.Reciprocal(deviation) if form == "Reciprocal" else g.Div(1.0, deviation)]


@pytest.mark.parametrize("seed", range(32))
def test_normalisations_in_any_spelling(seed):
    g = graph(seed)
    centres, axes = seed % 2, pick(g.rng, [-1], [2], [2, 1])
    shape = pick(g.rng, (20,), (1, 1, 20)) if len(axes) == 1 else (5, 20)
    factors = standardize(g, g.feed(3, 5, 20), axes, centres=centres)
    y = g.any_order("Mul", *factors, *[g.weights(*shape)] * pick(g.rng, 0, 1, 1))
    if centres and g.rng.random() < 0.7:
        y = g.any_order("Add", y, g.weights(*shape))
    assert g.steps("normalization", y, open_axes=1) == [
        f"{'Layer' if centres else 'RMS'}Normalization"
    ]


def test_layer_normalisation_as_tensorflow_writes_it():
    g = graph(0)
    x = g.feed(3, 20)
    mean = g.ReduceMean(x, [1])
    d = g.Sub(x, mean)
    factor = g.Mul(g.Reciprocal(g.Sqrt(g.Add(g.ReduceMean(g.Mul(d, d), [1]), 0.01))), g.weights(20))
    y = g.Add(g.Mul(x, factor), g.Sub(g.weights(20), g.Mul(mean, factor)))
    assert g.steps("normalization", y) == ["LayerNormalization"]


def test_other_axes_and_weights_for_each_row_stay_outside():
    g = graph(0)
    y = g.any_order("Mul", *standardize(g, g.feed(3, 5, 20), [1], centres=True))
    z = g.any_order("Mul", *standardize(g, g.feed(3, 5, 20), [2], centres=True))
    z = g.Mul(z, g.weights(2, 3, 5, 20))
    assert g.steps("normalization", y, z).count("LayerNormalization") == 1


def gelu_tanh(g, x):
    cube = pick(g.rng, "Pow", "Mul", "factored")
    if cube == "factored":
        inner = g.any_order("Mul", 0.7978845608, x, g.Add(1.0, g.any_order("Mul", 0.044715, x, x)))
    else:
        term = g.any_order("Mul", 0.044715, *([g.Pow(x, 3.0)] if cube == "Pow" else [x] * 3))
        inner = g.any_order("Mul", 0.7978845608, g.any_order("Add", x, term))
    return g.any_order("Mul", x, 0.5, g.any_order("Add", 1.0, g.Tanh(inner)))


ACTIVATIONS = [
    ("gelu", "Gelu", lambda g, x: g.any_order("Mul", x, 0.5, g.Add(g.Erf(g.Div(x, 2**0.5)), 1.0))),
    ("gelu", "Gelu", gelu_tanh),
    ("swish", "Swish", lambda g, x: g.any_order("Mul", x, g.Sigmoid(x))),
    ("swish", "Swish", lambda g, x: g.Mul(x, g.Sigmoid(g.any_order("Mul", x, 1.702)))),
    ("swish", "SwiGLU", lambda g, x: g.any_order("Mul", g.Mul(x, g.Sigmoid(x)), g.feed(9, 40))),
    ("hard_swish", "HardSwish", lambda g, x: g.Mul(x, g.HardSigmoid(x, alpha=1 / 6))),
    ("hard_swish", "HardSwish", lambda g, x: g.Div(g.Mul(x, g.Clip(g.Add(x, 3.0), 0.0, 6.0)), 6.0)),
]


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(("name", "op_type", "spell"), ACTIVATIONS)
def test_activations_in_any_spelling(name, op_type, spell, seed):
    g = graph(seed)
    assert g.steps(name, spell(g, g.feed(value=3 * normal(g.rng, g.dtype, 9, 40)))) == [op_type]


def test_other_constants_make_no_activation():
    g = graph(0)
    x = g.feed(9, 40)
    assert "HardSwish" not in g.steps("hard_swish", g.Mul(x, g.HardSigmoid(x)))
    assert "Swish" not in g.steps("swish", g.Mul(x, g.Sigmoid(g.Mul(x, g.weights(40)))))


ENDINGS = {
    "Gelu": lambda g, y: g.Gelu(y, approximate=pick(g.rng, "none", "tanh")),
    "spelt out": gelu_tanh,
    "Relu": lambda g, y: g.Relu(y),
    "LeakyRelu": lambda g, y: g.LeakyRelu(y, alpha=0.3),
    "QuickGelu": lambda g, y: g.QuickGelu(y, domain="com.microsoft"),
    "residual": lambda g, y: g.any_order("Add", y, g.Neg(g.feed(2, 20, 70))),
    "larger residual": lambda g, y: g.Add(y, g.feed(3, 1, 1, 70)),
}


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("ending", ENDINGS)
def test_a_dense_layer_is_one_step(ending, seed):
    g = graph(seed)
    depth = pick(g.rng, 9, 600)
    x, w, bias = g.feed(2, 20, depth), g.weights(depth, 70), g.weights(70)
    if seed < 4:
        y = g.any_order("Add", g.MatMul(x, w), bias.reshape(pick(g.rng, (70,), (1, 1, 70))))
    else:
        y = g.Gemm(
            g.Reshape(x, [-1, depth]), w.T if seed % 2 else w, bias, transB=seed % 2, alpha=0.5
        )
        y = g.Reshape(y, [-1, 20, 70])
    steps = g.steps("dense_epilogue", ENDINGS[ending](g, y), open_axes=seed % 2)
    assert [each for each in steps if each not in ("Neg", "Cast")] == [
        "MatMul" if seed < 4 else "Gemm"
    ]


def test_a_residual_may_be_the_layer_s_own_input():
    g = graph(0)
    x = g.Neg(g.feed(40, 600))
    y = g.Add(g.MatMul(x, g.weights(600, 600)), x)
    assert g.steps("dense_epilogue", y) == ["Neg", "MatMul"]


def test_halves_are_rounded_only_at_the_ends_and_where_the_model_casts():
    g = Graph(0, np.float16)
    x, w = g.feed(40, 30), g.weights(30, 70)
    y = g.Sub(g.Transpose(g.Sub(g.MatMul(x, w), 8.0)), -8.0)
    assert g.steps("wide_halves", y).count("Cast") == 2
    rounded = g.Cast(
        g.Cast(g.Cast(y, to=TensorProto.FLOAT), to=TensorProto.FLOAT16), to=TensorProto.FLOAT
    )
    model = graph_model(g.nodes, g.feeds, [y, rounded], g.constants)
    got, widened = Plan(model, threads=1).run(g.feeds)
    exact = (g.feeds[x].astype(float) @ w.astype(float)).T
    np.testing.assert_allclose(got, exact, rtol=2**-11, atol=2e-6)
    np.testing.assert_array_equal(widened, got)
