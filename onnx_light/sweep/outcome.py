"""Whether a run is green, and each reason why not."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from onnx_light.errors import ExitCode
from onnx_light.records.report import Report, Row
from onnx_light.records.run import KnownFailure, RunPlan
from onnx_light.records.task import FAILURES, Measurement
from onnx_light.records.wording import counted, format_counts, some_of

__all__ = ["UNSUCCESSFUL", "judge", "known_failure_reasons"]

UNSUCCESSFUL = FAILURES | {"timeout", "unsupported"}
_LIKELY_CAUSES = {
    "timeout": "timed out: raise --timeout",
    "unsupported": "ended as unsupported: `onnx-light kernel --list` shows the kernels",
    "error": "raised errors: check the cases' files",
    "crashed": "crashed: see the rows' errors",
    "mismatch": "gave wrong outputs: see the rows' errors",
}


def judge(report: Report, plan: RunPlan, later: Sequence[Measurement], *, finished: bool) -> Report:
    """The report with its exit code and problems. A peer's rows never fail our run.

    `later` are the subject's failures in the stages that make no rows.
    """
    ours = [row for row in report.cases if row.runtime == plan.subject]
    problems = [*_problems(report, ours, plan, finished), *_unseen_failures(later, ours, plan)]
    stale = _stale_entries(ours, plan.known_failures) if finished else ()
    return replace(
        report,
        exit_code=max((int(code) for code, _ in problems), default=0),
        problems=[message for _, message in problems],
        warnings=[*report.warnings, *stale],
    )


def known_failure_reasons(plan: RunPlan) -> dict[str, str]:
    """By case. The first entry that matches counts."""
    return {case: entry.reason for entry in reversed(plan.known_failures) for case in entry.cases}


def _problems(
    report: Report, ours: Sequence[Row], plan: RunPlan, finished: bool
) -> Iterator[tuple[ExitCode, str]]:
    failing = UNSUCCESSFUL if report.strict else FAILURES
    if failed := [row for row in ours if row.status in failing and row.known_failure is None]:
        yield ExitCode.FAILED, _describe_failures(failed)
    if not finished:
        yield ExitCode.INCOMPLETE, _describe_remainder(report, plan)
        return
    if report.plugins and report.plugins.nodes == 0:
        yield (
            ExitCode.FAILED,
            (
                "No node ran on a plug-in, so none was measured. Choose cases that have its "
                "operator, and check its types, its opsets and what `accepts` returns."
            ),
        )
    for cpu_id, comparison in report.tuning_by_cpu.items():
        if comparison.selected_parameters is None:
            message = f"No parameter set can be selected on {cpu_id}. {comparison.advice}"
            yield ExitCode.FAILED, message.strip()
    if builds := report.build_comparison:
        yield from ((ExitCode(builds.exit_code), problem) for problem in builds.problems)
    unsaved = [row.name for row in ours if row.status == "completed" and row.model_path is None]
    if unsaved and report.save_models is not None:
        yield ExitCode.FAILED, f"No model was saved for {some_of(unsaved)}; the warnings say why."
    for cpu in report.cpus:
        rows = [row for row in ours if row.cpu_id == cpu.id]
        if shortfall := _describe_shortfall(rows, cpu.id, report.min_cases):
            yield ExitCode.TOO_FEW_CASES, shortfall


def _unseen_failures(
    later: Sequence[Measurement], ours: Sequence[Row], plan: RunPlan
) -> Iterator[tuple[ExitCode, str]]:
    told = {row.name for row in ours if row.status in FAILURES} | set(known_failure_reasons(plan))
    if unseen := [each for each in later if each.cell.case not in told]:
        first, names = unseen[0], some_of(dict.fromkeys(each.cell.case for each in unseen))
        message = f"Measuring {names} again ended in {first.status}: {first.error}"
        yield ExitCode.FAILED, message


def _stale_entries(rows: Sequence[Row], entries: Sequence[KnownFailure]) -> Iterator[str]:
    failing = {row.name for row in rows if row.known_failure is not None}
    for entry in entries:
        if failing.isdisjoint(entry.cases):
            why = "its cases pass" if entry.cases else "it matches no selected case"
            yield f"Stale known failure `{entry.pattern}`: {why}. Remove it if that is for good."


def _describe_failures(rows: Sequence[Row]) -> str:
    counts = Counter(str(row.status) for row in rows)
    names = some_of(row.name for row in rows)
    return f"{counted(len(rows), 'row')} failed ({format_counts(counts)}): {names}."


def _describe_remainder(report: Report, plan: RunPlan) -> str:
    pending = report.counts.get("pending", 0)
    left = f"{pending:,} of {len(report.cases):,} rows are pending" if pending else "no verdict yet"
    broker = " --broker URL" if plan.broker else ""
    return (
        f"The run is incomplete: {left}. Finished rows are kept. "
        f"Continue with: onnx-light resume {plan.run_id}{broker}"
    )


def _describe_shortfall(rows: Sequence[Row], cpu_id: str, floor: int) -> str | None:
    completed = {row.name for row in rows if row.status == "completed"}
    if len(completed) >= floor:
        return None
    shortfall = (
        f"{counted(len(completed), 'case')} completed on {cpu_id}, but --min-cases is {floor:,}."
    )
    others = Counter(r.status for r in rows if r.name not in completed and r.status != "pruned")
    for status, count in others.most_common(1):
        cause = _LIKELY_CAUSES.get(status, f"stayed {status}")
        return f"{counted(count, 'row')} {cause}. So {shortfall}"
    return shortfall
