"""Gathering runs, which arrive in any order, into one track for each series."""

import re
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from math import nan
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from onnx_light.history.reading import Digest, Point
from onnx_light.history.shifts import Stretch
from onnx_light.records.history import Skipped
from onnx_light.records.task import Shapes

__all__ = ["Key", "Timeline", "Track", "gather"]

_NOT_ATTEMPTED = ("pending", "pruned")
_UNKNOWN = -1


class Key(NamedTuple):
    """All that names a series but its shape, which a failed row may not know."""

    name: str
    cpu_id: str
    runtime: str
    parameters: tuple[tuple[str, int | str], ...]
    mode: str
    cold_cache: bool


class Track(NamedTuple):
    """In the order of time. `seconds` is NaN where the run is among the `failures`."""

    key: Key
    shapes: Shapes | None
    runs: NDArray[np.int_]
    seconds: NDArray[np.float64]
    failures: dict[int, Point]
    # The completed runs, cut wherever the case's data changed.
    stretches: list[Stretch]


class Timeline(NamedTuple):
    # The oldest first, without their rows.
    runs: list[Digest]
    tracks: list[Track]
    skipped: list[Skipped]


@dataclass
class _Points:
    """In the order of arrival, and packed: a year of a thousand cases takes 7 MB."""

    arrivals: "array[int]" = field(default_factory=lambda: array("i"))
    seconds: "array[float]" = field(default_factory=lambda: array("d"))
    shapes: "array[int]" = field(default_factory=lambda: array("i"))
    hashes: "array[int]" = field(default_factory=lambda: array("i"))
    failures: dict[int, Point] = field(default_factory=dict)


def gather(sources: Iterable[Digest | Skipped], labels: Mapping[str, str]) -> Timeline:
    """Of the runs that have all these labels. A run that comes twice counts once."""
    runs: dict[tuple[str, str], tuple[int, Digest]] = {}
    points: dict[Key, _Points] = defaultdict(_Points)
    numbers: dict[bytes | str, int] = {}
    skipped = []
    for run in sources:
        if isinstance(run, Skipped):
            skipped.append(run)
        elif labels.items() <= run.labels.items():
            # A copy from before `resume` lacks rows, which the later one then supplies.
            arrival, _ = runs.setdefault((run.started_at, run.run_id), (len(runs), run))
            _add_rows(run, arrival, points, numbers)
            run.cases = []
    order = sorted(runs)
    position = {key: number for number, key in enumerate(order)}
    places = np.array([position[key] for key in runs], int)
    texts = list(numbers)
    tracks = [
        track
        for key in sorted(points, key=_natural_order)
        for track in _tracks(key, points[key], places, texts)
    ]
    return Timeline([runs[key][1] for key in order], tracks, skipped)


def _natural_order(key: Key) -> list[str | int]:
    """So that n64 comes before n128."""
    parts = re.split(r"([0-9]{1,18})", " ".join(map(str, key)))
    return [int(part) if number % 2 else part for number, part in enumerate(parts)]


def _add_rows(
    run: Digest, arrival: int, points: dict[Key, _Points], numbers: dict[bytes | str, int]
) -> None:
    def number(text: bytes | str | None) -> int:
        return numbers.setdefault(text, len(numbers)) if text else _UNKNOWN

    for row in run.cases:
        timed = row.status == "completed" and 0 < (row.median_seconds or 0) < 1e9
        if row.status in _NOT_ATTEMPTED or (row.status == "completed" and not timed):
            continue
        parameters = tuple(sorted(row.parameters.items())) if row.set_index else ()
        own = points[Key(row.name, row.cpu_id, row.runtime, parameters, run.mode, run.cold_cache)]
        shapes = (
            timed and row.input_shapes and msgspec.json.encode(row.input_shapes, order="sorted")
        )
        own.arrivals.append(arrival)
        own.seconds.append((timed and row.median_seconds) or nan)
        own.shapes.append(number(shapes or None))
        own.hashes.append(number(row.case_hash))
        if not timed:
            own.failures[arrival] = row


def _filled(numbers: NDArray[np.int_]) -> NDArray[np.int_]:
    """What is unknown is what it last was, or else what it first became."""
    known = numbers != _UNKNOWN
    return numbers[np.maximum.accumulate(np.where(known, np.arange(len(numbers)), known.argmax()))]


def _tracks(
    key: Key, points: _Points, places: NDArray[np.int_], texts: list[bytes | str]
) -> Iterator[Track]:
    all_runs, order = np.unique(places[np.array(points.arrivals)], return_index=True)
    all_seconds, hashes = np.array(points.seconds)[order], np.array(points.hashes)[order]
    shapes = _filled(np.array(points.shapes)[order])
    failures = {int(places[arrival]): row for arrival, row in points.failures.items()}
    for shape in dict.fromkeys(shapes.tolist()):
        own = shapes == shape
        runs, seconds = all_runs[own], all_seconds[own]
        timed = ~np.isnan(seconds)
        stretches = []
        if timed.any():
            cuts = np.flatnonzero(np.diff(_filled(hashes[own][timed]))) + 1
            at, values = runs[timed], np.log(seconds[timed])
            stretches = [Stretch(at[a:b], values[a:b]) for a, b in pairwise([0, *cuts, len(at)])]
        yield Track(
            key,
            None if shape == _UNKNOWN else msgspec.json.decode(texts[shape]),
            runs,
            seconds,
            {run: failures[run] for run in runs[~timed].tolist()},
            stretches,
        )
