"""What each general pass achieves, and plans for the shapes that are fed."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx import numpy_helper

from onnx_light import Evaluator
from onnx_light.errors import UsageError
from onnx_light.runtime.native import native
from onnx_light.runtime.plan import Plan
from support.graphs import NO_PASSES, operators, parse

X = np.random.default_rng(0).standard_normal((2, 3, 8), np.float32)
CONSTANTS = """<int64 first = {0}, int64 second = {1}, int64 last = {-1}, int64[1] front = {0},
    int64[2] heads = {2, 4}, int64[2] rows = {-1, 8}, int64[1] open = {-1}, float one = {1},
    float half = {0.5}, float root = {1.4142135}, bool yes = {1}>"""
SPLIT_HEADS = """s = Shape(x)  a = Gather(s, first)  b = Gather(s, second)  c = Unsqueeze(a, front)
    d = Unsqueeze(b, front)  t = Concat<axis = 0>(c, d, heads)  y = Reshape(x, t)"""
GATE = "d = Div(x, root)  e = Erf(d)  g = Add(one, e)"


def model_of(nodes):
    return parse(f"g (float[n, m, 8] x) => (float y) {CONSTANTS} {{ {nodes} }}")


@pytest.mark.parametrize(
    ("name", "nodes", "left"),
    [
        ("dead_code", "a = Exp(x)  b = Neg(a)  y = Abs(x)", ["Abs"]),
        ("common_subexpressions", "a = Exp(x)  b = Exp(x)  y = Max(a, b)", ["Exp", "Max"]),
        ("no_ops", "a = Identity(x)  b = Mul(one, a)  c = Cast<to = 1>(b)  y = Abs(c)", ["Abs"]),
        ("no_ops", "a = Abs(x)  y = Dropout(a)", ["Abs"]),
        ("views", SPLIT_HEADS, ["Reshape"]),
        ("views", "a = Unsqueeze(x, front)  b = Flatten(a)  y = Reshape(b, rows)", ["Reshape"]),
        (
            "views",
            "a = Transpose<perm = [1, 2, 0]>(x)  b = Transpose<perm = [2, 0, 1]>(a)  y = Abs(b)",
            ["Abs"],
        ),
        (
            "constant_folding",
            "s = Shape(x)  a = Gather(s, last)  b = Cast<to = 1>(a)  y = Max(x, b)",
            ["Max"],
        ),
        (
            "known_branches",
            """y = If(yes) <then_branch = a () => (float p) { p = Neg(x) },
                            else_branch = b () => (float q) { q = Abs(x) }>""",
            ["Neg"],
        ),
        ("gelu", f"{GATE}  h = Mul(x, g)  y = Mul(h, half)", ["Gelu"]),
        ("gelu", f"{GATE}  h = Mul(half, x)  y = Mul(g, h)", ["Gelu"]),
        ("gelu", f"{GATE}  h = Mul(g, half)  y = Mul(x, h)", ["Gelu"]),
    ],
)
def test_a_pass_works_without_knowing_the_open_sizes_and_can_be_switched_off(name, nodes, left):
    model = model_of(nodes)
    plan = Plan(model, threads=1, passes={"shape_binding": False})
    assert operators(plan) == left
    assert len(operators(Plan(model, threads=1, passes={name: False}))) > len(left)
    (expected,) = Plan(model, threads=1, passes=NO_PASSES).run({"x": X})
    np.testing.assert_allclose(plan.run({"x": X})[0], expected, atol=1e-6, strict=True)


def test_random_nodes_are_neither_merged_nor_folded():
    nodes = "a = RandomNormal<shape = [9]>()  b = RandomNormal<shape = [9]>()  y = Sub(a, b)"
    plan = Plan(model_of(nodes), threads=1)
    first, second = (plan.run({"x": X})[0] for _ in range(2))
    assert first.any() and not np.array_equal(first, second)


@pytest.mark.parametrize("node", ["Identity(x)", "Cast<to = 1>(x)", "Shape(x)"])
def test_a_model_of_one_node_still_runs_its_kernel(node):
    plan = Plan(model_of(f"y = {node}"), threads=1)
    assert len(operators(plan, {"x": X})) == 1


@pytest.mark.parametrize(
    ("passes", "message"),
    [({"dead_cod": False}, "Did you mean dead_code"), ({"views": "off"}, "True")],
)
def test_a_mistake_in_the_passes_is_refused(passes, message):
    with pytest.raises(UsageError, match=message):
        Evaluator(model_of("y = Abs(x)"), passes=passes)


def test_a_step_names_the_nodes_that_it_stands_for():
    nodes = """[divide] d = Div(x, root)  e = Erf(d)  [add] g = Add(one, e)  h = Mul(x, g)
        [halve] k = Mul(h, half)  [call] y = local.Twice(k) }
        <domain: "local", opset_import: ["": 21]> Twice(a) => (b) { t = Neg(a)  b = Exp(t)"""
    steps = Plan(model_of(nodes), threads=1).steps()
    assert [(step.op_type, step.nodes) for step in steps] == [
        ("Gelu", ["divide", "e", "add", "h", "halve"]),
        ("Neg", ["call"]),
        ("Exp", ["call"]),
    ]
    assert (steps[0].inputs, steps[0].outputs) == (["x"], ["k"])


def test_types_are_known_past_a_node_that_onnx_has_no_schema_for():
    plan = Plan(model_of("a = com.microsoft.QuickGelu(x)  y = Abs(a)"), threads=1)
    assert plan.steps()[-1].output_types == [(1, [-1, -1, 8])]


def scaled_by_size(width=8):
    """Only a plan for the fed shapes can fold the factor."""
    nodes = "p = MatMul(x, w)  s = Size(p)  f = Cast<to = 1>(s)  y = Max(p, f)"
    model = model_of(nodes)
    weights = np.ones((8, width), np.float32)
    model.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    return Plan(model, threads=1)


def rows(count):
    return {"x": np.zeros((count, 1, 8), np.float32)}


def test_the_first_shapes_get_plans_of_their_own_and_all_later_ones_the_generic_plan():
    plan = scaled_by_size()
    for count in [*range(1, 20), 1]:
        assert (plan.run(rows(count))[0] == 8 * count).all()
    assert [count for count in range(1, 20) if "Size" not in operators(plan, rows(count))] == [
        *range(1, 9)
    ]


def test_plans_for_other_shapes_share_the_packed_weights():
    plan, before = scaled_by_size(1 << 16), native.pool_statistics()["live_bytes"]
    for count in range(1, 5):
        assert operators(plan, rows(count)) == ["MatMul", "Max"]
    assert native.pool_statistics()["live_bytes"] - before < 1 << 16


def test_threads_may_bring_new_shapes_at_once():
    plan, counts = scaled_by_size(), [*range(1, 13)] * 5
    with ThreadPoolExecutor(4) as executor:
        assert [*executor.map(lambda n: plan.run(rows(n))[0].max() / 8, counts)] == counts


def test_feeds_that_do_not_suit_the_model_are_refused_and_leave_it_usable():
    plan = Plan(model_of("a = Reshape(x, heads)  y = Abs(a)"), threads=1)
    with pytest.raises(ValueError, match=r"Reshape.*cannot reshape"):
        plan.run(rows(2))
    assert plan.run(rows(1))[0].shape == (2, 4)


@pytest.mark.parametrize(
    ("pad", "pads", "conv", "fuses"),
    [
        ("Pad(x, pads)", "0, 0, 0, 0, 0, 0, 1, 2", "<strides = [2, 2]>", True),
        ("Pad(x, pads, zero)", "0, 0, 4, 1, 0, 0, 0, 5", "<pads = [1, 0, 2, 1]>", True),
        ("Pad(x, pads)", "0, 0, 1, 0, 0, 0, 1, 0", '<auto_pad = "VALID">', True),
        ("Pad(x, pads)", "0, 0, 1, 0, 0, 0, 1, 0", '<auto_pad = "SAME_UPPER">', False),
        ("Pad(x, pads, one)", "0, 0, 1, 1, 0, 0, 1, 1", "", False),
        ('Pad<mode = "edge">(x, pads)', "0, 0, 1, 1, 0, 0, 1, 1", "", False),
        ("Pad(x, pads)", "1, 0, 1, 1, 0, 0, 1, 1", "", False),
        ("Pad(x, pads)", "0, 0, -1, 1, 0, 0, 1, 1", "", False),
    ],
)
def test_only_zeros_around_the_image_become_a_convs_own_padding(pad, pads, conv, fuses):
    constants = f"<int64[8] pads = {{{pads}}}, float zero = {{0}}, float one = {{1}}>"
    nodes = f"p = {pad}  y = Conv{conv}(p, w)"
    model = parse(f"g (float[n, 2, h, v] x) => (float y) {constants} {{ {nodes} }}")
    model.graph.initializer.append(numpy_helper.from_array(X.ravel()[:36].reshape(2, 2, 3, 3), "w"))
    plan, feeds = Plan(model, threads=1), {"x": X.reshape(1, 2, 4, 6)}
    assert (operators(plan) == ["Conv"]) == fuses
    (expected,) = Plan(model, threads=1, passes=NO_PASSES).run(feeds)
    np.testing.assert_allclose(plan.run(feeds)[0], expected, atol=1e-5, strict=True)


def test_layers_with_the_same_weights_pack_them_once():
    weights = np.roll(np.eye(256, dtype=np.float32), 1, axis=1)
    nodes = "a = MatMul(x, w)  b = MatMul(a, w)  c = MatMul(b, w)  y = Gemm<transB = 1>(c, w)"
    model = parse(f"g (float[n, 256] x) => (float y) {{ {nodes} }}")
    model.graph.initializer.append(numpy_helper.from_array(weights, "w"))
    gc.collect()
    before = native.pool_statistics()["live_bytes"]
    plan = Plan(model, threads=1)
    assert native.pool_statistics()["live_bytes"] - before < 3 * weights.nbytes
    x = np.arange(512, dtype=np.float32).reshape(2, 256)
    assert np.array_equal(plan.run({"x": x})[0], np.roll(x, 2, axis=1))
