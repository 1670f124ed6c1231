"""The error of the vector math functions, in units in the last place, against doubles."""

import re
from functools import cache
from pathlib import Path

import numpy as np

from onnx_light.cases.builtin.models import node_model
from onnx_light.runtime.plan import Plan

PAGE = Path(__file__).resolve().parents[2] / "docs" / "accuracy.md"
_LARGEST = float(np.finfo(np.float32).max)


@cache
def _plan(op_type, dtype, isa):
    model = node_model(op_type, {"x": np.zeros(1, dtype)})
    model.graph.input[0].type.tensor_type.ClearField("shape")
    return Plan(model, threads=1, isa=isa)


def evaluate(op_type, x, isa=None):
    return _plan(op_type, x.dtype, isa).run({"x": x})[0]


EXACT = {
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Asin": np.arcsin,
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Atanh": np.arctanh,
    "Cos": np.cos,
    "Cosh": np.cosh,
    # numpy has none. The kernel for doubles calls the C library's, and shares no code with floats.
    "Erf": lambda x: evaluate("Erf", x),
    "Exp": np.exp,
    "Expm1": np.expm1,
    "Log": np.log,
    "Log1p": np.log1p,
    "Reciprocal": np.reciprocal,
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Sin": np.sin,
    "Sinh": np.sinh,
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Sqrt": np.sqrt,
    "Tan": np.tan,
    "Tanh": np.tanh,
}


def stated_bounds():
    """The page is the one place that states them."""
    rows = re.findall(r"^\| (\w+) \| ([\d.]+) \|", PAGE.read_text(), re.MULTILINE)
    return {op_type: float(bound) for op_type, bound in rows}


def floats_by_bits(start, stop, stride):
    return np.arange(start, stop, stride, dtype=np.int64).astype(np.uint32).view(np.float32)


def ulp_errors(got, exact):
    """Infinite where a NaN, an infinity or the sign of a zero is wrong."""
    with np.errstate(all="ignore"):
        rounded = exact.astype(np.float32)
        # An overflow counts as the next step after the largest float.
        limit = 2.0**128
        distance = np.abs(
            np.clip(got.astype(np.float64), -limit, limit) - np.clip(exact, -limit, limit)
        )
        exponent = np.frexp(np.clip(np.abs(exact), 2.0**-126, _LARGEST))[1]
        errors = np.ldexp(distance, 24 - exponent)
    errors[np.isnan(got) | np.isnan(exact)] = np.inf
    errors[np.isnan(got) & np.isnan(exact)] = 0
    errors[np.isinf(exact) & (got != rounded)] = np.inf
    errors[(exact == 0) & (got == 0) & (np.signbit(got) != np.signbit(exact))] = np.inf
    return errors


def worst_errors(op_type, x, isas):
    """For each instruction set, the largest error and the argument that has it."""
    with np.errstate(all="ignore"):
        exact = EXACT[op_type](x.astype(np.float64))
    worst = {}
    for isa in isas:
        errors = ulp_errors(evaluate(op_type, x, isa), exact)
        worst[isa] = float(errors.max()), float(x[errors.argmax()])
    return worst
