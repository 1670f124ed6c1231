import re

import onnx
import pytest

from onnx_light.cases.builtin import builtin_cases
from onnx_light.cases.case import ONNX_TOLERANCE
from onnx_light.runtime.registry import INTERNAL_DOMAIN, kernels
from support.kernels import check_model


@pytest.mark.parametrize("name", [n for n, case in builtin_cases().items() if not case.benchmark])
def test_a_builtin_case_is_a_valid_model_and_passes_on_every_instruction_set(name):
    case = builtin_cases()[name].materialize()
    # onnxruntime puts this operator in ONNX's own domain, where the checker refuses it.
    if "SimplifiedLayerNormalization" not in builtin_cases()[name].operators:
        onnx.checker.check_model(case.model, full_check=True)
    (data,) = case.data_sets
    rtol, atol = case.tolerance or ONNX_TOLERANCE
    check_model(case.model, data.inputs, expected=data.expected, rtol=rtol, atol=atol)


def test_every_operator_has_a_case_and_a_benchmark_unless_it_touches_no_element():
    operators = {kernel.name for kernel in kernels() if kernel.domain != INTERNAL_DOMAIN}
    covered = {False: set(), True: set()}
    for case in builtin_cases().values():
        if case.kind == "node" or not case.benchmark:
            covered[case.benchmark].update(case.operators)
    assert operators - covered[False] == set()
    views = re.compile("Constant|Flatten|If|Optional.*|Reshape|Sequence.*|Shape|Size|(Uns|S)queeze")
    assert [name for name in operators - covered[True] if not views.fullmatch(name)] == []
