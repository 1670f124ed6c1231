"""Comparing values element by element, as ONNX's own tests do."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from onnx_light.cases.case import Value

__all__ = ["as_text", "compare_outputs", "is_floating", "position"]

# The temporaries of one chunk stay in the L2 cache.
_CHUNK = 1 << 15
# ONNX's backend runner never asks more of bfloat16 than two units in the last place.
_BFLOAT16_RTOL = 2.0**-6


def compare_outputs(
    actual: Sequence[Value], expected: Sequence[Value], rtol: float, atol: float
) -> str | None:
    """Say where and by how much the outputs are wrong, or None if they are right.

    Floating-point elements may differ by `atol + rtol * |expected|`; all else is exact.
    """
    if len(actual) != len(expected):
        return f"got {len(actual)} outputs, expected {len(expected)}"
    for index, (got, wanted) in enumerate(zip(actual, expected, strict=True)):
        if problem := _compare(got, wanted, rtol, atol):
            return f"output {index}: {problem}"
    return None


def is_floating(dtype: np.dtype) -> bool:
    """True for complex numbers and for the narrow floats of ml_dtypes as well."""
    return "float" in dtype.name or dtype.kind == "c"


def position(flat_index: int, shape: tuple[int, ...]) -> list[int]:
    return [int(index) for index in np.unravel_index(flat_index, shape)]


def _structure(value: Value) -> str:
    if value is None:
        return "an empty optional"
    if isinstance(value, list | tuple):
        return f"a sequence of {len(value)}"
    return "a map" if isinstance(value, dict) else "a tensor"


def _compare(got: Value, wanted: Value, rtol: float, atol: float) -> str | None:
    if _structure(got) != _structure(wanted):
        return f"got {_structure(got)}, expected {_structure(wanted)}"
    if wanted is None:
        return None
    if isinstance(wanted, list | tuple):
        got, wanted = dict(enumerate(got)), dict(enumerate(wanted))
    if not isinstance(wanted, dict):
        return _compare_tensors(np.asarray(got), np.asarray(wanted), rtol, atol)
    got, wanted = ({as_text(key): item for key, item in side.items()} for side in (got, wanted))
    if odd := got.keys() ^ wanted.keys():
        return f"the key {min(odd, key=repr)!r} is in only one of the maps"
    for key, item in wanted.items():
        if problem := _compare(got[key], item, rtol, atol):
            return f"item {key!r}: {problem}"
    return None


def as_text(item: Any) -> Any:
    return item.decode("utf-8", "surrogateescape") if isinstance(item, bytes) else item


def _type_name(array: np.ndarray) -> str:
    return "string" if array.dtype.kind in "OSUT" else array.dtype.name


def _compare_tensors(got: np.ndarray, wanted: np.ndarray, rtol: float, atol: float) -> str | None:
    if _type_name(got) != _type_name(wanted):
        return f"got type {_type_name(got)}, expected {_type_name(wanted)}"
    if got.shape != wanted.shape:
        return f"got shape {list(got.shape)}, expected {list(wanted.shape)}"
    if wanted.dtype.name == "bfloat16":
        rtol = max(rtol, _BFLOAT16_RTOL)
    shape, got, wanted = wanted.shape, got.ravel(), wanted.ravel()
    count, worst, largest = 0, 0, -1.0
    with np.errstate(all="ignore"):
        for wrong in _wrong_elements(got, wanted, rtol, atol):
            count += wrong.size
            errors = _errors(got[wrong], wanted[wrong])
            if errors.max() > largest:
                worst, largest = int(wrong[errors.argmax()]), float(errors.max())
    if not count:
        return None
    problem = (
        f"{count} of {wanted.size} elements differ; at {position(worst, shape)} "
        f"got {_show(got[worst])}, expected {_show(wanted[worst])}"
    )
    if is_floating(wanted.dtype) and largest < np.inf:
        problem += f" (off by {largest:.3g}, the most; rtol {rtol:g}, atol {atol:g})"
    return problem


def _show(element: Any) -> str:
    return repr(str(as_text(element))[:80]) if isinstance(element, str | bytes) else str(element)


def _errors(got: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    if _type_name(wanted) == "string":
        return np.zeros(wanted.size)
    wide = np.complex128 if wanted.dtype.kind == "c" else np.float64
    errors = np.abs(got.astype(wide) - wanted.astype(wide))
    return np.where(np.isnan(errors), np.inf, errors)


def _wrong_elements(
    got: np.ndarray, wanted: np.ndarray, rtol: float, atol: float
) -> Iterator[np.ndarray]:
    """Yield the flat indices of the wrong elements, a chunk at a time."""
    strings, floating = _type_name(wanted) == "string", is_floating(wanted.dtype)
    for start in range(0, wanted.size, _CHUNK):
        ours, theirs = got[start : start + _CHUNK], wanted[start : start + _CHUNK]
        if strings:
            wrong = np.flatnonzero([*map(lambda a, b: as_text(a) != as_text(b), ours, theirs)])
        elif ours.tobytes() == theirs.tobytes():
            continue
        elif floating:
            wrong = _outside_tolerance(ours, theirs, rtol, atol)
        else:
            wrong = np.flatnonzero(ours != theirs)
        if wrong.size:
            yield wrong + start


def _outside_tolerance(got: np.ndarray, wanted: np.ndarray, rtol: float, atol: float) -> np.ndarray:
    ours, theirs = got, wanted
    if wanted.itemsize < 4:
        ours, theirs = got.astype(np.float32), wanted.astype(np.float32)
    # A strict comparison lets no NaN or infinity through; those get the slower, full rule.
    suspects = np.flatnonzero(~(np.abs(ours - theirs) < np.abs(theirs) * rtol + atol))
    if not suspects.size:
        return suspects
    if wanted.dtype == np.float16:
        # ONNX's runner rounds the tolerance itself to float16.
        ours, theirs = got, wanted
    return suspects[~np.isclose(ours[suspects], theirs[suspects], rtol, atol, equal_nan=True)]
