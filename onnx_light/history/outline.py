"""What a history says to people."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import median

from onnx_light.errors import ExitCode
from onnx_light.history.segments import SHORTEST
from onnx_light.records.history import History, HistoryChange, HistoryRun
from onnx_light.records.wording import (
    counted,
    format_change,
    format_counts,
    format_interval,
    some_of,
)
from onnx_light.reports.blocks import (
    Bad,
    Block,
    Caution,
    Column,
    Faint,
    Good,
    Item,
    Listing,
    Section,
    tabulate,
)

__all__ = [
    "Event",
    "commit_range",
    "event_note",
    "event_title",
    "events",
    "facts",
    "format_day",
    "history_sections",
    "note_sections",
    "opening",
    "size_cell",
    "state",
]

_COMMIT_DIGITS = 8
# From this many changes with one cause outside the code, they are told as one.
_MANY = 5

# Changes that are told as one; the first is the worst.
Event = Sequence[HistoryChange]


def format_day(run: HistoryRun) -> str:
    return run.started_at[:10]


def commit_range(change: HistoryChange) -> str:
    return "..".join(commit[:_COMMIT_DIGITS] for commit in (change.commits or "").split(".."))


def events(history: History) -> list[Event]:
    """In the order of their worst changes."""

    def occasion(change: HistoryChange) -> object:
        return change.cause, change.kind, change.cpu_id, change.runtime, change.run

    sizes = Counter(map(occasion, history.changes))
    found = defaultdict(list)
    for number, change in enumerate(history.changes):
        shared = change.cause in ("machine", "descriptor", "case")
        many = shared and sizes[occasion(change)] >= _MANY
        found[occasion(change) if many else number].append(change)
    return list(found.values())


def size_cell(event: Event) -> str:
    first = event[0]
    if first.ratio is None:
        return Bad(first.kind) if first.is_worse else Good(first.kind)
    text = format_change(median(change.ratio or 1 for change in event))
    if first.kind == "switch":
        return Faint(text)
    return Bad(text) if first.is_worse else Good(text)


def state(change: HistoryChange) -> str:
    if change.regression:
        return "REGRESSION" if change.cause == "code" or change.kind == "stopped" else "UNDECIDED"
    if not change.stands:
        return "undone"
    return "accepted" if change.accepted and change.is_worse else ""


def opening(history: History) -> list[Block]:
    kinds = Counter(_summary_word(event) for event in events(history))
    if kinds:
        blocks: list[Block] = [f"{counted(kinds.total(), 'change')}: {format_counts(kinds)}."]
    elif all(len(series.runs) < 2 * SHORTEST for series in history.series):
        blocks = [Caution(f"Too few runs to find a step: a case needs {2 * SHORTEST}.")]
    else:
        blocks = [Good("No change was found.")]
    if history.threshold_percent is not None:
        gate = f"Regression gate at {history.threshold_percent:g}%"
        outcome = "undecided" if history.exit_code == ExitCode.UNDECIDED else "failed"
        blocks.insert(
            0, Bad(f"{gate}: {outcome}.") if history.exit_code else Good(f"{gate}: passed.")
        )
    return blocks


def _summary_word(event: Event) -> str:
    first = event[0]
    if first.kind == "switch" or first.cause == "machine":
        return f"of the {first.cause}"
    if not first.stands:
        return "undone"
    return first.kind if first.ratio is None else "slower" if first.ratio > 1 else "faster"


def facts(history: History) -> list[str]:
    first, last = format_day(history.runs[0]), format_day(history.runs[-1])
    runs = f"{counted(len(history.runs), 'run')}, from {first} to {last}"
    return [f"{len(history.series):,} series over {runs}"]


def event_title(event: Event, history: History) -> str:
    if len(event) == 1:
        return history.series[event[0].series].title
    return f"{counted(len(event), 'case')} in {event[0].runtime} on {event[0].cpu_id}"


def event_note(event: Event, history: History) -> str:
    first = event[0]
    creep = f"A creep until {format_day(history.runs[first.last_run])}."
    members = f"Among them {some_of(change.name for change in event)}."
    parts = (
        creep if first.kind == "creep" else "",
        first.note,
        members if len(event) > 1 else "",
    )
    return " ".join(filter(None, parts))


def _event_section(title: str, found: list[Event], history: History, bulky: bool) -> Section:
    def interval(event: Event) -> str:
        return format_interval(event[0].interval) if len(event) == 1 else ""

    def remark(event: Event) -> str:
        return f"{state(event[0])} {event_note(event, history)}".strip()

    columns: list[Column[Event]] = [
        Column("case", lambda event: event_title(event, history), numeric=False),
        Column("change", size_cell),
        Column("95% range", interval),
        Column("since", lambda event: format_day(history.runs[event[0].run]), numeric=False),
    ]
    if any(event[0].commits for event in found):
        columns.append(Column("commits", lambda event: commit_range(event[0]), numeric=False))
    columns.append(Column("", remark, numeric=False))
    return Section(title, [tabulate(found, columns, remarks=True)], bulky=bulky)


def note_sections(history: History) -> list[Section]:
    listings = {
        "Warnings": [*map(Item, history.warnings)],
        "Skipped": [Item(skipped.reason) for skipped in history.skipped],
    }
    return [Section(Caution(title), [Listing(items)]) for title, items in listings.items() if items]


def history_sections(history: History) -> list[Section]:
    worse, other = Bad("Worse, and still so"), "Better, undone, accepted or not comparable"
    tables: dict[str, list[Event]] = {worse: [], other: []}
    for event in events(history):
        tables[worse if event[0].is_open else other].append(event)
    return [
        _event_section(title, found, history, bulky=title == other)
        for title, found in tables.items()
        if found
    ] + note_sections(history)
