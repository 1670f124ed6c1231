import itertools

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from onnx_light import Evaluator
from onnx_light.cases.builtin.inputs import numpy_type
from onnx_light.cases.builtin.models import graph_model, node_model

X = np.arange(6, dtype=np.float32).reshape(2, 3)


def negation():
    return Evaluator(node_model("Neg", {"x": X}))


def identity(declared):
    values = [[helper.make_value_info(name, declared)] for name in "xy"]
    graph = helper.make_graph([helper.make_node("Identity", ["x"], ["y"])], "g", *values)
    return Evaluator(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 25)]))


def test_it_loads_a_path_with_external_weights(tmp_path):
    model = node_model("Add", {"x": X, "w": X}, constants=["w"])
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    for path in (tmp_path / "m.onnx", str(tmp_path / "m.onnx")):
        assert np.array_equal(Evaluator(path).run(None, {"x": X})[0], 2 * X)


def test_outputs_come_in_the_order_asked_for():
    nodes = [helper.make_node("Neg", ["x"], ["minus"]), helper.make_node("Abs", ["x"], ["plus"])]
    evaluator = Evaluator(graph_model(nodes, {"x": X}, ["minus", "plus"]))
    plus, minus = evaluator.run(["plus", "minus"], {"x": X})
    assert np.array_equal(plus, X) and np.array_equal(minus, -X)
    with pytest.raises(ValueError, match="Did you mean minus"):
        evaluator.run(["minsu"], {"x": X})


def test_outputs_share_memory_with_nothing_and_outlive_the_evaluator():
    nodes = [helper.make_node("Identity", ["x"], ["same"]), helper.make_node("Neg", ["x"], ["y"])]
    evaluator = Evaluator(graph_model(nodes, {"x": X}, ["x", "same", "w", "y", "y"], {"w": X}))
    first = evaluator.run(None, {"x": X})
    for output in first:
        output += 100
    second = evaluator.run(None, {"x": X})
    del evaluator
    assert not any(
        np.shares_memory(*pair) for pair in itertools.combinations([X, *first, *second], 2)
    )
    for before, after, expected in zip(first, second, [X, X, X, -X, -X], strict=True):
        assert np.array_equal(before, expected + 100) and np.array_equal(after, expected)


def misaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "x",
    [
        np.asfortranarray(X),
        np.repeat(X, 2, axis=1)[:, ::2],
        X[::-1].copy()[::-1],
        X.astype(">f4"),
        misaligned(X),
        X.tolist(),
    ],
    ids=["fortran", "strided", "reversed", "big-endian", "misaligned", "lists"],
)
def test_an_input_may_have_any_layout(x):
    assert np.array_equal(negation().run(None, {"x": x})[0], -X)


@pytest.mark.parametrize(
    ("feeds", "message"),
    [
        ({}, "'x' is missing"),
        ({"X": X}, r"no input 'X'; it takes \['x'\]"),
        ({"x": X, "z": X}, "no input 'z'"),
        ({"x": X.astype(np.float64)}, "'x': expected FLOAT, not DOUBLE"),
        ({"x": X.T}, r"'x': expected shape \[2, 3\], not \[3, 2\]"),
        ({"x": X.ravel()}, r"not \[6\]"),
        ({"x": None}, "not None"),
        ({"x": "text"}, "not STRING"),
        ({"x": X.astype("timedelta64[s]")}, "no element type"),
    ],
)
def test_a_wrong_feed_is_named(feeds, message):
    with pytest.raises(ValueError, match=message):
        negation().run(None, feeds)


def test_plain_numbers_that_the_declared_type_cannot_hold_are_refused():
    evaluator = identity(helper.make_tensor_type_proto(TensorProto.UINT8, None))
    assert evaluator.run(None, {"x": [0, 255]})[0].tolist() == [0, 255]
    for x in ([256], [-1], [0.5]):
        with pytest.raises(ValueError, match="UINT8"):
            evaluator.run(None, {"x": x})


@pytest.mark.parametrize("threads", [0, -1, 10**6])
def test_an_impossible_thread_count_is_refused(threads):
    with pytest.raises(ValueError, match="threads"):
        Evaluator(node_model("Neg", {"x": X}), threads)


@pytest.mark.parametrize("name", [name for name, number in TensorProto.DataType.items() if number])
def test_every_element_type_comes_back_as_it_went_in(name):
    texts = np.array(["", "é\0日本", "x" * 100], object)
    x = texts if name == "STRING" else np.float32([1, 1, 0]).astype(numpy_type(name))
    declared = helper.make_tensor_type_proto(TensorProto.DataType.Value(name), [3])
    (y,) = identity(declared).run(None, {"x": x})
    assert y.dtype == x.dtype
    assert y.tolist() == x.tolist() if name == "STRING" else y.tobytes() == x.tobytes()


def test_a_tensor_may_have_any_rank():
    x = np.arange(8, dtype=np.float32).reshape(2, *[1] * 20, 4)
    (y,) = Evaluator(node_model("Add", {"a": x, "b": x[0]})).run(None, {"a": x, "b": x[0]})
    assert np.array_equal(y, x + x[0])


def test_sequences_optionals_and_maps_are_lists_none_and_dicts():
    tensor = helper.make_tensor_type_proto(TensorProto.FLOAT, None)
    optional = identity(helper.make_optional_type_proto(helper.make_sequence_type_proto(tensor)))
    ((first, second),) = optional.run(None, {"x": [X, X[0]]})
    assert np.array_equal(first, X) and np.array_equal(second, X[0])
    assert not np.shares_memory(first, X)
    assert optional.run(None, {"x": None}) == optional.run(None, {}) == [None]
    mapping = identity(helper.make_map_type_proto(TensorProto.STRING, tensor))
    assert mapping.run(None, {"x": {"a": 1.5, "b": 2.0}}) == [{"a": 1.5, "b": 2.0}]
