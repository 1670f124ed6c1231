"""A history as one offline page. Its script draws only the charts that are shown."""

from collections import defaultdict
from importlib.resources import files
from pathlib import Path

from onnx_light.history import outline
from onnx_light.records.history import History, HistoryChange, Series
from onnx_light.records.wording import (
    format_interval,
    format_parameters,
    format_seconds,
    format_shapes,
    printable,
)
from onnx_light.reports.blocks import tone_of
from onnx_light.reports.html_file import render_page

__all__ = ["write_html"]

_FIRST_CHANGES, _MOST_CHANGES = 10, 1000


def write_html(history: History, path: Path) -> None:
    events = outline.events(history)
    render_page(
        __package__,
        "history.html.jinja",
        (files(__package__) / "page" / "history.js").read_text(encoding="utf-8"),
        path,
        data=_data(history),
        opening=outline.opening(history),
        problems=history.problems,
        facts=outline.facts(history),
        changes=[_card(event, history) for event in events[:_MOST_CHANGES]],
        first_changes=_FIRST_CHANGES,
        unlisted=len(events[_MOST_CHANGES:]),
        notes=outline.note_sections(history),
    )


def _card(event: outline.Event, history: History) -> dict[str, object]:
    change, alone = event[0], len(event) == 1
    when = f"Since {outline.format_day(history.runs[change.run])}, run {change.run_id}"
    if change.ratio and alone:
        when += (
            f": {format_seconds(change.before_seconds)} → {format_seconds(change.after_seconds)}"
        )
    return {
        "series": change.series,
        "title": outline.event_title(event, history),
        "size": outline.size_cell(event),
        "interval": format_interval(change.interval) if alone else "median" if change.ratio else "",
        "state": outline.state(change),
        "when": when,
        "note": outline.event_note(event, history),
        "commits": outline.commit_range(change),
        "whole_commits": change.commits,
    }


def _data(history: History) -> dict[str, object]:
    changes = defaultdict(list)
    for change in sorted(history.changes, key=lambda change: change.run):
        changes[change.series].append(change)
    return {
        "runs": [
            {"id": run.run_id, "started": run.started_at, "commit": run.labels.get("commit", "")}
            for run in history.runs
        ],
        "series": [_series(series, changes[n]) for n, series in enumerate(history.series)],
    }


def _series(series: Series, changes: list[HistoryChange]) -> dict[str, object]:
    first, last = series.runs[0], series.runs[-1]
    details = (
        *(series.runtime, series.cpu_id, f"{series.mode} mode"),
        *(format_parameters(series.parameters), format_shapes(series.input_shapes)),
    )
    return {
        "title": printable(series.title),
        "details": printable(", ".join(filter(None, details))),
        "first": first,
        "runs": None if last - first + 1 == len(series.runs) else series.runs,
        "values": [
            float(f"{time:.4g}") if time else series.failures[run]
            for run, time in zip(series.runs, series.seconds, strict=True)
        ],
        "changes": [*map(_mark, changes)],
    }


def _mark(change: HistoryChange) -> dict[str, object]:
    size = outline.size_cell([change])
    return {
        "kind": change.kind,
        "ratio": change.ratio,
        "run": change.run,
        "previous": change.previous_run,
        "end": change.last_run,
        "tone": "caution" if change.cause == "machine" else tone_of(size),
        "text": printable(f"{size} {change.note}".strip()),
    }
