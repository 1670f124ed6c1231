"""Whether the outputs that were timed are right."""

from collections.abc import Callable

import ml_dtypes
import numpy as np

from onnx_light.cases.case import Case, Value
from onnx_light.cases.tensors import compare_outputs

__all__ = ["check_against_baseline", "check_against_expected"]

# Reordering a sum moves each result by a few units of rounding at the scale of its terms, which
# for a result near zero is far more than any relative tolerance allows.
_ROUNDING_UNITS = 64
_WIDEST_RELATIVE_ROUNDING = 2**-7


def check_against_expected(case: Case, outputs: list[list[Value]]) -> str | None:
    """The first difference from the case's expected outputs."""
    for index, (data_set, actual) in enumerate(zip(case.data_sets, outputs, strict=True)):
        if data_set.expected is not None:
            difference = compare_outputs(actual, data_set.expected, case.rtol, case.atol)
            if difference:
                return f"Data set {index}: {difference}" if len(outputs) > 1 else difference
    return None


def check_against_baseline(
    case: Case, outputs: list[list[Value]], run_baseline: Callable[[], list[list[Value]]]
) -> str | None:
    """The first difference, beyond rounding, from what the baseline's values compute."""
    baseline = run_baseline()
    difference = _first_difference(case, outputs, baseline)
    # A model that draws random numbers differs from itself, and so proves nothing.
    if difference is None or _first_difference(case, run_baseline(), baseline):
        return None
    return f"Differs from the baseline's outputs: {difference}"


def _first_difference(
    case: Case, outputs: list[list[Value]], baseline: list[list[Value]]
) -> str | None:
    for actual, expected in zip(outputs, baseline, strict=True):
        for output, value, reference in zip(case.model.graph.output, actual, expected, strict=True):
            atol = max(case.atol, _rounding(reference))
            if difference := compare_outputs([value], [reference], case.rtol, atol):
                return f"{output.name!r}, {difference}"
    return None


def _rounding(value: Value) -> float:
    if isinstance(value, list):
        return max(map(_rounding, value), default=0.0)
    try:
        epsilon = float(ml_dtypes.finfo(value.dtype).eps)
    except (AttributeError, ValueError):
        return 0.0
    scale = float(np.abs(value[np.isfinite(value)]).max(initial=0))
    return scale * min(epsilon * _ROUNDING_UNITS, _WIDEST_RELATIVE_ROUNDING)
