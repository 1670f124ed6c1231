"""What a report says to people about the run as a whole: its set-up, tables and troubles."""

from onnx_light.records.cpu import CpuDescriptor
from onnx_light.records.report import Report, Row, RuntimeInfo
from onnx_light.records.task import FAILURES, NATIVE
from onnx_light.records.wording import counted, format_bytes, format_parameters, some_of
from onnx_light.reports.blocks import Bad, Caution, Item, Listing, Section
from onnx_light.reports.outline_cases import phase_sections, result_sections
from onnx_light.reports.outline_comparison import change_sections
from onnx_light.reports.outline_pivot import descriptor_sections, peer_sections, pivot_sections
from onnx_light.reports.outline_profiles import profile_sections
from onnx_light.reports.outline_tuning import tuning_sections
from onnx_light.reports.pivot import Pivot, make_pivot
from onnx_light.reports.views import fails_run, grouped, warning_groups

__all__ = [
    "body_sections",
    "describe_runtime",
    "failure_sections",
    "setup_lines",
    "summary_sections",
    "warning_sections",
]

# In the order in which they are listed: the gravest come last, next to the prompt.
_NOT_MEASURED = ("unsupported", "timeout", "error", "crashed", "mismatch")


def _describe_cpu(cpu: CpuDescriptor) -> str:
    caches = {"L2": cpu.l2_cache_bytes, "L3": cpu.l3_cache_bytes}
    facts = [cpu.model_name, cpu.isa, counted(cpu.threads, "thread")]
    facts += [f"{level} {format_bytes(size)}" for level, size in caches.items() if size]
    return f"{cpu.id}: {', '.join(facts)}"


def describe_runtime(runtime: RuntimeInfo) -> str:
    name = runtime.name if runtime.label == runtime.name else f"{runtime.label} = {runtime.name}"
    options = runtime.options and f"({format_parameters(runtime.options)})"
    return " ".join(filter(None, (name, runtime.version, options or "")))


def setup_lines(report: Report) -> list[str]:
    facts = [f"{report.mode} mode", counted(report.selected, "case")]
    if report.name_regex:
        facts[-1] += f" matching {report.name_regex}"
    if report.rounds > 1:
        facts.append(counted(report.rounds, "round"))
    if report.cold_cache:
        facts.append("cold cache")
    runtimes = [*map(describe_runtime, report.runtimes)]
    build = report.versions.get("build", "")[:12]
    ours = not runtimes or any(runtime.name == NATIVE for runtime in report.runtimes)
    if build and ours and not any(build in runtime for runtime in runtimes):
        facts.append(f"build {build}")
    lines = [", ".join(facts), *map(_describe_cpu, report.cpus)]
    lines += [f"{'Against' if n else 'Runtime'}: {runtime}" for n, runtime in enumerate(runtimes)]
    if report.labels:
        lines.append(f"Labels: {format_parameters(report.labels)}")
    return lines


def warning_sections(report: Report) -> list[Section]:
    general = list(report.warnings)
    for cpu_id, tuning in report.tuning_by_cpu.items():
        where = f"{cpu_id}: " if len(report.cpus) > 1 else ""
        general += [where + warning for warning in tuning.warnings]
    if report.build_comparison:
        general += report.build_comparison.warnings
    items = [Item(warning) for warning in dict.fromkeys(general)]
    items += [
        Item(warning, f"{counted(len(rows), 'row')}: {some_of(r.family for r in rows)}")
        for warning, rows in warning_groups(report)
    ]
    return [Section(Caution("Warnings"), [Listing(items)])] if items else []


def _failure(rows: list[Row], report: Report) -> Item:
    """One entry for the rows of a case that went wrong in the same way."""
    first = rows[0]
    where = [some_of(row.cpu_id for row in rows)] if len(report.cpus) > 1 else []
    if first.runtime == report.subject and first.parameters:
        sets = {format_parameters(row.parameters) for row in rows}
        where.append(sets.pop() if len(sets) == 1 else counted(len(sets), "set"))
    name = first.name + (f" ({'; '.join(where)})" if where else "")
    known = "" if first.known_failure is None else f" [known failure: {first.known_failure}]"
    return Item(name, " ".join((first.error or "").split()) + known)


def failure_sections(report: Report) -> list[Section]:
    troubled = grouped(
        (row for row in report.cases if row.status in _NOT_MEASURED),
        lambda row: (row.runtime == report.subject, _NOT_MEASURED.index(row.status), row.runtime),
    )
    sections = []
    for (ours, _, runtime), rows in sorted(troubled.items()):
        first, grave = rows[0], any(fails_run(row, report) for row in rows)
        whose = "" if ours else f" of {runtime}"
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


def summary_sections(report: Report, pivot: Pivot) -> list[Section]:
    """The tables that bear out the answer."""
    builds = report.build_comparison
    results = result_sections(report, pivot)
    # A table of changes, or a single point's results, has the same latencies.
    changes_tell = builds and len(pivot.contenders) == 2 and not pivot.axes.dims
    results_tell = results and len(pivot.lines) == 1
    peers = [] if changes_tell else peer_sections(report, pivot)
    return [
        *tuning_sections(report, pivot.axes),
        *(change_sections(builds) if builds else ()),
        *(() if changes_tell or results_tell else pivot_sections(pivot)),
        *sorted([*results, *peers, *descriptor_sections(pivot)], key=lambda each: each.bulky),
    ]


def body_sections(report: Report) -> list[Section]:
    """All that follows the answer, from summary to detail; failures last."""
    pivot = make_pivot(report)
    return [
        *summary_sections(report, pivot),
        *profile_sections(report),
        *phase_sections(report, pivot),
        *warning_sections(report),
        *failure_sections(report),
    ]
