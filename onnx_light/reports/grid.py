"""A flat table for spreadsheets. Values stay typed; lists and objects become JSON."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Generic, TypeAlias, TypeVar

import msgspec

__all__ = ["Field", "Grid", "Unit", "Value", "flat", "make_grid"]

T = TypeVar("T")
T_contra = TypeVar("T_contra", contravariant=True)
Value: TypeAlias = str | int | float | bool | None


class Unit(Enum):
    """What a column's values are, which decides their number format and their colours."""

    PLAIN = auto()
    SECONDS = auto()
    # Ratios: higher is better, lower is better, and neither.
    SPEEDUP = auto()
    SLOWDOWN = auto()
    RATIO = auto()
    COUNT = auto()
    RATE = auto()
    SHARE = auto()
    # A status or a verdict.
    OUTCOME = auto()
    # True is good news, or bad news.
    CHOSEN = auto()
    ALARM = auto()


@dataclass(frozen=True)
class Field(Generic[T_contra]):
    title: str
    value: Callable[[T_contra], object]
    unit: Unit = Unit.PLAIN


@dataclass(frozen=True)
class Grid:
    """`rows` may be a generator, so that a large report is never held twice."""

    header: Sequence[str]
    units: Sequence[Unit]
    rows: Iterable[list[Value]]
    length: int


def flat(value: object) -> Value:
    if value is None or isinstance(value, str | int | float):
        return value
    return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()


def make_grid(items: Sequence[T], fields: Sequence[Field[T]]) -> Grid:
    values = [field.value for field in fields]
    return Grid(
        [field.title for field in fields],
        [field.unit for field in fields],
        ([flat(value(item)) for value in values] for item in items),
        len(items),
    )
