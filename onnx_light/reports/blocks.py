"""The parts of a document for people, before a format gives them a look. All text is raw."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeAlias, TypeVar

from onnx_light.records.wording import format_ratio

__all__ = [
    "NOTABLE_RATIO",
    "Bad",
    "Block",
    "Caution",
    "Column",
    "Command",
    "Faint",
    "Good",
    "Item",
    "Listing",
    "Section",
    "Table",
    "speedup_cell",
    "tabulate",
    "tone_of",
]

T = TypeVar("T")

# Ratios nearer to 1 than this are left uncoloured.
NOTABLE_RATIO = 1.05


class Good(str):
    tone = "good"


class Bad(str):
    tone = "bad"


class Caution(str):
    tone = "caution"


class Faint(str):
    tone = "faint"


class Command(str):
    """A line to paste into a shell: never wrapped."""


def tone_of(text: str) -> str:
    return getattr(text, "tone", "")


@dataclass(frozen=True)
class Column(Generic[T]):
    title: str
    cell: Callable[[T], str]
    numeric: bool = True


@dataclass(frozen=True)
class Table:
    """The first column names the row. With `remarks`, the last one is free text about that name."""

    header: Sequence[str]
    numeric: Sequence[bool]
    rows: Sequence[Sequence[str]]
    remarks: bool = False


class Item(NamedTuple):
    text: str
    detail: str = ""


@dataclass(frozen=True)
class Listing:
    items: Sequence[Item]


# A plain string is a paragraph.
Block: TypeAlias = str | Table | Listing


@dataclass(frozen=True)
class Section:
    title: str
    blocks: list[Block] = field(default_factory=list)
    # Detail that a format with little room may fold away.
    bulky: bool = False


def tabulate(items: Iterable[T], columns: Sequence[Column[T]], *, remarks: bool = False) -> Table:
    cells = [column.cell for column in columns]
    return Table(
        header=[column.title for column in columns],
        numeric=[column.numeric for column in columns],
        rows=[tuple([cell(item) for cell in cells]) for item in items],
        remarks=remarks,
    )


def speedup_cell(speedup: float | None, interval: tuple[float, float] | None = None) -> str:
    """Coloured when it is notable, and its interval, if there is one, leaves no doubt."""
    text = format_ratio(speedup)
    if speedup is None or (interval and interval[0] <= 1 <= interval[1]):
        return text
    if speedup >= NOTABLE_RATIO:
        return Good(text)
    return Bad(text) if speedup <= 1 / NOTABLE_RATIO else text
