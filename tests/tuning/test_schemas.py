"""What holds for every tuning schema, present and future."""

import numpy as np
import pytest

from onnx_light.cases.builtin import builtin_cases
from onnx_light.cases.builtin.variants import build_variant
from onnx_light.cases.case import ONNX_TOLERANCE
from onnx_light.cases.loading import load_case
from onnx_light.cases.tensors import compare_outputs
from onnx_light.records.task import CaseRef, Variant
from onnx_light.runtime.plan import Plan
from onnx_light.runtime.registry import tuning_schemas
from onnx_light.sweep.calibration.choices import evenly
from onnx_light.sweep.calibration.ladder import find_candidates

BY_KERNEL = {}
for each in sorted(tuning_schemas(), key=lambda schema: schema.element_type != "FLOAT"):
    BY_KERNEL.setdefault(each.kernel, []).append(each)


def smallest_first(schema):
    found = find_candidates(schema, with_shapes=False)
    return [*reversed(found.ladder), *found.shapes]


def run(case, schema, values):
    plan = Plan(case.model, threads=3, tuning={(schema.kernel, schema.element_type): values})
    outputs = plan.run(case.data_sets[0].inputs)
    assert (schema.kernel, schema.element_type) in plan.kernels_used()
    return outputs, plan.counters()


def changes_execution(ref, schema, parameter):
    variant = ref.variant or Variant(template=ref.name)
    case = build_variant(ref.name, variant) if ref.kind == "node" else load_case(ref)
    low, counters = run(case, schema, {parameter.name: parameter.minimum})
    high, other_counters = run(case, schema, {parameter.name: parameter.maximum})
    rtol, atol = case.tolerance or ONNX_TOLERANCE
    assert compare_outputs(low, high, rtol, max(atol, 1e-5)) is None, ref.name
    return counters != other_counters


@pytest.mark.parametrize("kernel", BY_KERNEL)
def test_each_parameter_changes_how_the_kernel_runs_and_not_its_result(kernel):
    schema = BY_KERNEL[kernel][0]
    cases = smallest_first(schema)
    for parameter in schema.parameters:
        tried = [*cases[::4], *cases]
        assert any(changes_execution(ref, schema, parameter) for ref in tried), parameter.name


@pytest.mark.parametrize("kernel", BY_KERNEL)
def test_other_element_types_get_cases_of_several_sizes_to_calibrate_on(kernel):
    sampled = evenly(BY_KERNEL[kernel], 3)[1:]
    lacking = [s.element_type for s in sampled if len(smallest_first(s)) < 2]
    assert not lacking, f"Declare a benchmark case of {kernel} that can run on these types."


def test_a_resized_case_keeps_its_oracle_and_gets_new_data_for_a_new_seed():
    (size,) = builtin_cases()["test_cc_abs_benchmark"].inputs["x"].shape
    variant = Variant(template="test_cc_abs_benchmark", sizes={size: 100})
    ref = CaseRef(name="small", source="builtin", variant=variant)
    first, second = (load_case(ref, seed).data_sets[0] for seed in (0, 1))
    assert first.inputs["x"].shape == (100,)
    np.testing.assert_array_equal(first.expected[0], np.abs(first.inputs["x"]))
    assert not np.array_equal(first.inputs["x"], second.inputs["x"])
