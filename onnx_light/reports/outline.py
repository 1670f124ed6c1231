"""What a report says to people about the run as a whole: its set-up, outcome and troubles."""

from onnx_light.records.comparison import Comparison
from onnx_light.records.cpu import CpuDescriptor
from onnx_light.records.report import Report, Row
from onnx_light.records.task import FAILURES, NATIVE
from onnx_light.records.wording import (
    counted,
    format_bytes,
    format_counts,
    format_parameters,
    format_ratio,
    format_seconds,
    some_of,
)
from onnx_light.reports.blocks import Bad, Block, Caution, Good, Item, Listing, Section
from onnx_light.reports.outline_cases import case_sections, descriptor_sections, peer_sections
from onnx_light.reports.outline_comparison import change_sections, comparison_verdict
from onnx_light.reports.outline_tuning import tuning_sections, tuning_verdicts
from onnx_light.reports.views import fails_run, grouped, native_rows, on_descriptor, warning_groups

__all__ = [
    "body_sections",
    "describe_cpu",
    "failure_sections",
    "headline",
    "opening",
    "setup_lines",
    "verdicts",
    "warning_sections",
]

# In the order in which they are listed: the gravest come last, next to the prompt.
_NOT_MEASURED = ("unsupported", "timeout", "error", "crashed", "mismatch")


def describe_cpu(cpu: CpuDescriptor) -> str:
    caches = {"L2": cpu.l2_cache_bytes, "L3": cpu.l3_cache_bytes}
    facts = [cpu.model_name, cpu.isa, counted(cpu.threads, "thread")]
    facts += [f"{level} {format_bytes(size)}" for level, size in caches.items() if size]
    return f"{cpu.id}: {', '.join(facts)}"


def setup_lines(report: Report) -> list[str]:
    facts = [f"{report.mode} mode", counted(report.selected, "case")]
    if report.name_regex:
        facts[-1] += f" matching {report.name_regex}"
    if report.rounds > 1:
        facts.append(counted(report.rounds, "round"))
    if build := report.versions.get("build"):
        facts.append(f"build {build[:12]}")
    return [", ".join(facts), *map(describe_cpu, report.cpus)]


def headline(report: Report) -> str:
    """Our own rows by status; a peer's are counted beside its ratio."""
    rows = native_rows(report)
    by_status = grouped(rows, lambda row: row.status)
    counts = format_counts({status: len(group) for status, group in by_status.items()})
    text = f"{counted(len(rows), 'row')} in {format_seconds(report.total_seconds)}"
    text += f": {counts}" if counts else ""
    if known := sum(row.known_failure is not None for row in rows):
        text += f" ({counted(known, 'known failure')})"
    if report.exit_code:
        return Bad(f"{text}. The run failed with exit code {report.exit_code}.")
    return (Good if set(by_status) <= {"completed", "pruned"} else Caution)(f"{text}.")


def verdicts(report: Report) -> list[Block]:
    """The answers to what the run was asked, ending with the advice on tuning."""
    blocks: list[Block] = []
    for peer in report.peers:
        if report.build_comparison is None and peer.geometric_mean is not None:
            where = on_descriptor(report, peer.cpu_id)
            blocks.append(
                f"Speedup over {peer.runtime}{where}: geometric mean "
                f"{format_ratio(peer.geometric_mean)} of {counted(peer.cases, 'case')}, median "
                f"{format_ratio(peer.median)}, worst {format_ratio(peer.worst)} "
                f"({peer.worst_case})."
            )
    if report.build_comparison:
        blocks += comparison_verdict(report.build_comparison)
    return blocks + tuning_verdicts(report)


def opening(record: Report | Comparison) -> list[Block]:
    """For the formats that put the answer first; these also give the reasons for a failure."""
    if isinstance(record, Comparison):
        blocks = comparison_verdict(record)[::-1]
    elif record.exit_code:
        blocks = [headline(record), *verdicts(record)]
    else:
        blocks = [*verdicts(record), headline(record)]
    if record.problems:
        blocks.append(Listing([Item(Bad(problem)) for problem in record.problems]))
    return blocks


def warning_sections(report: Report) -> list[Section]:
    general = list(report.warnings)
    for cpu_id, tuning in report.tuning_by_cpu.items():
        where = f"{cpu_id}: " if len(report.cpus) > 1 else ""
        general += [where + warning for warning in tuning.warnings]
    if report.build_comparison:
        general += report.build_comparison.warnings
    items = [Item(warning) for warning in dict.fromkeys(general)]
    items += [
        Item(warning, f"{counted(len(rows), 'row')}: {some_of(row.name for row in rows)}")
        for warning, rows in warning_groups(report)
    ]
    return [Section(Caution("Warnings"), [Listing(items)])] if items else []


def _failure(rows: list[Row], report: Report) -> Item:
    """One entry for the rows of a case that went wrong in the same way."""
    first = rows[0]
    where = [some_of(row.cpu_id for row in rows)] if len(report.cpus) > 1 else []
    if first.runtime == NATIVE and first.parameters:
        sets = {format_parameters(row.parameters) for row in rows}
        where.append(sets.pop() if len(sets) == 1 else counted(len(sets), "set"))
    name = first.name + (f" ({'; '.join(where)})" if where else "")
    known = "" if first.known_failure is None else f" [known failure: {first.known_failure}]"
    return Item(name, " ".join((first.error or "").split()) + known)


def failure_sections(report: Report) -> list[Section]:
    troubled = grouped(
        (row for row in report.cases if row.status in _NOT_MEASURED),
        lambda row: (row.runtime == NATIVE, _NOT_MEASURED.index(row.status)),
    )
    sections = []
    for (ours, _), rows in sorted(troubled.items()):
        first, grave = rows[0], any(fails_run(row, report) for row in rows)
        whose = "" if ours else f" of {first.runtime}"
        title = f"{counted(len(rows), 'row')}{whose} with status={first.status}"
        alike = grouped(rows, lambda row: (row.name, row.error)).values()
        sections.append(
            Section(
                Bad(title) if grave else Caution(title),
                [Listing([_failure(group, report) for group in alike])],
                bulky=not (grave or (ours and first.status in FAILURES)),
            )
        )
    return sections


def body_sections(report: Report) -> list[Section]:
    """All that lies between the set-up and the outcome, from detail to summary; failures last."""
    builds = report.build_comparison
    return [
        *case_sections(report),
        *descriptor_sections(report),
        *(change_sections(builds) if builds else peer_sections(report)),
        *tuning_sections(report),
        *warning_sections(report),
        *failure_sections(report),
    ]
