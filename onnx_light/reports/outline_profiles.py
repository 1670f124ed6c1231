"""What profiles say to people: the costly operators and steps, and where a peer differs."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from onnx_light.analysis.profiles import (
    OperatorTotal,
    by_operator,
    match_steps,
    share_of_peak,
    sum_alike,
)
from onnx_light.records.comparison import CaseChange, Comparison
from onnx_light.records.profile import Peak, Step, StepDifference
from onnx_light.records.report import Report, Row
from onnx_light.records.wording import (
    counted,
    format_quantity,
    format_seconds,
    some_of,
)
from onnx_light.reports.blocks import (
    NOTABLE_RATIO,
    Block,
    Caution,
    Column,
    Faint,
    Figure,
    Section,
    Table,
    tabulate,
)
from onnx_light.reports.cells import count_cell, quantity_cell, seconds_cell, share_cell
from onnx_light.reports.views import grouped, on_descriptor

__all__ = [
    "Profiled",
    "format_step_shapes",
    "profile_answer",
    "profile_section",
    "profile_sections",
    "profiled_cases",
    "step_change_sections",
    "steps_behind",
]

_MOST_CASES, _TOP = 4, 8
_MOST_STRAY = 0.2


class Profiled(NamedTuple):
    """One case on one descriptor: the subject's row if it has a profile, and then the peers'."""

    row: Row
    peers: list[Row]

    @property
    def steps(self) -> list[Step]:
        return self.row.profile or []

    @property
    def seconds(self) -> float:
        return sum(step.seconds for step in self.steps)

    @property
    def peak(self) -> Peak | None:
        return next((row.peak for row in (self.row, *self.peers) if row.peak), None)


def profiled_cases(report: Report) -> list[Profiled]:
    """The slowest point of each case first, then the other points."""
    rows = [row for row in report.cases if row.profile and not row.set_index]
    groups = grouped(rows, lambda row: (row.name, row.cpu_id)).values()
    points = [Profiled(first, peers) for first, *peers in groups]
    points = sorted((point for point in points if point.seconds), key=lambda p: -p.seconds)
    by_case = grouped(points, lambda point: point.row.family).values()
    return [of_case[0] for of_case in by_case] + [p for of_case in by_case for p in of_case[1:]]


def profile_answer(report: Report) -> list[Block]:
    for point in profiled_cases(report)[:1]:
        if len(totals := by_operator(point.steps)) > 1:
            shares = ", ".join(f"{t.op} {t.seconds / point.seconds:.0%}" for t in totals[:3])
            return [f"Where {point.row.runtime} spends the time of {point.row.name}: {shares}."]
    return []


def _work_columns(point: Profiled) -> list[Column[Step | OperatorTotal]]:
    total, peak = point.seconds, point.peak

    def rate(count: int | None, seconds: float) -> str:
        return quantity_cell(count / seconds / 1e9 if count and seconds else None)

    columns: list[Column[Step | OperatorTotal]] = [
        Column("time", lambda work: seconds_cell(work.seconds)),
        Column("share", lambda work: share_cell(work.seconds / total)),
    ]
    if any(step.flops or step.bytes for step in point.steps):
        columns += [
            Column("GFLOP/s", lambda work: rate(work.flops, work.seconds)),
            Column("GB/s", lambda work: rate(work.bytes, work.seconds)),
        ]
        if peak:
            columns.append(Column("of peak", lambda work: share_cell(share_of_peak(work, peak))))
    return columns


def _operator_table(point: Profiled, top: int) -> Table:
    totals = by_operator(point.steps)
    if len(totals) > top + 1:
        rest = totals[top:]
        steps, seconds = sum(t.steps for t in rest), sum(t.seconds for t in rest)
        others = OperatorTotal(Faint(f"{len(rest)} others"), steps, seconds, None, None)
        totals = [*totals[:top], others]
    columns: list[Column[OperatorTotal]] = [
        Column("operator", lambda total: total.op, numeric=False),
        Column("steps", lambda total: count_cell(total.steps)),
    ]
    return tabulate(totals, [*columns, *_work_columns(point)])


def format_step_shapes(step: Step) -> str:
    sides = (step.input_shapes, step.output_shapes)
    words = [" ".join(str(s).replace(" ", "") for s in side if s is not None) for side in sides]
    return " → ".join(filter(None, words))


def _step_table(point: Profiled, top: int, with_shapes: bool) -> Table:
    def remark(step: Step) -> str:
        first, *more = step.nodes or ["(added by the runtime)"]
        if with_shapes and more:
            return Faint(some_of(step.nodes))
        return Faint(f"{first} +{len(more)}" if more else first)

    order = {id(step): number for number, step in enumerate(point.steps, start=1)}
    columns: list[Column[Step]] = [
        Column("costliest\nsteps", lambda step: step.op, numeric=False),
        *_work_columns(point),
    ]
    if with_shapes:
        columns.append(Column("order", lambda step: count_cell(order[id(step)])))
        columns.append(Column("shapes", format_step_shapes, numeric=False))
    if len({step.implementation for step in point.steps}) > 1 and with_shapes:
        columns.append(Column("implementation", lambda step: step.implementation, numeric=False))
    columns.append(Column("nodes", remark, numeric=False))
    return tabulate(sorted(point.steps, key=lambda s: -s.seconds)[:top], columns, remarks=True)


def _signed(seconds: float) -> str:
    return f"{'+' if seconds >= 0 else '−'}{format_seconds(abs(seconds))}"


def _gap(difference: StepDifference) -> str:
    """A's time less B's."""
    a, b = difference.a_seconds, difference.b_seconds
    notable = max(a, b) >= min(a, b) * NOTABLE_RATIO
    tone = ("bad" if a > b else "good") if notable else ""
    return Figure(_signed(a - b), a - b, tone)


def _difference_table(
    differences: Sequence[StepDifference], ours: str, theirs: str, top: int = _TOP
) -> Table:
    """`ours` names side A. What is not among the `top` largest is summed, so the columns add up."""

    def summed(title: str, parts: Sequence[StepDifference]) -> StepDifference:
        return StepDifference(
            nodes=[],
            a_ops=[title],
            b_ops=[],
            a_seconds=sum(part.a_seconds for part in parts),
            b_seconds=sum(part.b_seconds for part in parts),
            places=sum(part.places for part in parts),
        )

    lines = list(differences)
    if len(lines) > top + 1:
        lines[top:] = [summed(f"{len(lines) - top} others", lines[top:])]
    lines.append(summed("all", differences))
    columns: list[Column[StepDifference]] = [
        Column(f"steps of {ours}", lambda d: some_of(d.a_ops) or Faint("(none)"), numeric=False),
        Column("places", lambda d: count_cell(d.places)),
        Column(ours, lambda d: seconds_cell(d.a_seconds or None)),
        Column(theirs, lambda d: seconds_cell(d.b_seconds or None)),
        Column("difference", _gap),
        Column(
            f"steps of {theirs}",
            lambda d: Faint(some_of(d.b_ops) or ("(none)" if d.nodes else "")),
            numeric=False,
        ),
    ]
    return tabulate(lines, columns, remarks=True)


def _summary(point: Profiled) -> str:
    text = f"{counted(len(point.steps), 'step')}, together {format_seconds(point.seconds)}"
    if latency := point.row.median_seconds:
        text += f": {point.seconds / latency:.0%} of the latency"
    if peak := point.peak:
        text += (
            f". This CPU's measured peak is {format_quantity(peak.flops_per_second / 1e9)} GFLOP/s"
            f" and {format_quantity(peak.bytes_per_second / 1e9)} GB/s; integers and caches can"
            " pass it"
        )
    return Faint(f"{text}.")


def _off_pace(row: Row) -> str | None:
    """Below a millisecond, the call itself is a fair part of the latency."""
    latency = row.median_seconds or 0.0
    total = sum(step.seconds for step in row.profile or ())
    if latency < 1e-3 or abs(total / latency - 1) <= _MOST_STRAY:
        return None
    return (
        f"The steps of {row.runtime} add up to {total / latency:.0%} of its latency: trust their "
        "shares more than their times."
    )


def profile_section(report: Report, point: Profiled, *, whole: bool = False) -> Section:
    """The top of each table, or the `whole` of it."""
    row = point.row
    top = sum(len(other.profile or ()) for other in (row, *point.peers)) if whole else _TOP
    blocks: list[Block] = [_summary(point), _operator_table(point, top)]
    for peer in point.peers:
        differences = sum_alike(match_steps(point.steps, peer.profile or ()))
        blocks.append(_difference_table(differences, row.runtime, peer.runtime, top))
    blocks += [Caution(warning) for each in (row, *point.peers) if (warning := _off_pace(each))]
    if point.peers:
        blocks.append(
            Faint(
                "Steps are matched by the model's nodes, and grouped where fusions overlap. Each "
                "runtime's own profiler timed them, without intervals."
            )
        )
    blocks.append(_step_table(point, top, with_shapes=whole))
    title = f"Profile of {row.name} with {row.runtime}{on_descriptor(report, row.cpu_id)}"
    return Section(title, blocks)


def profile_sections(report: Report) -> list[Section]:
    points = profiled_cases(report)
    cases = len({point.row.family for point in points})
    sections = [profile_section(report, point) for point in points[: min(cases, _MOST_CASES)]]
    if more := len(points) - len(sections):
        sections[-1].blocks.append(Faint(f"XLSX, JSON and --trace have {more:,} more profiled."))
    return sections


def steps_behind(case: CaseChange) -> str:
    """The steps that moved most in the direction that the case did."""
    moved = (d for d in case.steps if (d.b_seconds > d.a_seconds) == (case.ratio > 1))
    return ", ".join(
        f"{'+'.join((d.b_ops or d.a_ops)[:3])} {_signed(d.b_seconds - d.a_seconds)}"
        for d in list(moved)[:3]
    )


def step_change_sections(comparison: Comparison) -> list[Section]:
    """For the profiled cases that changed most."""
    sections = []
    for case in [case for case in comparison.cases if case.steps][:_MOST_CASES]:
        # B is the one that is judged.
        turned = [
            replace(d, a_ops=d.b_ops, b_ops=d.a_ops, a_seconds=d.b_seconds, b_seconds=d.a_seconds)
            for d in case.steps
        ]
        blocks: list[Block] = [_difference_table(turned, "B", "A")]
        if case.verdict not in ("faster", "slower"):
            blocks.append(Faint(f"The case is {case.verdict}, so these differences may be noise."))
        sections.append(Section(f"Steps of {comparison.title_of(case)}", blocks))
    return sections
