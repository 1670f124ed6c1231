"""The one case that `diagnose` or `extract` is given."""

import re
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace

from onnx_light.cases.selection import select_cases
from onnx_light.errors import UsageError
from onnx_light.records.run import CaseQuery
from onnx_light.records.task import CaseRef

__all__ = ["single_case"]

_BUILT_IN_NAME = re.compile(r"(test|light)_\w+")
_NAMES_SHOWN = 5


def single_case(text: str, dims: Mapping[str, tuple[int, ...]]) -> CaseRef:
    query = CaseQuery(paths=(text,), dims=dict(dims), include_big=True)
    if _BUILT_IN_NAME.fullmatch(text) and not Path(text).exists():
        from onnx_light.cases.builtin import builtin_cases

        own = builtin_cases().get(text)
        mode = "benchmark" if own and own.benchmark else "test"
        source = "builtin" if own else "node"
        query = replace(query, paths=(), regex=f"^{text}$", mode=mode, source=source)
    cases = select_cases(query).cases
    if len(cases) > 1:
        names = ", ".join(each.name for each in cases[:_NAMES_SHOWN])
        raise UsageError(
            f"That is {len(cases)} cases ({names}{', …' * (len(cases) > _NAMES_SHOWN)}). "
            "Give one model or case folder, and one value for each --dim."
        )
    return cases[0]
