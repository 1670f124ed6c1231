import ml_dtypes
import numpy as np
import pytest
from onnx.backend.test.runner import Runner

from onnx_light.cases.case import Case, DataSet
from onnx_light.cases.identity import case_hash
from onnx_light.cases.shapes import input_shapes
from onnx_light.cases.tensors import compare_outputs
from support.own_cases import floats, unary_model, weighted_model

INF, NAN = np.inf, np.nan


def compare(got, wanted, rtol=1e-3, atol=1e-7):
    return compare_outputs([got], [wanted], rtol, atol)


@pytest.mark.parametrize(
    ("got", "wanted"),
    [
        (floats(NAN, INF, -INF, -0.0, 1.0009), floats(-NAN, INF, -INF, 0.0, 1)),
        (np.float32(2), np.array(2, np.float32)),
        (np.zeros((0, 3)), np.zeros((0, 3))),
        (np.arange(6).reshape(2, 3).T, np.arange(6).reshape(2, 3).T.copy()),
        (np.array([b"\xc3\xa9"], object), np.array(["é"])),
        (np.array([1 + 1.0001j], np.complex64), np.array([1 + 1j], np.complex64)),
        ([floats(1), floats(2, 3)], [floats(1), floats(2, 3)]),
        ({"a": floats(1)}, {b"a": floats(1)}),
        (None, None),
    ],
)
def test_right_outputs_pass(got, wanted):
    assert compare(got, wanted) is None


@pytest.mark.parametrize(
    ("got", "wanted", "words"),
    [
        (floats(1), np.ones(1), "got type float32, expected float64"),
        (floats(1), floats(1).reshape(1, 1), "got shape [1], expected [1, 1]"),
        (floats(1, NAN), floats(NAN, 1), "2 of 2 elements differ"),
        (floats(INF), floats(-INF), "got inf, expected -inf"),
        (floats(3e38), floats(INF), "expected inf"),
        (floats(3e38), floats(-3e38), "off by 6e+38"),
        (np.array([2**62 + 1]), np.array([2**62]), str(2**62 + 1)),
        (np.array([True]), np.array([False]), "got True, expected False"),
        (np.array([7], ml_dtypes.int4), np.array([-8], ml_dtypes.int4), "got 7, expected -8"),
        (np.array(["a"], object), np.array(["A"], object), "got 'a', expected 'A'"),
        ([floats(1)], [floats(1), floats(1)], "a sequence of 1, expected a sequence of 2"),
        ([floats(1), floats(5)], [floats(1), floats(1)], "item 1"),
        (floats(1), [floats(1)], "got a tensor"),
        ([], None, "expected an empty optional"),
        ({1: floats(1)}, {2: floats(1)}, "only one of the maps"),
    ],
)
def test_wrong_outputs_are_explained(got, wanted, words):
    assert words in compare(got, wanted)


def test_a_missing_output_is_wrong():
    assert compare_outputs([], [floats(1)], 1, 1) == "got 0 outputs, expected 1"


def test_the_worst_element_of_a_large_tensor_is_named():
    wanted = np.ones((1000, 101), np.float32)
    got = wanted.copy()
    got[0, 1], got[999, 100] = 1.5, 3
    assert "2 of 101000 elements differ; at [999, 100] got 3.0, expected 1.0 (off by 2," in compare(
        got, wanted
    )


@pytest.mark.parametrize(
    "dtype", [np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, np.float32, np.float64]
)
def test_the_verdict_is_that_of_onnxs_own_runner(dtype):
    random = np.random.default_rng(0)
    verdicts = set()
    for _ in range(150):
        value = random.normal() * 10 ** random.uniform(-7, 2)
        wanted = np.array([value]).astype(dtype)
        got = np.array([value * (1 + random.normal() * 10 ** random.uniform(-4, 0))]).astype(dtype)
        try:
            Runner.assert_similar_outputs([wanted], [got], 1e-3, 1e-7)
            accepted = True
        except AssertionError:
            accepted = False
        assert (compare(got, wanted) is None) == accepted, (got, wanted)
        verdicts.add(accepted)
    assert verdicts == {True, False}


def case_of(*inputs, operator="Abs"):
    return Case("case", unary_model(operator), [DataSet(values, None) for values in inputs])


def test_shapes_keep_their_names_and_data_sets():
    case = case_of({"x": floats(1, 2), "s": [floats(1)], "o": None}, {"x": np.float32(1)})
    assert input_shapes(case) == [{"x": [2], "s": [[1]], "o": None}, {"x": []}]


def test_the_hash_follows_the_model_and_every_aspect_of_the_inputs():
    x = np.zeros((2, 3), np.float32)
    cases = [
        case_of({"x": x}, operator="Neg"),
        case_of({"x": x}, {"x": x}),
        case_of({"z": x}),
        *(Case("case", weighted_model(weights), []) for weights in (x, x + 1)),
        *(case_of({"x": v}) for v in (x, x + 1, x.T, x.view(np.int32), [x], None, np.array(["a"]))),
    ]
    assert len(set(map(case_hash, cases))) == len(cases)
    assert case_hash(case_of({"x": np.asfortranarray(x + 1)})) == case_hash(case_of({"x": x + 1}))
