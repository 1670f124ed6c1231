"""Our own `test_cc_*` cases. Listing them builds no input."""

import pkgutil
from collections.abc import Mapping
from functools import cache
from importlib import import_module

from onnx_light.cases.builtin import families
from onnx_light.cases.builtin.declare import BuiltinCase

__all__ = ["BuiltinCase", "builtin_cases"]


@cache
def builtin_cases() -> Mapping[str, BuiltinCase]:
    cases: dict[str, BuiltinCase] = {}
    for family in pkgutil.iter_modules(families.__path__):
        for case in import_module(f"{families.__name__}.{family.name}").CASES:
            if cases.setdefault(case.name, case) is not case:
                raise ValueError(f"{case.name} is declared twice. Give one of them a `variant`.")
    return cases
