"""Subgraphs, local functions, sequences and optionals."""

import numpy as np
import onnx.parser
import pytest

from onnx_light import Evaluator
from support.kernels import check_model, check_node, run_node
from support.random_tensors import ints, pick, random_axis, random_shape, random_tensor, seeds

X = np.float32([1, -2, 3])


def model_of(text, opset=21):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>'
    return onnx.parser.parse_model(header + text)


NESTED = """
g (int64 n, float[3] x) => (float[3] y, float[?, 3] steps, float[3] doubled) {
  doubled = Add(x, x)
  go = Constant<value = bool {1}>()
  y, steps = Loop(n, go, doubled) <body = outer (int64 i, bool c, float[3] total)
                                          => (bool c2, float[3] next, float[3] step) {
    c2 = Identity(c)
    two = Constant<value = int64 {2}>()
    early = Less(i, two)
    step = If(early) <
      then_branch = a () => (float[3] p) { p = Add(total, doubled) },
      else_branch = b () => (float[3] q) {
        q = Loop(i, c, total) <body = inner (int64 j, bool d, float[3] t) => (bool d2, float[3] u) {
          d2 = Identity(d)
          u = local.Shift<by = 0.5>(t, x)
        }>
      }>
    next = Neg(step)
  }>
}
<domain: "local", opset_import: ["": 21]>
Shift<by>(a, b) => (c) {
  k = Constant<value_float: float = @by>()
  shifted = Add(a, k)
  c = Sub(shifted, b)
}
"""


@pytest.mark.parametrize("trips", [0, 1, 5])
def test_nested_subgraphs_see_outer_values_and_call_local_functions(trips):
    total, steps = 2 * X, []
    for i in range(trips):
        steps.append(total + (2 * X if i < 2 else i * (0.5 - X)))
        total = -steps[-1]
    expected = [total, np.float32(steps).reshape(trips, 3), 2 * X]
    check_model(model_of(NESTED), {"n": ints(trips), "x": X}, expected=expected)


COUNTING = """
g (int64 n, bool go, int64 stop) => (int64[?] seen) {
  seen = Loop(%s) <body = b (int64 i, bool c) => (bool again, int64 copy) {
    again = Less(i, stop)
    copy = Identity(i)
  }>
}
"""


@pytest.mark.parametrize(
    ("inputs", "n", "go", "trips"),
    [
        ("n, go", 5, True, 5),
        ("n, go", 2**63 - 1, True, 71),
        ("n, go", 5, False, 0),
        ("n, go", -1, True, 0),
        ('"", go', 0, True, 71),
        ('n, ""', 80, False, 80),
    ],
)
def test_a_loop_ends_by_its_count_or_its_condition(inputs, n, go, trips):
    feeds = {"n": ints(n), "go": np.array(go), "stop": ints(70)}
    check_model(model_of(COUNTING % inputs), feeds, expected=[np.arange(trips)])


def test_a_loop_grows_a_sequence_and_scatters_without_changing_what_it_captured():
    model = model_of("""
    g (int64 n, float[3] x) => (float[?] joined, float[3] base) {
      base = Neg(x)
      none = SequenceEmpty()
      all = Loop(n, "", none) <body = b (int64 i, bool c, seq(float[3]) s)
                                     => (bool c2, seq(float[3]) s2) {
        c2 = Identity(c)
        one = Constant<value_ints = [1]>()
        at = Reshape(i, one)
        nine = Constant<value_floats = [9.0]>()
        marked = ScatterElements(base, at, nine)
        s2 = SequenceInsert(s, marked)
      }>
      joined = ConcatFromSequence<axis = 0>(all)
    }""")
    expected = [np.where(np.eye(3), np.float32(9), -X).ravel(), -X]
    check_model(model, {"n": ints(3), "x": X}, expected=expected)


def test_a_scan_output_that_changes_shape_raises_and_the_next_run_works():
    model = model_of("""
    g (int64 n) => (float[?, ?] y) {
      y = Loop(n, "") <body = b (int64 i, bool c) => (bool c2, float[?] zeros) {
        c2 = Identity(c)
        one = Constant<value_ints = [1]>()
        shape = Add(i, one)
        zeros = ConstantOfShape(shape)
      }>
    }""")
    evaluator = Evaluator(model, 1)
    with pytest.raises(ValueError, match="changed from"):
        evaluator.run(None, {"n": ints(2)})
    assert evaluator.run(None, {"n": ints(1)})[0].tolist() == [[0]]


SUMMING = """b (float[2, 3] total, float[2, 3] a, float[2, 3] b) => (float[2, 3] s, float[2, 3] p) {
  p = Mul(a, total)
  s = Add(total, b)
}"""


@seeds(12)
def test_scan_follows_axes_and_directions_as_onnxruntime_does(seed):
    rng = np.random.default_rng(seed)
    axes, length = [random_axis(rng, 3) for _ in range(3)], pick(rng, 1, 4)
    inputs = {"total": random_tensor(rng, (2, 3), "FLOAT")}
    for name, axis in zip("ab", axes, strict=False):
        inputs[name] = np.moveaxis(random_tensor(rng, (length, 2, 3), "FLOAT"), 0, axis).copy()
    attributes = {
        "body": onnx.parser.parse_graph(SUMMING),
        "num_scan_inputs": 2,
        "scan_input_axes": axes[:2],
        "scan_output_axes": axes[2:],
        "scan_input_directions": rng.integers(0, 2, 2).tolist(),
        "scan_output_directions": [seed % 2],
    }
    check_node("Scan", inputs, attributes, outputs=2, expected="onnxruntime")


def test_a_scan_of_nothing_gives_its_states_back_and_unequal_lengths_raise():
    total, nothing = np.ones((2, 3), np.float32), np.ones((0, 2, 3), np.float32)
    attributes = {"body": onnx.parser.parse_graph(SUMMING), "num_scan_inputs": 2}
    inputs = {"total": total, "a": nothing, "b": nothing}
    check_node("Scan", inputs, attributes, outputs=2, expected=[total, nothing])
    with pytest.raises(ValueError, match="lengths 0 and 1"):
        run_node("Scan", {**inputs, "b": total[None]}, attributes, outputs=2)


@pytest.mark.parametrize("lengths", [None, ints([4, 2])])
def test_the_first_scan_runs_each_sequence_of_a_batch_to_its_own_length(lengths):
    rng = np.random.default_rng(0)
    shapes = {"total": (2, 2, 3), "a": (2, 4, 2, 3), "b": (2, 4, 2, 3)}
    inputs = {"lengths": lengths} | {n: random_tensor(rng, s, "FLOAT") for n, s in shapes.items()}
    body = onnx.parser.parse_graph(SUMMING)
    attributes = {"body": body, "num_scan_inputs": 2, "directions": [0, 1]}
    check_node("Scan", inputs, attributes, outputs=2, opset=8, expected="onnxruntime")


@pytest.mark.parametrize("position", [None, -3, -1, 0, 2])
def test_positions_in_a_sequence_count_as_in_a_python_list(position):
    items = [X, X[:1], X[:2]]
    given = {"position": None if position is None else np.array(position, np.int32)}
    inserted, erased = list(items), list(items)
    inserted.insert(3 if position is None else position, -X)
    taken = erased.pop(-1 if position is None else position)
    check_node("SequenceInsert", {"s": items, "x": -X, **given}, expected=[inserted])
    check_node("SequenceErase", {"s": items, **given}, expected=[erased])
    if position is not None:
        check_node("SequenceAt", {"s": items, **given}, expected=[taken])


@pytest.mark.parametrize(
    ("op_type", "inputs", "message"),
    [
        ("SequenceAt", {"s": [X], "at": ints(1)}, "out of range"),
        ("SequenceInsert", {"s": [X], "x": X, "at": ints(-2)}, "out of range"),
        ("SequenceErase", {"s": []}, "out of range"),
        ("SplitToSequence", {"x": X, "split": ints(0)}, "positive"),
        ("SplitToSequence", {"x": X, "split": ints([4, -1])}, "size -1"),
    ],
)
def test_invalid_positions_and_splits_raise(op_type, inputs, message):
    with pytest.raises(ValueError, match=message):
        run_node(op_type, inputs)


@seeds(15)
def test_splitting_to_a_sequence_and_joining_it_undo_each_other(seed):
    rng = np.random.default_rng(seed)
    x = random_tensor(rng, random_shape(rng, 2, 4, empty=False))
    axis, size = random_axis(rng, x.ndim), pick(rng, 1, 2, 5)
    slices, parts = (
        list(np.moveaxis(x, axis, 0)),
        np.split(x, range(size, x.shape[axis], size), axis),
    )
    check_node("SplitToSequence", {"x": x}, {"axis": axis, "keepdims": 0}, expected=[slices])
    check_node("SplitToSequence", {"x": x, "size": ints(size)}, {"axis": axis}, expected=[parts])
    check_node("ConcatFromSequence", {"s": slices}, {"axis": axis, "new_axis": 1}, expected=[x])
    check_node("ConcatFromSequence", {"s": parts}, {"axis": axis}, expected=[x])


def test_an_empty_optional_has_no_element_to_get():
    asking = "g (optional(float[3]) x) => (bool y) { y = OptionalHasElement(x) }"
    check_model(model_of(asking), {"x": None}, expected=[np.array(False)])
    getting = "g (optional(float[3]) x) => (float[3] y) { y = OptionalGetElement(x) }"
    with pytest.raises(ValueError, match="optional is empty"):
        Evaluator(model_of(getting), 1).run(None, {"x": None})
