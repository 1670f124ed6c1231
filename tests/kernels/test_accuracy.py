import numpy as np
import pytest

from onnx_light.runtime.registry import available_isas
from support.accuracy import EXACT, floats_by_bits, stated_bounds, ulp_errors, worst_errors


def arguments():
    """All magnitudes, the range that models use, and the neighbours of every special point."""
    tiny, huge = np.finfo(np.float32).tiny, np.finfo(np.float32).max
    edges = [0, tiny, 0.5, 1, 2 / 3, np.pi / 2, np.pi, 87.3365, 88.72284, 89.41599, 103.972, huge]
    around = np.float32(edges).view(np.int32)[:, None] + np.arange(-8, 9, dtype=np.int32)
    near = around.view(np.float32).ravel()
    usual = np.random.default_rng(0).normal(0, 3, 30_000).astype(np.float32)
    return np.concatenate([floats_by_bits(0, 1 << 32, 65_521), usual, near, -near])


@pytest.mark.parametrize("op_type", EXACT)
def test_a_function_keeps_its_stated_bound_on_every_instruction_set(op_type):
    for isa, (error, x) in worst_errors(op_type, arguments(), available_isas()).items():
        assert error <= stated_bounds()[op_type], f"{isa} at {x!r}"


def test_the_page_states_a_bound_for_exactly_the_functions_that_are_tested():
    assert stated_bounds().keys() == EXACT.keys()


@pytest.mark.parametrize(
    ("got", "exact", "error"),
    [
        (1 + 2**-22, 1, 2),
        (2**-149, 0, 1),
        (np.inf, 1e300, 0),
        (np.nan, np.nan, 0),
        (1, np.nan, np.inf),
        (np.nan, 1, np.inf),
        (3.4e38, np.inf, np.inf),
        (0.0, -0.0, np.inf),
    ],
)
def test_the_measure_counts_steps_and_forgives_no_wrong_special_value(got, exact, error):
    assert ulp_errors(np.float32([got]), np.float64([exact]))[0] == error
