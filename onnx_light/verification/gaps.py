"""How far one output is from another."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from onnx_light.cases.case import Value
from onnx_light.cases.tensors import as_text, is_floating, position

__all__ = [
    "Gap",
    "flatten",
    "form_difference",
    "gap_between",
    "holds_a_value",
    "locate",
    "output_error",
]

# The temporaries of one chunk stay in the L2 cache.
_CHUNK = 1 << 14
# Masks put -1e4 or less among logits. Counted in, they would drown every other element.
_SMALLEST_SENTINEL = 1e4
# An output of zeros has no magnitude of its own.
_SCALE_OF_ZEROS = 1e-3


@dataclass(frozen=True)
class Gap:
    """In the output's own units, over the places where the expected value is finite."""

    rms: float
    # The largest error, beyond what `gap_between` let each element have for its size.
    worst: float
    worst_at: int
    # The RMS of the expected values, less any huge ones that both sides have exactly.
    scale: float
    # The RMS of the difference ÷ the RMS of all expected values.
    error: float


def flatten(value: Value) -> np.ndarray:
    """All elements of a tensor, sequence or map, in one vector."""
    tensors = [tensor.ravel() for _, tensor in _tensors(value, "")]
    return tensors[0] if len(tensors) == 1 else np.concatenate(tensors or [np.zeros(0)])


def holds_a_value(value: Value) -> bool:
    """False if it is empty, or all NaN."""
    flat = flatten(value)
    return not np.isnan(flat).all() if is_floating(flat.dtype) else flat.size > 0


def locate(value: Value, flat_index: int) -> str:
    """Where an element of `flatten(value)` lies, as `[2, 7]` or `[3]['cat']`."""
    for path, tensor in _tensors(value, ""):
        if flat_index < tensor.size:
            index = position(flat_index, tensor.shape)
            return path + (str(index) if index or not path else "")
        flat_index -= tensor.size
    raise IndexError(flat_index)


def form_difference(got: Value, wanted: Value) -> str | None:
    """The first difference in what must be exact: nesting, types, shapes and non-finite values."""
    for (path, ours), (_, theirs) in zip(_forms(got, ""), _forms(wanted, ""), strict=False):
        if ours != theirs:
            return f"got {ours}, expected {theirs}" + (f" at {path}" if path else "")
    ours_flat, theirs_flat = flatten(got), flatten(wanted)
    if not is_floating(theirs_flat.dtype):
        return None
    special = np.flatnonzero(~(np.isfinite(ours_flat) & np.isfinite(theirs_flat)))
    a, b = ours_flat[special], theirs_flat[special]
    wrong = special[(a != b) & ~(np.isnan(a) & np.isnan(b))]
    if not wrong.size:
        return None
    first = int(wrong[0])
    return (
        f"{wrong.size} of {theirs_flat.size} elements are NaN or infinite on one side only; "
        f"at {locate(wanted, first)} got {ours_flat[first]}, expected {theirs_flat[first]}"
    )


def gap_between(got: np.ndarray, wanted: np.ndarray, relative: float = 0.0) -> Gap:
    """Of two numeric vectors of one length. Each element may be off by `relative` × its size."""
    wide = np.complex128 if wanted.dtype.kind == "c" else np.float64
    squared_error = squared_all = squared_ordinary = worst = 0.0
    count = ordinary_count = worst_at = 0
    with np.errstate(all="ignore"):
        for start in range(0, wanted.size, _CHUNK):
            theirs = wanted[start : start + _CHUNK].astype(wide)
            errors, sizes = (
                np.abs(got[start : start + _CHUNK].astype(wide) - theirs),
                np.abs(theirs),
            )
            ordinary = sizes
            if not sizes.max() < _SMALLEST_SENTINEL:
                special = ~np.isfinite(sizes)
                errors[special] = sizes[special] = 0
                ordinary = sizes[~special & ((sizes < _SMALLEST_SENTINEL) | (errors > 0))]
            squared_error += _sum_of_squares(errors)
            squared_all += _sum_of_squares(sizes)
            squared_ordinary += _sum_of_squares(ordinary)
            count += sizes.size
            ordinary_count += ordinary.size
            excess = errors - relative * sizes
            if excess.max() > worst:
                worst, worst_at = float(excess.max()), start + int(excess.argmax())
    scale = math.sqrt(squared_ordinary / max(ordinary_count, 1))
    return Gap(
        rms=math.sqrt(squared_error / max(ordinary_count, 1)),
        worst=worst,
        worst_at=worst_at,
        scale=scale if 0 < scale < math.inf else _SCALE_OF_ZEROS,
        error=math.sqrt(squared_error / (squared_all or max(count, 1) * _SCALE_OF_ZEROS**2)),
    )


def output_error(got: Sequence[Value], wanted: Sequence[Value]) -> float | None:
    """The worst output's RMS error ÷ its RMS. None if no two numeric outputs can be compared."""
    errors = []
    for ours, theirs in zip(got, wanted, strict=False):
        if list(_forms(ours, "")) != list(_forms(theirs, "")):
            return None
        ours, theirs = flatten(ours), flatten(theirs)
        if theirs.dtype != object:
            errors.append(gap_between(ours, theirs).error)
    return max(errors) if errors and all(map(math.isfinite, errors)) else None


def _sum_of_squares(values: np.ndarray) -> float:
    # Not a BLAS product, which would start threads in a pinned process.
    return float(np.einsum("i,i", values, values))


def _items(value: Value) -> list[tuple[Any, Value]] | None:
    if isinstance(value, dict):
        return sorted(((as_text(key), item) for key, item in value.items()), key=lambda i: i[0])
    return list(enumerate(value)) if isinstance(value, list | tuple) else None


def _as_tensor(value: Value) -> np.ndarray:
    # onnxruntime gives a map's float32 values as Python floats.
    tensor = np.asarray(value, np.float32 if type(value) is float else None)
    if tensor.dtype.kind not in "OSUT":
        return tensor
    return np.array([as_text(each) for each in tensor.ravel().tolist()], object).reshape(
        tensor.shape
    )


def _tensors(value: Value, path: str) -> Iterator[tuple[str, np.ndarray]]:
    if (items := _items(value)) is not None:
        for key, item in items:
            yield from _tensors(item, f"{path}[{key!r}]")
    elif value is not None:
        yield path, _as_tensor(value)


def _forms(value: Value, path: str) -> Iterator[tuple[str, str]]:
    if value is None:
        yield path, "an empty optional"
    elif (items := _items(value)) is not None:
        yield path, f"a {'map' if isinstance(value, dict) else 'sequence'} of {len(items)}"
        for key, item in items:
            yield path, f"the key {key!r}"
            yield from _forms(item, f"{path}[{key!r}]")
    else:
        tensor = _as_tensor(value)
        yield path, f"type {'string' if tensor.dtype == object else tensor.dtype.name}"
        yield path, f"shape {list(tensor.shape)}"
