"""What a comparison says to people."""

from collections import Counter

from onnx_light.errors import ExitCode
from onnx_light.records.comparison import CaseChange, Comparison, Side, StatusChange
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
from onnx_light.reports.outline_profiles import step_change_sections, steps_behind

__all__ = [
    "change_sections",
    "comparison_sections",
    "comparison_verdict",
    "comparison_warnings",
    "membership_sections",
    "side_lines",
]

_TONES = {"faster": Good, "slower": Bad, "unchanged": Faint, "inconclusive": Caution}


def _describe(letter: str, side: Side) -> str:
    facts = [side.label]
    if side.run_id not in side.label:
        facts.append(f"run {side.run_id}")
    if side.runtime and side.runtime not in side.label:
        facts.append(side.runtime)
    if side.build:
        facts.append(f"build {side.build[:12]}")
    facts.append(counted(side.rounds, "round"))
    facts += [cpu.id for cpu in side.cpus if cpu.id not in side.label]
    return f"{letter}: {', '.join(facts)}"


def side_lines(comparison: Comparison) -> list[str]:
    return [_describe("A", comparison.a), _describe("B", comparison.b)]


def _gate(comparison: Comparison) -> str:
    gate = f"Regression gate at {comparison.threshold_percent:g}%"
    if comparison.exit_code == ExitCode.FAILED:
        return Bad(f"{gate}: failed.")
    if comparison.exit_code:
        return Bad(f"{gate}: undecided. It found no regression, but cannot rule one out.")
    statuses = (*comparison.status_changed, *comparison.untimed)
    exempt = len(comparison.appeared) + len(statuses)
    rest = f" Exempt, as new, mended or known to fail: {exempt:,}." if exempt else ""
    return Good(f"{gate}: passed.{rest}")


def comparison_verdict(comparison: Comparison) -> list[Block]:
    a, b = (comparison.a.label, comparison.b.label) if comparison.paired else ("A", "B")
    blocks: list[Block] = [Caution("No case could be compared.")]
    if comparison.geometric_mean is not None:
        ours = sum(case.peer is None for case in comparison.cases)
        span = comparison.interval and f", 95% range {format_interval(comparison.interval)}"
        blocks = [
            f"{b} takes {format_ratio(comparison.geometric_mean)} the time of {a} "
            f"({format_change(comparison.geometric_mean)}{span or ''}; geometric mean of "
            f"{counted(ours, 'case')}): {format_counts(comparison.counts)}."
        ]
    for case in [c for c in comparison.cases if c.steps and c.verdict in ("faster", "slower")][:1]:
        if steps := steps_behind(case):
            blocks.append(f"What made {comparison.title_of(case)} {case.verdict}: {steps}.")
    peers = Counter(str(case.verdict) for case in comparison.cases if case.peer)
    if peers:
        blocks.append(f"The peers' cases: {format_counts(peers)}.")
    return blocks if comparison.threshold_percent is None else [_gate(comparison), *blocks]


def _verdict_cell(case: CaseChange) -> str:
    if case.regression:
        return Bad("REGRESSION")
    if case.settled is False:
        return Caution("slower, UNDECIDED" if case.verdict == "slower" else "UNDECIDED")
    return _TONES[case.verdict](case.verdict)


def _columns(comparison: Comparison) -> list[Column[CaseChange]]:
    columns: list[Column[CaseChange]] = [
        Column("case", comparison.title_of, numeric=False),
        Column("A", lambda c: format_seconds(c.a_seconds)),
        Column("B", lambda c: format_seconds(c.b_seconds)),
        Column("B ÷ A", lambda c: format_ratio(c.ratio)),
    ]
    if any(case.interval for case in comparison.cases):
        columns.append(Column("95% range", lambda c: format_interval(c.interval)))
    # The gate's further rounds count here, and not in the rows' own medians.
    if any(case.rounds != comparison.b.rounds for case in comparison.cases):
        columns.append(Column("rounds", lambda c: str(c.rounds)))
    return [*columns, Column("verdict", _verdict_cell, numeric=False)]


def membership_sections(comparison: Comparison) -> list[Section]:
    def item(change: StatusChange) -> Item:
        statuses = " → ".join(dict.fromkeys((change.a_status, change.b_status)))
        known = f" [known failure: {change.known_failure}]" if change.known_failure else ""
        return Item(f"{comparison.title_of(change)}: {statuses}", (change.error or "") + known)

    listings = {
        "Appeared: only in B": [*map(Item, comparison.appeared)],
        Caution("Not compared: the model or inputs differ"): [*map(Item, comparison.data_changed)],
        Caution("Not compared: neither side has a time"): [*map(item, comparison.untimed)],
        Caution("Vanished: only in A"): [*map(Item, comparison.vanished)],
        Caution("Changed status"): [*map(item, comparison.status_changed)],
    }
    return [Section(title, [Listing(items)]) for title, items in listings.items() if items]


def change_sections(comparison: Comparison) -> list[Section]:
    against = f" against {comparison.a.label} (A)" if comparison.paired else ""
    moved = f"Changes{against}, the largest first"
    unsure, still = f"Too noisy to call{against}", f"Unchanged{against}"
    tables: dict[str, list[CaseChange]] = {moved: [], unsure: [], still: []}
    for case in comparison.cases:
        if case.verdict in ("faster", "slower"):
            tables[moved].append(case)
        else:
            tables[still if case.verdict == "unchanged" else unsure].append(case)
    sections = [
        Section(title, [tabulate(cases, _columns(comparison))], bulky=title == still)
        for title, cases in tables.items()
        if cases
    ]
    return [*sections, *membership_sections(comparison)]


def comparison_warnings(comparison: Comparison) -> list[Section]:
    warnings = Listing(list(map(Item, comparison.warnings)))
    return [Section(Caution("Warnings"), [warnings])] if comparison.warnings else []


def comparison_sections(comparison: Comparison) -> list[Section]:
    return [
        *change_sections(comparison),
        *step_change_sections(comparison),
        *comparison_warnings(comparison),
    ]
