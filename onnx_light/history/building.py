"""A history, from its sources and what the user asked of it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from math import isnan

from msgspec.structs import replace

from onnx_light.cases.patterns import search_patterns
from onnx_light.errors import TooFewCasesError, UsageError
from onnx_light.history.alerts import Gate, judged
from onnx_light.history.explaining import find_changes
from onnx_light.history.reading import Digest
from onnx_light.history.timeline import Timeline, Track, gather
from onnx_light.records.history import History, HistoryRun, Series, Skipped
from onnx_light.records.wording import format_parameters, format_shapes

__all__ = ["build_history"]

_SHORTEST_PREFIX = 4


def build_history(
    sources: Iterable[Digest | Skipped],
    *,
    regex: str | None = None,
    labels: Mapping[str, str] | None = None,
    threshold_percent: float | None = None,
    recent: int = 30,
    accept: Sequence[str] = (),
) -> History:
    """`accept` holds RUN[:REGEX], where RUN begins a run's id or its commit."""
    timeline = gather(sources, labels or {})
    _require_runs(timeline, labels)
    names = list(dict.fromkeys(track.key.name for track in timeline.tracks))
    wanted = set(search_patterns([("--regex", regex or "")], names)[0])
    if not wanted:
        raise TooFewCasesError(f"--regex {regex!r} matches none of the {len(names):,} cases.")
    # All cases tell the machine's pace, also those that are not asked for.
    changes = find_changes(timeline)
    kept = [number for number, track in enumerate(timeline.tracks) if track.key.name in wanted]
    places = {old: new for new, old in enumerate(kept)}
    tracks = [timeline.tracks[number] for number in kept]
    accepted, warnings = _acceptances(accept, timeline.runs, names)
    history = History(
        changes=[replace(c, series=places[c.series]) for c in changes if c.series in places],
        runs=[
            HistoryRun(run_id=run.run_id, started_at=run.started_at, labels=run.labels)
            for run in timeline.runs
        ],
        series=_titled([_series(track, timeline.runs) for track in tracks]),
        skipped=timeline.skipped,
        warnings=[*warnings, *_mixed_branches(timeline.runs)],
    )
    return judged(history, tracks, Gate(threshold_percent, recent, accepted))


def _require_runs(timeline: Timeline, labels: Mapping[str, str] | None) -> None:
    if timeline.tracks:
        return
    which = f" with the labels {format_parameters(dict(labels))}" if labels else ""
    cause = "".join(f" {skipped.reason}" for skipped in timeline.skipped[:3])
    raise TooFewCasesError(
        f"There is no run{which} that measured a case.{cause} `onnx-light runs` lists the stored "
        "runs, and `onnx-light backend -o FILE.json` writes a report."
    )


def _mixed_branches(runs: Sequence[Digest]) -> list[str]:
    branches = Counter(run.labels["branch"] for run in runs if "branch" in run.labels)
    if len(branches) < 2:
        return []
    commonest = branches.most_common(1)[0][0]
    return [f"The runs are of {len(branches)} branches. To follow one: --label branch={commonest}"]


def _acceptances(
    entries: Sequence[str], runs: Sequence[Digest], names: Sequence[str]
) -> tuple[dict[str, int], list[str]]:
    """For each case the last run up to which it is accepted; and the entries that do nothing."""
    parts = [entry.partition(":") for entry in entries]
    matches = search_patterns([("--accept", regex) for _, _, regex in parts], names)
    accepted: dict[str, int] = {}
    idle = []
    for entry, (start, _, _), cases in zip(entries, parts, matches, strict=True):
        start = start.strip().lower()
        if len(start) < _SHORTEST_PREFIX:
            raise UsageError(
                f"Cannot read --accept {entry!r}. Write RUN or RUN:REGEX, where RUN is at least "
                f"{_SHORTEST_PREFIX} characters of a run's id or of its commit."
            )
        exact = [number for number, run in enumerate(runs) if run.run_id.lower() == start]
        # The first, so that later runs of the same commit are not accepted unseen.
        found = exact or [
            number
            for number, run in enumerate(runs)
            if any(n.lower().startswith(start) for n in (run.run_id, run.labels.get("commit", "")))
        ]
        if found and cases:
            accepted |= {case: max(found[0], accepted.get(case, -1)) for case in cases}
        else:
            idle.append(f"--accept {entry} matches no {'case' if found else 'run'}.")
    return accepted, idle


def _series(track: Track, runs: Sequence[Digest]) -> Series:
    key = track.key
    return Series(
        name=key.name,
        cpu_id=key.cpu_id,
        runtime=key.runtime,
        parameters=dict(key.parameters),
        input_shapes=track.shapes,
        mode=key.mode,
        cold_cache=key.cold_cache,
        subject=runs[track.runs[-1]].subject == key.runtime,
        runs=track.runs.tolist(),
        seconds=[None if isnan(time) else time for time in track.seconds.tolist()],
        failures={run: row.status for run, row in track.failures.items()},
    )


def _titled(all_series: list[Series]) -> list[Series]:
    def traits(series: Series) -> tuple[str, ...]:
        return (
            series.runtime,
            series.cpu_id,
            format_parameters(series.parameters),
            format_shapes(series.input_shapes),
            f"{series.mode} mode",
            "cold cache" if series.cold_cache else "",
        )

    namesakes = defaultdict(list)
    for series in all_series:
        namesakes[series.name].append(traits(series))
    varying = {
        name: [len(set(values)) > 1 for values in zip(*family, strict=True)]
        for name, family in namesakes.items()
    }
    titled = []
    for series in all_series:
        own = zip(traits(series), varying[series.name], strict=True)
        details = ", ".join(trait for trait, varies in own if trait and varies)
        titled.append(replace(series, title=series.name + (f" ({details})" if details else "")))
    return titled
