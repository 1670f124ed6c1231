"""From a timeline to its changes, each with its runs, its size and its likely cause."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise
from math import exp

import numpy as np
from msgspec.structs import replace

from onnx_light.analysis.intervals import estimate_ratio
from onnx_light.history.moves import fitted
from onnx_light.history.reading import Digest
from onnx_light.history.segments import SHORTEST
from onnx_light.history.shifts import CROWD, Shift, Stretch, find_shifts
from onnx_light.history.timeline import Key, Timeline, Track
from onnx_light.records.history import Cause, HistoryChange, Kind
from onnx_light.records.task import NATIVE
from onnx_light.records.wording import format_parameters, format_shapes

__all__ = ["find_changes"]

# These name the code under test, or take no part in a measurement.
_NOT_THE_SETTING = ("build", "harness", "onnx-light-farm", "celery")
# The runs on each side of a switch that give its ratio.
_SWITCH_RUNS = 10


def find_changes(timeline: Timeline) -> list[HistoryChange]:
    """By series, and within one in the order of time."""
    changes = [*_moves(timeline), *_successions(timeline)]
    for number, track in enumerate(timeline.tracks):
        changes += _outages(timeline, number)
        for old, new in pairwise(track.stretches):
            changes.append(_switch(timeline, number, old, new, "case", "Other model or inputs."))
    return sorted(changes, key=lambda change: (change.series, change.run))


def _change(
    timeline: Timeline, series: int, kind: Kind, previous: int, run: int, last: int | None = None
) -> HistoryChange:
    key, runs = timeline.tracks[series].key, timeline.runs
    last = run if last is None else last
    good, bad = (runs[number].labels.get("commit") for number in (previous, last))
    old, new = _setting(runs[previous], key), _setting(runs[run], key)
    notes = [f"{n}: {old[n]} → {new[n]}." for n in old if n in new and old[n] != new[n]]
    cause: Cause = "versions" if notes and kind != "creep" else "code"
    if good and good == bad:
        notes.append("The commit is the same.")
    return HistoryChange(
        name=key.name,
        cpu_id=key.cpu_id,
        runtime=key.runtime,
        series=series,
        kind=kind,
        cause=cause,
        run_id=runs[run].run_id,
        labels=runs[run].labels,
        run=run,
        previous_run=previous,
        last_run=last,
        commits=f"{good}..{bad}" if good and bad else None,
        note=" ".join(notes),
    )


def _setting(run: Digest, key: Key) -> dict[str, str]:
    """What a series' times depend on, besides the code."""
    facts = {n: v for n, v in run.versions.items() if n.rpartition(".")[2] not in _NOT_THE_SETTING}
    for cpu in run.cpus:
        if cpu.id == key.cpu_id:
            facts["system"] = cpu.operating_system
    for runtime in run.runtimes:
        if runtime.label == key.runtime:
            facts["options"] = format_parameters(runtime.options) or "none"
            if runtime.name != NATIVE:
                facts[runtime.label] = runtime.version
    return facts


def _noted(change: HistoryChange, cause: Cause, note: str) -> HistoryChange:
    return replace(change, cause=cause, note=f"{note} {change.note}".strip())


def _moves(timeline: Timeline) -> Iterator[HistoryChange]:
    groups: dict[tuple[str, str], list[tuple[int, Stretch]]] = defaultdict(list)
    for number, track in enumerate(timeline.tracks):
        groups[track.key.cpu_id, track.key.runtime] += [(number, s) for s in track.stretches]
    stretches = {name: [stretch for _, stretch in group] for name, group in groups.items()}
    found = [
        (_moved(timeline, number, stretch, shift, shifts), shift.shared)
        for group, of_group in zip(groups.values(), find_shifts([*stretches.values()]), strict=True)
        for (number, stretch), shifts in zip(group, of_group, strict=True)
        for shift in shifts
    ]
    shared = {(c.cpu_id, c.runtime, c.run, c.last_run) for c, together in found if together}
    witnesses = {event: _steady_runtime(event, shared, stretches) for event in shared}
    for change, together in found:
        if not together:
            yield change
        elif other := witnesses[change.cpu_id, change.runtime, change.run, change.last_run]:
            yield _noted(change, change.cause, f"All cases moved together, but not in {other}.")
        else:
            note = "All cases moved together: the machine, or code that all share."
            yield _noted(change, "machine", note)


def _steady_runtime(
    event: tuple[str, str, int, int],
    shared: set[tuple[str, str, int, int]],
    stretches: dict[tuple[str, str], list[Stretch]],
) -> str | None:
    """Another runtime that kept its pace on that machine meanwhile, and so clears the machine."""
    cpu_id, _, first, last = event
    moved = {
        runtime
        for cpu, runtime, start, end in shared
        if cpu == cpu_id and start - SHORTEST < last and first - SHORTEST < end
    }
    for (cpu, runtime), group in stretches.items():
        if cpu == cpu_id and runtime not in moved:
            seen = (min((s.runs < first).sum(), (s.runs >= last).sum()) for s in group)
            if sum(runs >= 2 * SHORTEST for runs in seen) >= CROWD:
                return runtime
    return None


def _moved(
    timeline: Timeline, series: int, stretch: Stretch, shift: Shift, shifts: Sequence[Shift]
) -> HistoryChange:
    move, size = shift.move, shift.size
    previous, run, last = stretch.runs[[move.start - 1, move.start, move.end]].tolist()
    kind: Kind = "step" if move.start == move.end else "creep"
    line = fitted([s.move._replace(size=s.size.value) for s in shifts], len(stretch.values))
    level = float(np.median(stretch.values - line) + line[move.start - 1])
    return replace(
        _change(timeline, series, kind, previous, run, last),
        ratio=exp(size.value),
        interval=(exp(size.low), exp(size.high)),
        before_seconds=exp(level),
        after_seconds=exp(level + size.value),
    )


def _switch(
    timeline: Timeline, series: int, old: Stretch, new: Stretch, cause: Cause, note: str
) -> HistoryChange:
    before, after = np.exp(old.values[-_SWITCH_RUNS:]), np.exp(new.values[:_SWITCH_RUNS])
    ratio = estimate_ratio(after.tolist(), before.tolist(), paired=False)
    assert ratio
    change = _change(timeline, series, "switch", int(old.runs[-1]), int(new.runs[0]))
    return replace(
        _noted(change, cause, note),
        ratio=ratio.value,
        interval=ratio.interval,
        before_seconds=float(np.median(before)),
        after_seconds=float(np.median(after)),
    )


def _successions(timeline: Timeline) -> Iterator[HistoryChange]:
    """A series that begins after one ended which differs only in its descriptor, or its shape."""
    families: dict[Key, list[tuple[int, Track]]] = defaultdict(list)
    for number, track in enumerate(timeline.tracks):
        if track.stretches:
            families[track.key._replace(cpu_id="")].append((number, track))
    for family in families.values():
        for number, new in family:
            if old := _predecessor(new, [track for _, track in family]):
                ends = old.stretches[-1], new.stretches[0]
                if old.key.cpu_id == new.key.cpu_id:
                    note = f"The inputs were {format_shapes(old.shapes)}."
                    yield _switch(timeline, number, *ends, "case", note)
                else:
                    note = f"The descriptor was {old.key.cpu_id}."
                    yield _switch(timeline, number, *ends, "descriptor", note)


def _predecessor(new: Track, family: Sequence[Track]) -> Track | None:
    ended = [
        old
        for old in family
        if len(old.runs) >= SHORTEST
        and old.runs[-1] < new.runs[0]
        and (old.key.cpu_id == new.key.cpu_id or old.shapes == new.shapes)
    ]
    return max(ended, key=lambda old: (old.runs[-1], old.key == new.key), default=None)


def _outages(timeline: Timeline, series: int) -> Iterator[HistoryChange]:
    """One failed run between good ones is left to the chart, and one timeout is a slow night."""
    track = timeline.tracks[series]
    if not track.failures:
        return
    spells = [list(runs) for _, runs in groupby(track.runs.tolist(), track.failures.__contains__)]
    for number, spell in enumerate(spells):
        row, goes_on = track.failures.get(spell[-1]), number == len(spells) - 1
        if row is None or (len(spell) == 1 and (row.status == "timeout" or not goes_on)):
            continue
        if number:
            stopped = _change(timeline, series, "stopped", spells[number - 1][-1], spell[0])
            error = " ".join((row.error or "").split())
            stopped = _noted(stopped, stopped.cause, f"{row.status}: {error}".rstrip(": "))
            yield replace(stopped, stands=goes_on, accepted=row.known_failure is not None)
        if not goes_on:
            yield _change(timeline, series, "resumed", spell[-1], spells[number + 1][0])
