import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from onnx_light.cases.builtin.models import graph_model
from onnx_light.errors import UnsupportedError
from onnx_light.runtime.plan import Plan
from support.kernels import check_model

X = np.float32([1, -2, 3])


def parse(text, opset=21):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>'
    return onnx.parser.parse_model(header + text)


def run(text, opset=21, **feeds):
    return [each.tolist() for each in Plan(parse(text, opset), threads=1).run(feeds)]


def random_nodes(rng, visible, prefix, depth):
    """Operators that work in place, views, and branches that read the enclosing graphs."""
    nodes, visible = [], list(visible)
    for index in range(rng.integers(2, 10 - 3 * depth)):
        a, b = (visible[-1 - min(rng.geometric(0.5), len(visible)) + 1] for _ in "ab")
        name, choice = f"{prefix}{index}", rng.integers(0, 8 if depth < 2 else 7)
        if choice == 7:
            branches = {
                f"{side}_branch": random_branch(rng, visible, f"{name}{side}", depth + 1)
                for side in ("then", "else")
            }
            nodes.append(helper.make_node("If", [rng.choice(["yes", "no"])], [name], **branches))
        else:
            op_type, *inputs = [
                ("Neg", a),
                ("Abs", a),
                ("Identity", a),
                ("Reshape", a, "shape"),
                ("Add", a, b),
                ("Sub", a, b),
                ("Max", a, b, "weight"),
            ][choice]
            nodes.append(helper.make_node(op_type, inputs, [name]))
        visible.append(name)
    return nodes


def random_branch(rng, visible, prefix, depth):
    nodes = random_nodes(rng, visible, prefix, depth)
    output = helper.make_tensor_value_info(nodes[-1].output[0], onnx.TensorProto.FLOAT, None)
    return helper.make_graph(nodes, prefix, [], [output])


@pytest.mark.parametrize("seed", range(150))
def test_reusing_memory_never_changes_a_value_that_is_still_needed(seed):
    rng = np.random.default_rng(seed)
    x, weight = rng.normal(size=(2, 4, 5)).astype(np.float32)
    nodes = random_nodes(rng, ["weight", "x"], "v", 0)
    outputs = [node.output[0] for node in nodes if node is nodes[-1] or rng.random() < 0.2]
    feeds = {"x": x.copy(), "yes": np.array(True), "no": np.array(False)}
    model = graph_model(nodes, feeds, outputs, {"weight": weight, "shape": np.int64([4, 5])})
    check_model(model, feeds, rtol=0, atol=0)
    plan = Plan(model, threads=1)
    first = plan.run(feeds)
    assert all(map(np.array_equal, first, plan.run(feeds)))
    assert np.array_equal(feeds["x"], x)


def test_one_plan_runs_inputs_of_any_size():
    plan = Plan(parse("g (float[N] x) => (float[N] y) { t = Neg(x) y = Mul(t, x) }"), threads=2)
    for size in (3, 0, 200_000, 1):
        x = np.arange(size, dtype=np.float32)
        assert np.array_equal(plan.run({"x": x})[0], -x * x)


def test_constants_are_folded_and_do_not_count_as_kernels_used():
    text = "g (float[3] x) => (float[3] y) <float w = {-2}> { t = Abs(w) y = Mul(x, t) }"
    plan = Plan(parse(text), threads=1)
    assert plan.kernels_used() == {("Mul", "FLOAT")}
    assert plan.run({"x": X})[0].tolist() == [2, -4, 6]
    assert plan.kernels_used() == {("Mul", "FLOAT")}


BRANCHES = """g (bool c, float[3] x) => (float[3] y) <int64[1] bad = {7}, float[2] w = {1, 2}> {
    y = If(c) <then_branch = a () => (float[3] p) { p = Neg(x) },
               else_branch = b () => (float[3] q) { q = Reshape(w, bad) }> }"""


def test_a_branch_that_is_not_taken_neither_fails_nor_counts():
    plan = Plan(parse(BRANCHES), threads=1)
    assert plan.run({"c": np.array(True), "x": X})[0].tolist() == [-1, 2, -3]
    assert plan.kernels_used() == {("If", "BOOL"), ("Neg", "FLOAT")}
    with pytest.raises(ValueError, match=r"If.*Reshape"):
        plan.run({"c": np.array(False), "x": X})
    assert plan.run({"c": np.array(True), "x": X})[0].tolist() == [-1, 2, -3]


def test_an_initialiser_that_is_also_an_input_can_be_fed_or_left():
    model = parse("g (float[3] x, float w) => (float[3] y) { t = Abs(w) y = Mul(x, t) }")
    model.graph.initializer.append(numpy_helper.from_array(np.float32(-2), "w"))
    plan = Plan(model, threads=1)
    data_sets = [{"x": X}, {"x": X, "w": np.float32(10)}, {"x": X}]
    expected = [[2, -4, 6], [10, -20, 30], [2, -4, 6]]
    assert [plan.run(feeds)[0].tolist() for feeds in data_sets] == expected
    bound = plan.bind(data_sets)
    bound.time(1, 1)
    assert [y.tolist() for (y,) in bound.outputs()] == expected


def test_a_local_function_gets_its_attributes_and_defaults():
    text = """g (float[3] x) => (float[3] y, float[3] z) {
        y = local.Leak<slope = 2.0>(x)  z = local.Leak(x) }
        <domain: "local", opset_import: ["": 21]>
        Leak<slope: float = 0.5>(a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }"""
    assert run(text, x=X) == [[1, -4, 3], [1, -1, 3]]


def test_a_function_that_calls_itself_is_refused():
    text = """g (float[3] x) => (float[3] y) { y = local.Again(x) }
        <domain: "local", opset_import: ["": 21, "local": 1]>
        Again(a) => (b) { b = local.Again(a) }"""
    with pytest.raises(ValueError, match="calls itself"):
        run(text, x=X)


@pytest.mark.parametrize(
    ("node", "opset", "message"),
    [
        ("y = local.Mystery(x)", 21, r"local.Mystery \(opset 1\).*FLOAT"),
        ("y = Exp(x)", 5, r"Exp \(opset 5\).*FLOAT"),
        ("y = Add(x, x)", 999, r"Add \(opset 999\)"),
        ("y = Not(x)", 21, r"Not \(opset 21\).*FLOAT"),
    ],
)
def test_what_has_no_kernel_is_unsupported_by_operator_opset_and_type(node, opset, message):
    with pytest.raises(UnsupportedError, match=message):
        run(f"g (float[3] x) => (float[3] y) {{ {node} }}", opset, x=X)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("y = Add(x, nowhere)", "Add.*'nowhere'"),
        ("z = Neg(x)", "output 'y'"),
        ("[first] y = LeakyRelu<alpha = 1>(x)", "LeakyRelu 'first'.*alpha"),
        ("y, z = Neg(x)", "Neg.*output"),
        ("y = Neg(x, x)", "Neg.*input"),
        ("y = Neg(x) y = Abs(x)", "'y'.*twice"),
        ("y = LeakyRelu<alhpa = 0.5>(x)", "LeakyRelu.*alhpa.*alpha"),
    ],
)
def test_an_invalid_graph_raises_and_says_where(nodes, message):
    with pytest.raises(ValueError, match=message):
        run(f"g (float[3] x) => (float[3] y) {{ {nodes} }}", x=X)


@pytest.mark.parametrize("shape", [[2**40], [2**40, 2**40], [2**31] * 3])
def test_an_absurd_size_raises_instead_of_exhausting_memory(shape):
    text = "g (int64[N] shape) => (float y) { y = ConstantOfShape(shape) }"
    with pytest.raises(ValueError, match=r"memory|too many"):
        run(text, shape=np.int64(shape))


def test_the_timing_loop_stops_at_either_limit_and_runs_at_least_once():
    bound = Plan(parse("g (float[3] x) => (float[3] y) { y = Neg(x) }"), threads=1).bind([{"x": X}])
    assert len(bound.time(7, 60)) == 7
    assert len(bound.time(0, 0)) == 1
    samples = bound.time(10**12, 0.002)
    assert min(samples) > 0
    assert sum(samples[:-1]) < 0.002 <= sum(samples) * (1 + 1e-9)


def test_two_plans_timed_in_turn_on_the_same_arrays_keep_their_own_outputs():
    x = np.arange(100_000, dtype=np.float32)
    texts = [f"g (float[N] x) => (float[N] y) {{ y = {op} }}" for op in ("Neg(x)", "Add(x, x)")]
    negated, doubled = (Plan(parse(text), threads=2).bind([{"x": x}]) for text in texts)
    for bound in (negated, doubled) * 3:
        bound.time(2, 1)
    assert np.array_equal(negated.outputs()[0][0], -x)
    assert np.array_equal(doubled.outputs()[0][0], 2 * x)


def test_tuning_belongs_to_one_plan_and_one_type():
    model = parse("g (float[N] x) => (float[N] y) { y = Neg(x) }")

    def regions(element_type):
        tuning = {("Neg", element_type): {"parallel.minimum_elements": 100}}
        plan = Plan(model, threads=2, tuning=tuning)
        plan.run({"x": np.ones(99, np.float32)})
        plan.run({"x": np.ones(100, np.float32)})
        return plan.counters().parallel_regions

    assert [regions("FLOAT"), regions("DOUBLE")] == [1, 0]
