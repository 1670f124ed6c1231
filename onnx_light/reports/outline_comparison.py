"""What a comparison says to people."""

from onnx_light.records.comparison import CaseChange, Comparison, Side
from onnx_light.records.wording import (
    counted,
    format_change,
    format_counts,
    format_interval,
    format_ratio,
    format_seconds,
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
    "change_sections",
    "comparison_sections",
    "comparison_verdict",
    "comparison_warnings",
    "membership_sections",
    "side_lines",
]

_TONES = {"faster": Good, "slower": Bad, "unchanged": Faint, "inconclusive": Faint}


def _describe(letter: str, side: Side) -> str:
    facts = [side.label]
    if side.run_id not in side.label:
        facts.append(f"run {side.run_id}")
    if side.build:
        facts.append(f"build {side.build[:12]}")
    facts.append(counted(side.rounds, "round"))
    facts += [cpu.id for cpu in side.cpus if cpu.id not in side.label]
    return f"{letter}: {', '.join(facts)}"


def side_lines(comparison: Comparison) -> list[str]:
    return [_describe("A", comparison.a), _describe("B", comparison.b)]


def _gate(comparison: Comparison) -> str:
    gate = f"Regression gate at {comparison.threshold_percent:g}%"
    if comparison.exit_code == 0:
        return Good(f"{gate}: passed.")
    return Bad(f"{gate}: {'failed' if comparison.exit_code == 1 else 'cannot be judged'}.")


def comparison_verdict(comparison: Comparison) -> list[Block]:
    a, b = ("the other build", "This build") if comparison.paired else ("A", "B")
    blocks: list[Block] = [Caution("No case could be compared.")]
    if comparison.geometric_mean is not None:
        blocks = [
            f"{b} takes {format_ratio(comparison.geometric_mean)} the time of {a} "
            f"({format_change(comparison.geometric_mean)}; geometric mean of "
            f"{counted(len(comparison.cases), 'case')}): {format_counts(comparison.counts)}."
        ]
    if comparison.threshold_percent is not None:
        blocks.append(_gate(comparison))
    return blocks


def _columns(comparison: Comparison) -> list[Column[CaseChange]]:
    several = len(comparison.b.cpus) > 1
    columns: list[Column[CaseChange]] = [
        Column("case", lambda c: f"{c.name} on {c.cpu_id}" if several else c.name, numeric=False),
        Column("A", lambda c: format_seconds(c.a_seconds)),
        Column("B", lambda c: format_seconds(c.b_seconds)),
        Column("B ÷ A", lambda c: format_ratio(c.ratio)),
    ]
    if any(case.interval for case in comparison.cases):
        columns.append(Column("95% range", lambda c: format_interval(c.interval)))
    verdict = Column[CaseChange](
        "verdict",
        lambda c: Bad("REGRESSION") if c.regression else _TONES[c.verdict](c.verdict),
        numeric=False,
    )
    return [*columns, Column("change", lambda c: format_change(c.ratio)), verdict]


def _change_section(comparison: Comparison, title: str, cases: list[CaseChange]) -> Section:
    unchanged = all(case.verdict == "unchanged" for case in cases)
    return Section(title, [tabulate(cases, _columns(comparison))], bulky=unchanged)


def membership_sections(comparison: Comparison) -> list[Section]:
    statuses = [
        Item(f"{change.name}: {change.a_status} → {change.b_status}", change.error or "")
        for change in comparison.status_changed
    ]
    listings = {
        "Appeared: only in B": list(map(Item, comparison.appeared)),
        Caution("Not compared: the model or its inputs differ"): list(
            map(Item, comparison.data_changed)
        ),
        Caution("Vanished: only in A"): list(map(Item, comparison.vanished)),
        Caution("Changed status"): statuses,
    }
    return [Section(title, [Listing(items)]) for title, items in listings.items() if items]


def change_sections(comparison: Comparison) -> list[Section]:
    against = " against the other build (A)" if comparison.paired else ""
    moved = [case for case in comparison.cases if case.verdict != "unchanged"]
    still = [case for case in comparison.cases if case.verdict == "unchanged"]
    tables = {f"Changes{against}, the largest first": moved, f"Unchanged{against}": still}
    return [
        *(_change_section(comparison, title, cases) for title, cases in tables.items() if cases),
        *membership_sections(comparison),
    ]


def comparison_warnings(comparison: Comparison) -> list[Section]:
    warnings = Listing(list(map(Item, comparison.warnings)))
    return [Section(Caution("Warnings"), [warnings])] if comparison.warnings else []


def comparison_sections(comparison: Comparison) -> list[Section]:
    return [*change_sections(comparison), *comparison_warnings(comparison)]
