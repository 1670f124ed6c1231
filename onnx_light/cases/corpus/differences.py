"""How two copies of one case differ."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from onnx_light.cases.case import ONNX_TOLERANCE, Value
from onnx_light.cases.corpus.ulp import ULP_TYPES, special_values_differ, ulp_distance
from onnx_light.cases.layout import (
    TOLERANCES_FILE,
    CaseError,
    case_files,
    find_model,
    read_bytes,
    read_tolerance,
)
from onnx_light.cases.protos import parse_model, read_model, read_value, required_inputs
from onnx_light.cases.tensors import compare_outputs, position
from onnx_light.cases.weights import with_data_inside

__all__ = ["Difference", "case_difference"]

# A file without this word has no external data, so its own bytes are all there is to compare.
_EXTERNAL_MARK = b"location"


@dataclass(frozen=True)
class Difference:
    reason: str
    # None when it is not a matter of rounding.
    ulp: int | None = None
    file: str = ""


def case_difference(first: Path, second: Path) -> Difference | None:
    """The gravest difference between two case folders; None if they are byte-identical."""
    try:
        found = list(_differences(first, second))
    except CaseError as error:
        return Difference(str(error))
    return max(found, key=lambda d: np.inf if d.ulp is None else d.ulp, default=None)


def _data_files(folder: Path) -> set[str]:
    inner = (path for path in case_files(folder) if path.parent != folder)
    return {f"{path.parent.name}/{path.name}" for path in inner}


def _differences(first: Path, second: Path) -> Iterator[Difference]:
    models = find_model(first), find_model(second)
    if problem := _model_difference(*models):
        yield Difference(f"{models[0].name}: {problem}")
        return
    ours, theirs = (tuple(ONNX_TOLERANCE._replace(**read_tolerance(f))) for f in (first, second))
    if ours != theirs:
        yield Difference(f"{TOLERANCES_FILE}: (rtol, atol) is {ours} against {theirs}")
    in_first, in_second = _data_files(first), _data_files(second)
    for name in sorted(in_first ^ in_second):
        yield Difference(f"{name} is only in {first if name in in_first else second}")
    for name in sorted(in_first & in_second):
        content = read_bytes(first / name)
        same_bytes = content == read_bytes(second / name)
        if same_bytes and _EXTERNAL_MARK not in content:
            continue
        found = list(_file_differences(first / name, second / name, _declared(models[0], name)))
        if not found and not same_bytes:
            found = [Difference("equal values, encoded differently", 0)]
        yield from (Difference(f"{name}: {d.reason}", d.ulp, name) for d in found)


def _model_difference(first: Path, second: Path) -> str | None:
    content = read_bytes(first)
    if not content:
        raise CaseError(f"{first} is empty.")
    if content != read_bytes(second):
        models = parse_model(first, whole=True), parse_model(second, whole=True)
        return f"the models differ in {_first_change(*models)}"
    if _EXTERNAL_MARK in content and _whole(first) != _whole(second):
        return "the models differ in their external data"
    return None


def _whole(path: Path) -> onnx.ModelProto:
    return with_data_inside(read_model(path))


def _first_change(first: Any, second: Any) -> str:
    """The path of the first field in which two messages differ, such as `graph.node[0].op_type`."""
    for field in first.DESCRIPTOR.fields:
        ours, theirs = getattr(first, field.name), getattr(second, field.name)
        if ours == theirs:
            continue
        if field.message_type is None:
            scalar = isinstance(ours, int | float | str)
            return f"{field.name} ({ours!r:.60} against {theirs!r:.60})" if scalar else field.name
        if hasattr(ours, "DESCRIPTOR"):
            return f"{field.name}.{_first_change(ours, theirs)}"
        if len(ours) != len(theirs):
            return f"{field.name} ({len(ours)} entries against {len(theirs)})"
        index = next(i for i in range(len(ours)) if ours[i] != theirs[i])
        return f"{field.name}[{index}].{_first_change(ours[index], theirs[index])}"
    return "encoding"


def _declared(model: Path, file_name: str) -> onnx.TypeProto:
    graph = parse_model(model).graph
    role, _, number = Path(file_name).stem.lower().partition("_")
    slots = required_inputs(graph) if role == "input" else graph.output
    return slots[int(number)].type if int(number) < len(slots) else onnx.TypeProto()


def _file_differences(first: Path, second: Path, declared: onnx.TypeProto) -> Iterator[Difference]:
    (our_name, ours), (their_name, theirs) = (read_value(p, declared) for p in (first, second))
    if our_name != their_name:
        yield Difference(f"the name is {our_name!r} against {their_name!r}")
    yield from _value_differences(ours, theirs)


def _value_differences(ours: Value, theirs: Value) -> Iterator[Difference]:
    if isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        ours, theirs = dict(enumerate(ours)), dict(enumerate(theirs))
    if isinstance(ours, dict) and isinstance(theirs, dict) and ours.keys() == theirs.keys():
        for key in ours:
            for inner in _value_differences(ours[key], theirs[key]):
                yield Difference(f"item {key!r}: {inner.reason}", inner.ulp)
    elif _rounding_may_differ(ours, theirs):
        if ours.tobytes() != theirs.tobytes():
            yield _float_difference(ours, theirs)
    elif problem := compare_outputs([ours], [theirs], rtol=0, atol=0):
        yield Difference(problem.removeprefix("output 0: "))


def _rounding_may_differ(ours: Value, theirs: Value) -> bool:
    return (
        isinstance(ours, np.ndarray)
        and isinstance(theirs, np.ndarray)
        and (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        and (ours.dtype.name in ULP_TYPES or ours.dtype.kind == "c")
    )


def _float_difference(ours: np.ndarray, theirs: np.ndarray) -> Difference:
    if ours.dtype.kind == "c":
        ours, theirs = (np.stack([side.real, side.imag], axis=-1) for side in (ours, theirs))

    def place(index: np.intp) -> str:
        where = position(int(index), ours.shape)
        return f"at {where}, {ours.flat[index]!s} against {theirs.flat[index]!s}"

    if (special := special_values_differ(ours, theirs)).any():
        return Difference(f"{place(special.argmax())}, which is not a matter of rounding")
    distances = ulp_distance(ours, theirs)
    if not (largest := int(distances.max())):
        return Difference("equal but for the sign of a zero or the bits of a NaN", 0)
    return Difference(
        f"{np.count_nonzero(distances)} of {ours.size} {ours.dtype.name} elements differ, "
        f"by up to {largest} ULP ({place(distances.argmax())})",
        largest,
    )
