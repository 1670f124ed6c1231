import pytest

from onnx_light import Evaluator
from onnx_light.cases.loading import load_case
from onnx_light.cases.selection import select_cases
from onnx_light.cases.tensors import compare_outputs
from onnx_light.records.run import CaseQuery


def node_cases(regex):
    return [load_case(ref) for ref in select_cases(CaseQuery(regex=regex, source="node")).cases]


@pytest.mark.parametrize(
    ("regex", "faults"),
    [
        ("^test_bernoulli", [lambda y: 1 - y, lambda y: 0 * y, lambda y: y[::-1]]),
        ("^test_dft_inverse(_opset19)?$", [lambda y: y * 1.002, lambda y: y + 1e-6]),
    ],
)
def test_a_corrected_case_gives_its_reason_passes_and_still_catches_a_wrong_kernel(regex, faults):
    for case in node_cases(regex):
        (data,) = case.data_sets
        (y,) = Evaluator(case.model, 1).run(None, data.inputs)
        assert "ONNX's expected outputs" in case.note
        assert compare_outputs([y], data.expected, *case.tolerance) is None
        assert all(compare_outputs([fault(y)], data.expected, *case.tolerance) for fault in faults)


def test_sound_cases_keep_onnxs_own_data():
    assert not any(case.note for case in node_cases("^test_dft(_axis)?$"))
