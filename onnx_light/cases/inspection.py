"""What the selected users' cases contain: operators, symbolic dimensions, files."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from onnx_light.cases.bundles import bundle_digest
from onnx_light.cases.corpus.generator import describe_model
from onnx_light.cases.discovery import path_of
from onnx_light.cases.layout import CaseError, find_model
from onnx_light.cases.protos import parse_model
from onnx_light.cases.seeded.dimensions import DEFAULT_SIZE, symbolic_dimensions
from onnx_light.errors import UsageError, did_you_mean
from onnx_light.records.task import CaseRef
from onnx_light.records.wording import some_of

__all__ = ["inspect_user_cases"]

_LONGEST_LIST = 20


def inspect_user_cases(
    refs: Sequence[CaseRef], dim_options: Sequence[str]
) -> tuple[tuple[CaseRef, ...], list[str]]:
    """Complete the references, and give warnings. A corrupt case is left to fail as a row."""
    dims = _parse_dims(dim_options)
    cases = []
    symbols: dict[str, None] = {}
    all_readable = True
    for ref in refs:
        if ref.source == "user":
            try:
                ref, own_symbols = _inspect(ref, dims)
                symbols.update(dict.fromkeys(own_symbols))
            except CaseError:
                ref, all_readable = replace(ref, bundle=bundle_digest(path_of(ref), None)), False
        cases.append(ref)
    if all_readable and (unknown := [name for name in dims if name not in symbols]):
        known = (
            f"Theirs are {some_of(symbols, _LONGEST_LIST)}."
            if symbols
            else "Their sizes are all fixed: drop it."
        )
        raise UsageError(
            f"--dim {unknown[0]}: no selected model without data sets has such a dimension. "
            f"{did_you_mean(unknown[0], symbols).strip() or known}"
        )
    warnings = []
    if defaulted := [name for name in symbols if name not in dims]:
        names = some_of(defaulted, _LONGEST_LIST)
        warnings.append(
            f"These symbolic dimensions default to {DEFAULT_SIZE}: {names}. "
            f"Set each like --dim '{defaulted[0]}=8'."
        )
    return tuple(cases), warnings


def _inspect(ref: CaseRef, dims: dict[str, int]) -> tuple[CaseRef, list[str]]:
    path = path_of(ref)
    model = parse_model(find_model(path) if path.is_dir() else path)
    symbols = [] if path.is_dir() else symbolic_dimensions(model.graph)
    tag, operators = describe_model(model)
    ref = replace(
        ref,
        kind="node" if len(model.graph.node) == 1 else "model",
        tag=tag,
        operators=tuple(operators),
        bundle=bundle_digest(path, model),
        dims={name: dims[name] for name in symbols if name in dims},
    )
    return ref, symbols


def _parse_dims(options: Sequence[str]) -> dict[str, int]:
    dims: dict[str, int] = {}
    for option in options:
        name, _, size = (part.strip() for part in option.rpartition("="))
        if not name or not re.fullmatch(r"[0-9]{1,18}", size):
            raise UsageError(
                f"--dim '{option}' is not NAME=N with a whole number N of 0 or more. "
                "Write it like --dim batch=8, once for each dimension."
            )
        if dims.setdefault(name, int(size)) != int(size):
            raise UsageError(f"--dim {name} is given as {dims[name]} and as {size}. Keep one.")
    return dims
