import onnx
import pytest

from onnx_light.cases.builtin import builtin_cases
from support.kernels import check_model


@pytest.mark.parametrize("name", [n for n, case in builtin_cases().items() if not case.benchmark])
def test_a_builtin_case_is_a_valid_model_and_passes_on_every_instruction_set(name):
    case = builtin_cases()[name].materialize()
    onnx.checker.check_model(case.model, full_check=True)
    (data,) = case.data_sets
    check_model(case.model, data.inputs, expected=data.expected, rtol=case.rtol, atol=case.atol)
