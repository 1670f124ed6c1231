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
    "Code",
    "Column",
    "Command",
    "Faint",
    "Figure",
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
T_contra = TypeVar("T_contra", contravariant=True)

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


class Figure(str):
    """A number as it is read, with the value by which it sorts."""

    value: float
    tone: str

    def __new__(cls, text: str, value: float, tone: str = "") -> "Figure":
        figure = super().__new__(cls, text)
        figure.value, figure.tone = value, tone
        return figure


class Command(str):
    """Lines to paste into a shell: never wrapped."""

    language = "shell"


class Code(Command):
    language = "python"


def tone_of(text: str) -> str:
    return getattr(text, "tone", "")


@dataclass(frozen=True)
class Column(Generic[T_contra]):
    title: str
    cell: Callable[[T_contra], str]
    numeric: bool = True


@dataclass(frozen=True)
class Table:
    """The first `keys` columns name the row. With `remarks`, the last is free text about it."""

    header: Sequence[str]
    numeric: Sequence[bool]
    rows: Sequence[Sequence[str]]
    remarks: bool = False
    keys: int = 1
    # Runs of columns that stay together when a table that is too wide is divided.
    groups: Sequence[range] = ()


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


def tabulate(
    items: Iterable[T], columns: Sequence[Column[T]], *, remarks: bool = False, keys: int = 1
) -> Table:
    cells = [column.cell for column in columns]
    return Table(
        header=[column.title for column in columns],
        numeric=[column.numeric for column in columns],
        rows=[tuple([cell(item) for cell in cells]) for item in items],
        remarks=remarks,
        keys=keys,
    )


def speedup_cell(speedup: float | None, interval: tuple[float, float] | None = None) -> str:
    """Coloured when it is notable, and its interval, if there is one, leaves no doubt."""
    if speedup is None:
        return format_ratio(speedup)
    doubtful = interval and interval[0] <= 1 <= interval[1]
    notable = max(speedup, 1 / speedup) >= NOTABLE_RATIO if speedup else False
    tone = "" if doubtful or not notable else "good" if speedup > 1 else "bad"
    return Figure(format_ratio(speedup), speedup, tone)
