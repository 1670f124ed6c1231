"""Points down and contenders across: the one table behind every format's view of a sweep."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from onnx_light.analysis.winners import contender, contests, what_competes
from onnx_light.records.report import Among, Report, Row, Winner
from onnx_light.reports.axes import Axes, Key

__all__ = ["GBYTES", "GFLOPS", "RATES", "Line", "Pivot", "Rate", "main_rate", "make_pivot"]


class Line(NamedTuple):
    # Any of the line's rows: it tells the point.
    point: Row
    # By contender; one that has no row here is absent.
    rows: dict[str, Row]
    winner: Winner | None


@dataclass(frozen=True)
class Pivot:
    axes: Axes
    # None if nothing competes: then the one column is the subject's.
    among: Among | None
    keys: list[Key]
    # Each contender's short name, in the order of the columns.
    contenders: dict[str, str]
    lines: list[Line]

    @property
    def rows(self) -> list[Row]:
        return [row for line in self.lines for row in line.rows.values()]


def make_pivot(report: Report) -> Pivot:
    axes, among = Axes(report), what_competes(report.cases)
    across = among or "runtime"
    rows = sorted((row for row in report.cases if not row.set_index), key=axes.order)
    winners = {(w.name, w.cpu_id, w.runtime): w for w in report.winners}
    lines = []
    for group in contests(rows, across):
        found = (winners.get((row.name, row.cpu_id, row.runtime)) for row in group)
        by_contender = {contender(row, across): row for row in group}
        lines.append(Line(group[0], by_contender, next(filter(None, found), None)))
    names = {name: name for line in lines for name in line.rows}
    if among == "descriptor":
        names = axes.descriptors
    return Pivot(axes, among, axes.keys(rows, across), names, lines)


class Rate(NamedTuple):
    unit: str
    field: str

    def of(self, row: Row | None) -> float | None:
        return None if row is None else getattr(row, self.field)


GFLOPS = Rate("GFLOP/s", "gflops_per_second")
GBYTES = Rate("GB/s", "gbytes_per_second")
ITEMS = Rate("items/s", "items_per_second")
RATES = (GFLOPS, GBYTES, ITEMS)

# With fewer operations a byte than this at every size, memory sets a kernel's pace.
_LEAST_INTENSITY = 4


def main_rate(rows: Sequence[Row]) -> Rate | None:
    """The rate by which one kernel's speed is told. A model's is told by its latency."""
    if any(row.kind != "node" for row in rows):
        return None
    if any(row.flops and row.flops > _LEAST_INTENSITY * (row.bytes or 0) for row in rows):
        return GFLOPS
    return GBYTES if any(row.bytes for row in rows) else None
