"""`--dim`: the values of named dimensions, and one case for each combination of them."""

import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec.structs import replace

from onnx_light.errors import UsageError, did_you_mean
from onnx_light.records.task import CaseRef
from onnx_light.records.wording import some_of

__all__ = ["MAX_POINTS", "Axis", "Sizeable", "expand", "parse_dims"]

MAX_POINTS = 100_000

_LONGEST_LIST = 20
_NUMBER = r"\s*([0-9][0-9_]{0,17})\s*"
_VALUES = re.compile(rf"{_NUMBER}(?:\.\.{_NUMBER}(?:([x×*+]){_NUMBER})?)?", re.IGNORECASE)
_SYNTAX = (
    "Write NAME=N,N,... where N is a whole number of 0 or more, or a range such as 16..512x2 or "
    "0..64+16. Give one --dim for each dimension, or a,b=1,8 for two that change together."
)


class Axis(NamedTuple):
    # Commas part the names that are tied, unless a dimension's own name has them.
    names: str
    values: tuple[int, ...]


@dataclass(frozen=True)
class Sizeable:
    """A case, and the dimensions that --dim may set in it."""

    ref: CaseRef
    # From the sizes that were given to those of all its dimensions.
    sizes: Callable[[Mapping[str, int]], dict[str, int]] = lambda given: {}


def parse_dims(given: Any) -> dict[str, tuple[int, ...]]:
    """From one NAME=N,… text or several, or from a mapping to sizes and ranges."""
    if isinstance(given, Mapping):
        pairs = [(str(names), listed) for names, listed in given.items()]
    else:
        texts = [given] if isinstance(given, str) else given
        pairs = [(text.rpartition("=")[0].strip(), text.rpartition("=")[2]) for text in texts]
    dims: dict[str, tuple[int, ...]] = {}
    for names, listed in pairs:
        option = f"{names}={listed}" if names else listed
        if not names:
            raise UsageError(f"--dim '{option}' names no dimension. {_SYNTAX}")
        if not isinstance(listed, Iterable):
            listed = [listed]
        items = listed.split(",") if isinstance(listed, str) else list(map(str, listed)) or [""]
        values = tuple(dict.fromkeys(value for item in items for value in _values(item, option)))
        if dims.setdefault(names, values) != values:
            raise _given_twice(names)
    return dims


def _given_twice(name: str) -> UsageError:
    return UsageError(
        f"--dim {name} is given twice. Keep one, with all its values: --dim {name}=1,8."
    )


def _values(item: str, option: str) -> Sequence[int]:
    if not (match := _VALUES.fullmatch(item)):
        raise UsageError(f"--dim '{option}': '{item.strip()}' is not a size. {_SYNTAX}")
    first, last, step = (
        int(text.replace("_", "")) for text in (match[1], match[2] or match[1], match[4] or "1")
    )
    adds = match[3] in (None, "+")
    if last < first or (step < 1 if adds else step < 2 or first < 1):
        raise UsageError(f"--dim '{option}': '{item.strip()}' never reaches its end. {_SYNTAX}")
    if adds:
        _check_count(len(range(first, last + 1, step)))
        return range(first, last + 1, step)
    powers = (first * step**power for power in itertools.count())
    return list(itertools.takewhile(lambda value: value <= last, powers))


def _check_count(points: int) -> None:
    if points > MAX_POINTS:
        raise UsageError(
            f"--dim asks for {points:,} cases (one for each combination of values), and the limit "
            f"is {MAX_POINTS:,}. Give fewer values, for example a range that doubles: 16..4096x2."
        )


def expand(
    cases: Sequence[Sizeable], axes: Sequence[Axis], *, all_readable: bool = True
) -> tuple[CaseRef, ...]:
    """Each case at every combination of the axes that it has; once, if it has none of them."""
    own_names = [list(case.sizes({})) for case in cases]
    known = list(dict.fromkeys(itertools.chain(*own_names)))
    tied = _tied_names(axes, known, all_readable)
    own_axes = [
        [
            (present, axis.values)
            for names, axis in zip(tied, axes, strict=True)
            if (present := [name for name in names if name in own])
        ]
        for own in own_names
    ]
    if axes:
        _check_count(sum(math.prod(len(values) for _, values in own) for own in own_axes))
    return tuple(
        point for case, own in zip(cases, own_axes, strict=True) for point in _points(case, own)
    )


def _tied_names(axes: Sequence[Axis], known: Sequence[str], all_readable: bool) -> list[list[str]]:
    tied = [
        [axis.names] if axis.names in known else [name.strip() for name in axis.names.split(",")]
        for axis in axes
    ]
    given = list(itertools.chain(*tied))
    for name in given:
        if name not in known and all_readable:
            raise UsageError(f"--dim {name}: no selected case has it. {_choices(name, known)}")
        if given.count(name) > 1:
            raise _given_twice(name)
    return tied


def _choices(name: str, known: Sequence[str]) -> str:
    if known:
        return f"The dimensions are {some_of(known, _LONGEST_LIST)}.{did_you_mean(name, known)}"
    return (
        "Their sizes are all fixed. A data set fixes a model's, so name the .onnx file itself; of "
        "the built-in cases, --mode benchmark --list --json shows those that have dimensions."
    )


def _points(case: Sizeable, axes: list[tuple[list[str], tuple[int, ...]]]) -> Iterator[CaseRef]:
    ref = case.ref
    # A user's model has no size of its own, so it keeps its name unless there are several points.
    renamed = bool(axes) if ref.source == "builtin" else any(len(values) > 1 for _, values in axes)
    for values in itertools.product(*(values for _, values in axes)):
        dims = {name: n for (names, _), n in zip(axes, values, strict=True) for name in names}
        if ref.source == "builtin" and 0 in values:
            raise UsageError(f"--dim: the dimensions of {ref.name} are 1 or more. Drop the 0.")
        sizes = case.sizes(dims)
        # In the case's own order, so that the order of the flags changes no name.
        point = ",".join(f"{name}={dims[name]}" for name in sizes if name in dims)
        yield replace(
            ref,
            name=f"{ref.name}[{point}]" if renamed else ref.name,
            base_name=ref.name if renamed else None,
            dims=dims,
            other_dims={name: size for name, size in sizes.items() if name not in dims},
        )
