import itertools

import numpy as np
from onnx import helper

from onnx_light.cases.case import Case, DataSet
from onnx_light.measure.verification import check_against_baseline, check_against_expected

MODEL = helper.make_model(
    helper.make_graph([], "g", [], [helper.make_empty_tensor_value_info("y")])
)
BARE = Case("bare", MODEL, [DataSet({}, None)])


def outputs(*values, dtype=np.float32):
    return [[np.array(values, dtype)]]


def test_a_wrong_second_data_set_is_named():
    right, wrong = outputs(1.0)[0], outputs(2.0)[0]
    case = Case("two", MODEL, [DataSet({}, right), DataSet({}, right)])
    assert check_against_expected(case, [right, right]) is None
    assert check_against_expected(case, [right, wrong]).startswith("Data set 1")


def test_a_candidate_may_differ_from_the_baseline_by_rounding_at_the_outputs_scale():
    assert check_against_baseline(BARE, outputs(100, 1e-5), lambda: outputs(100, -1e-5)) is None
    difference = check_against_baseline(BARE, outputs(100, 0.01), lambda: outputs(100, 0))
    assert "baseline" in difference and "'y'" in difference


def test_integers_must_equal_the_baselines():
    assert check_against_baseline(
        BARE, outputs(10**9 + 1, dtype=np.int64), lambda: outputs(10**9, dtype=np.int64)
    )


def test_a_model_that_differs_from_itself_is_no_mismatch():
    draws = itertools.count(1)
    assert check_against_baseline(BARE, outputs(0), lambda: outputs(next(draws))) is None
