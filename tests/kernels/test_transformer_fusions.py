"""Each pass fires on what exporters write, and changes no result."""

import itertools

import numpy as np
import pytest
from onnx import TensorProto, helper

from onnx_light.cases.builtin.models import graph_model
from onnx_light.runtime.plan import Plan
from support.microsoft import normal, pick

LOWEST = float(np.finfo(np.float32).min)


class Graph:
    """`g.Add(x, 1.0)` adds a node. Floats, lists of integers and arrays become constants."""

    def __init__(self, seed, dtype=np.float32):
        self.rng, self.dtype = np.random.default_rng(seed), dtype
        self.nodes, self.feeds, self.constants = [], {}, {}
        self.names = (f"v{i}" for i in itertools.count())

    def __getattr__(self, op_type):
        def add(*inputs, outputs=1, **attributes):
            names = [next(self.names) for _ in range(outputs)]
            self.nodes.append(
                helper.make_node(op_type, map(self.name, inputs), names, **attributes)
            )
            return names[0] if outputs == 1 else names

        return add

    def name(self, value):
        if isinstance(value, str):
            return value
        name = next(self.names)
        self.constants[name] = np.asarray(value, self.dtype if isinstance(value, float) else None)
        return name

    def weights(self, *shape):
        return normal(self.rng, self.dtype, *shape, scale=shape[0] ** -0.5 if shape[1:] else 1)

    def feed(self, *shape, value=None):
        name = next(self.names)
        self.feeds[name] = normal(self.rng, self.dtype, *shape) if value is None else value
        return name

    def any_order(self, op_type, *operands):
        """In a random order and association."""
        operands = [operands[i] for i in self.rng.permutation(len(operands))]
        while len(operands) > 1:
            i = self.rng.integers(len(operands) - 1)
            operands[i : i + 2] = [getattr(self, op_type)(*operands[i : i + 2])]
        return operands[0]

    def steps(self, switched, *outputs, open_axes=0):
        """The operators that run, once results with the pass on and off have been compared."""
        opsets = {"": 18 if any(n.op_type == "ReduceMean" for n in self.nodes) else 24}
        model = graph_model(
            self.nodes, self.feeds, outputs, self.constants, opsets | {"com.microsoft": 1}
        )
        for each in model.graph.input:
            for axis, dim in enumerate(each.type.tensor_type.shape.dim[:open_axes]):
                dim.dim_param = f"{each.name}_{axis}"
        plan, plain = (Plan(model, threads=2, passes={switched: on}) for on in (True, False))
        tolerance = 2e-2 if self.dtype == np.float16 else 2e-5
        expected = plain.run(self.feeds)
        for _ in range(3):  # Before and after the plan is bound to these shapes.
            for got, wanted in zip(plan.run(self.feeds), expected, strict=True):
                np.testing.assert_allclose(got, wanted, tolerance, tolerance, strict=True)
        self.plain_steps = [step.op_type for step in plain.steps(self.feeds)]
        return [step.op_type for step in plan.steps(self.feeds) if step.op_type != "Reshape"]


def graph(seed):
    return Graph(seed, np.float16 if seed % 4 == 3 else np.float32)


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


@pytest.mark.parametrize("op_type", ["LayerNormalization", "RMSNormalization"])
@pytest.mark.parametrize("keeps_sum", [False, True])
def test_a_residual_sum_joins_its_normalisation(op_type, keeps_sum):
    g = graph(0)
    total = g.Add(g.Neg(g.feed(2, 40, 20)), g.Neg(g.feed(2, 40, 20)))
    y = getattr(g, op_type)(total, *(g.weights(20) for _ in range(1 + ("Layer" in op_type))))
    steps = g.steps("residual_normalization", *[y, total][: 1 + keeps_sum])
    assert "Add" not in steps and steps[-1].startswith("Skip")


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
