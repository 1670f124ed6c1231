"""Reading values as users give them: words, numbers, lists and ranges."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import count, islice, takewhile
from numbers import Integral
from typing import Any

from onnx_light.errors import UsageError
from onnx_light.records.task import DEFAULT, Axes

__all__ = ["MOST_VALUES", "as_list", "parse_parameters", "parse_value", "parse_values"]

MOST_VALUES = 4096

_INTEGER = r"[+-]?[0-9][0-9_]{0,17}"
_RANGE = re.compile(rf"({_INTEGER})\s*\.\.\s*({_INTEGER})\s*(?:([*x×+])\s*({_INTEGER}))?")
_SYNTAX = "Write NAME=default,V,..., where V is a value or a range such as 1..8+1 or 64..4096*2."


def as_list(value: Any) -> list[Any]:
    """A repeatable option takes one value, or any number."""
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def parse_value(value: Any) -> int | str:
    if isinstance(value, Integral):
        return int(value)
    text = str(value).strip()
    return int(text.replace("_", "")) if re.fullmatch(_INTEGER, text) else text


def parse_values(name: str, given: Any) -> tuple[int | str, ...]:
    """The distinct values, in order. Text may list several, and hold ranges."""
    values: dict[int | str, None] = {}
    for each in as_list(given):
        for item in each.split(",") if isinstance(each, str) else [each]:
            values |= dict.fromkeys(islice(_expand(parse_value(item), name), MOST_VALUES + 1))
            if len(values) > MOST_VALUES:
                raise UsageError(
                    f"{name} has more than {MOST_VALUES:,} values, which is the limit. "
                    "Use a larger step, or multiply, as in 64..4096*2."
                )
    return tuple(values)


def parse_parameters(given: Any) -> Axes:
    """From NAME=V,… texts or a mapping: each name's values other than `default`."""
    pairs = given.items() if isinstance(given, Mapping) else map(_split, as_list(given))
    axes: Axes = {}
    for name, listed in pairs:
        values = parse_values(name, listed)
        if not name or not values:
            raise UsageError(f"The parameter {name!r} lacks a name or values. {_SYNTAX}")
        if name.casefold() in map(str.casefold, axes):
            raise UsageError(f"{name} is given twice. List its values once, with commas.")
        axes[name] = tuple(value for value in values if str(value).lower() != DEFAULT)
    return axes


def _split(text: Any) -> tuple[str, str]:
    name, _, listed = str(text).partition("=")
    return name.strip(), listed


def _expand(item: int | str, name: str) -> Iterator[int | str]:
    if isinstance(item, int) or not (match := _RANGE.fullmatch(item)):
        return iter([] if item == "" else [item])
    first, last, step = (int(parse_value(text)) for text in (match[1], match[2], match[4] or "1"))
    multiplies = match[3] not in (None, "+")
    if last < first:
        raise UsageError(f"The range {item} of {name} is empty. Put the smaller end first.")
    if step < 1 or (multiplies and (step < 2 or first < 1)):
        raise UsageError(
            f"The range {item} of {name} never advances. Add at least 1, or start above 0 and"
            " multiply by at least 2."
        )
    terms = (first * step**n if multiplies else first + step * n for n in count())
    return takewhile(lambda value: value <= last, terms)
