"""Profiles as sheets: every step, and the same work in two runtimes or runs."""

from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

from onnx_light.analysis.profiles import match_steps, share_of_peak
from onnx_light.records.profile import Step, StepDifference
from onnx_light.records.report import Report, Row
from onnx_light.reports.columns import fields_of
from onnx_light.reports.grid import Field, Grid, Unit, make_grid
from onnx_light.reports.outline_profiles import format_step_shapes, profiled_cases
from onnx_light.reports.views import set_values

__all__ = ["Place", "difference_grid", "peer_places", "profile_grid"]


class _Line(NamedTuple):
    row: Row
    number: int
    step: Step
    total: float

    def rate(self, count: int | None) -> float | None:
        return count / self.step.seconds / 1e9 if count and self.step.seconds else None


def profile_grid(report: Report) -> Grid:
    peaks = {row.cpu_id: row.peak for row in report.cases if row.peak}
    lines = []
    for row in report.cases:
        total = sum(step.seconds for step in row.profile or ())
        lines += [_Line(row, n, step, total) for n, step in enumerate(row.profile or (), start=1)]
    fields: list[Field[_Line]] = [
        Field("name", attrgetter("row.name")),
        Field("runtime", attrgetter("row.runtime")),
        Field("step", attrgetter("number")),
        Field("op", attrgetter("step.op")),
        Field("seconds", attrgetter("step.seconds"), Unit.SECONDS),
        Field("share", lambda x: x.step.seconds / x.total if x.total else None, Unit.SHARE),
        Field("GFLOP/s", lambda line: line.rate(line.step.flops), Unit.RATE),
        Field("GB/s", lambda line: line.rate(line.step.bytes), Unit.RATE),
        Field(
            "share of peak",
            lambda x: share_of_peak(x.step, x.row.peak or peaks.get(x.row.cpu_id)),
            Unit.SHARE,
        ),
        *fields_of(attrgetter("step"), {"flops": Unit.COUNT, "bytes": Unit.COUNT}),
        Field("shapes", lambda line: format_step_shapes(line.step)),
        Field("implementation", attrgetter("step.implementation")),
        Field("nodes", lambda line: ", ".join(line.step.nodes)),
        Field("set", lambda line: set_values(line.row)),
        Field("cpu_id", attrgetter("row.cpu_id")),
    ]
    return make_grid(lines, fields)


class Place(NamedTuple):
    name: str
    cpu_id: str
    a: str
    b: str
    work: StepDifference


def peer_places(report: Report) -> list[Place]:
    return [
        Place(point.row.name, point.row.cpu_id, point.row.runtime, peer.runtime, work)
        for point in profiled_cases(report)
        for peer in point.peers
        for work in match_steps(point.steps, peer.profile or ())
    ]


def difference_grid(places: Sequence[Place]) -> Grid:
    fields: list[Field[Place]] = [
        *fields_of(lambda place: place, dict.fromkeys(("name", "a", "b"), Unit.PLAIN)),
        Field("a_ops", lambda place: ", ".join(place.work.a_ops)),
        Field("b_ops", lambda place: ", ".join(place.work.b_ops)),
        *fields_of(attrgetter("work"), dict.fromkeys(("a_seconds", "b_seconds"), Unit.SECONDS)),
        Field("b − a (seconds)", lambda p: p.work.b_seconds - p.work.a_seconds, Unit.SECONDS),
        Field("nodes", lambda place: ", ".join(place.work.nodes)),
        Field("cpu_id", attrgetter("cpu_id")),
    ]
    return make_grid(places, fields)
