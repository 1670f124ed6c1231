"""Which changes still stand, which are accepted, and which fail a nightly job."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, groupby
from math import exp, log
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from onnx_light.errors import ExitCode
from onnx_light.history.moves import LEAST_CHANGE
from onnx_light.history.segments import SHORTEST, deviation
from onnx_light.history.timeline import Track
from onnx_light.records.history import History, HistoryChange
from onnx_light.records.wording import format_change, some_of

__all__ = ["Gate", "judged"]

# The runs that tell a series' present level, and how far above it the last ones cause a warning.
_LEVEL_RUNS, _SUSPECT_DEVIATIONS = 10, 5


class Gate(NamedTuple):
    threshold_percent: float | None
    # How many of a series' last runs count as recent.
    recent: int
    # For a case's name, the position of the run up to which its changes are accepted.
    accepted: Mapping[str, int]


def judged(history: History, tracks: Sequence[Track], gate: Gate) -> History:
    """`history.changes` are by series, and within one in the order of time."""
    changes = [
        change
        for series, own in groupby(history.changes, lambda change: change.series)
        for change in _judged_series(list(own), tracks[series], history, gate)
    ]
    history = replace(
        history,
        changes=sorted(changes, key=_gravity),
        threshold_percent=gate.threshold_percent,
        warnings=[*history.warnings, *_suspects(history, tracks, gate)],
    )
    if gate.threshold_percent is None:
        return history
    return _with_outcome(history, tracks, gate.threshold_percent)


def _gravity(change: HistoryChange) -> tuple[bool, bool, bool, float]:
    size = abs(log(change.ratio)) if change.ratio else np.inf if change.is_worse else 0
    return not change.regression, not change.is_open, not change.is_worse, -size


def _judged_series(
    changes: list[HistoryChange], track: Track, history: History, gate: Gate
) -> Iterator[HistoryChange]:
    accepted_run = gate.accepted.get(track.key.name, -1)
    recent_run = int(track.runs[-gate.recent :][0])
    watched = (
        gate.threshold_percent is not None
        and history.series[changes[0].series].subject
        and track.runs[-1] >= len(history.runs) - gate.recent
    )
    limit = log(1 + (gate.threshold_percent or 0) / 100)
    for number, change in enumerate(changes):
        accepted = change.accepted or change.last_run <= accepted_run
        stands, too_slow = change.stands, change.kind == "stopped"
        if change.ratio and change.kind != "switch":
            # A change of the machine neither undoes one of the code nor adds to it.
            alike = [c for c in changes[number:] if _is_alike(c, change)]
            totals = list(accumulate(log(c.ratio or 1) for c in alike))
            stands = all(total * np.sign(totals[0]) > LEAST_CHANGE for total in totals)
            span = change.last_run - change.previous_run
            forgiven = totals[0] * max(accepted_run - change.previous_run, 0) / span
            too_slow = change.ratio > 1 and totals[-1] - forgiven > limit
        # A case that no longer completes does not become old news.
        recent = change.last_run >= recent_run or change.kind == "stopped"
        regression = watched and recent and too_slow and stands and not accepted
        yield replace(change, stands=stands, accepted=accepted, regression=bool(regression))


def _is_alike(later: HistoryChange, change: HistoryChange) -> bool:
    return later.kind != "switch" and (later.cause == "machine") == (change.cause == "machine")


def _with_outcome(history: History, tracks: Sequence[Track], threshold: float) -> History:
    def named(changes: Sequence[HistoryChange]) -> str:
        return some_of(
            f"{history.series[c.series].title} "
            f"({format_change(c.ratio) + ' ' if c.ratio else ''}since {c.run_id})"
            for c in changes
        )

    alerts = [change for change in history.changes if change.regression]
    stopped = [change for change in alerts if change.kind == "stopped"]
    slower = [change for change in alerts if change.ratio and change.cause == "code"]
    unclear = [change for change in alerts if change.ratio and change.cause != "code"]
    problems = []
    if slower:
        problems.append(f"Slower by more than {threshold:g}%: {named(slower)}.")
    if stopped:
        problems.append(f"Stopped completing: {named(stopped)}.")
    if unclear:
        problems.append(
            f"Slower by more than {threshold:g}%, perhaps through the machine or other versions: "
            f"{named(unclear)}. `onnx-light bisect` can tell."
        )
    if alerts:
        problems[-1] += f" To accept all of it, add --accept {history.runs[-1].run_id}."
    elif not any(len(stretch) >= 2 * SHORTEST for stretch in _present(history, tracks).values()):
        problems.append(
            f"Not checked: no case of the last run has completed {2 * SHORTEST} runs on its "
            "descriptor and its data. Keep measuring, or gate with `onnx-light compare`."
        )
    code = ExitCode.FAILED if slower or stopped else ExitCode.UNDECIDED if problems else ExitCode.OK
    return replace(history, exit_code=int(code), problems=problems)


def _present(history: History, tracks: Sequence[Track]) -> dict[int, Sequence[float]]:
    """The subject's series that the last run completed, with their log times on today's data."""
    return {
        number: track.stretches[-1].values.tolist()
        for number, track in enumerate(tracks)
        if history.series[number].subject
        and track.stretches
        and track.stretches[-1].runs[-1] == len(history.runs) - 1
    }


def _suspects(history: History, tracks: Sequence[Track], gate: Gate) -> Iterator[str]:
    """What may become a change in a night or two."""
    last, limit = len(history.runs) - 1, log(1 + (gate.threshold_percent or 0) / 100)
    changed = {c.series for c in history.changes if c.last_run > last - _LEVEL_RUNS}
    rises = {}
    for number, values in _present(history, tracks).items():
        if number not in changed and len(values) >= 2 * SHORTEST:
            past, newest = np.array(values[:-2]), min(values[-2:])
            noise = _SUSPECT_DEVIATIONS * deviation(np.diff(past) / np.sqrt(2), 0)
            rise = newest - float(np.median(past[-_LEVEL_RUNS:]))
            if rise > max(noise, limit, LEAST_CHANGE):
                rises[history.series[number].title] = exp(rise)
    if rises:
        worst = sorted(rises.items(), key=lambda item: -item[1])
        names = some_of(f"{title} ({format_change(ratio)})" for title, ratio in worst)
        yield f"Slower in the last two runs, which is too few to call a step: {names}."
    timeouts = [
        series.title
        for series in history.series
        if series.failures.get(last) == "timeout" and any(series.seconds[-2:])
    ]
    if timeouts:
        yield f"Timed out in the last run alone, which may be one slow night: {some_of(timeouts)}."
