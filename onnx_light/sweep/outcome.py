"""Whether a run is green, and each reason why not."""

from collections import Counter
from collections.abc import Iterator, Sequence

from onnx_light.errors import ExitCode
from onnx_light.records.report import Report, Row
from onnx_light.records.run import KnownFailure, RunPlan
from onnx_light.records.task import FAILURES, NATIVE

__all__ = ["add_problem", "judge"]

_NOT_MEASURED = frozenset({"timeout", "unsupported"})
_NAMES_SHOWN = 3
_LIKELY_CAUSES = {
    "timeout": "timed out: raise --timeout",
    "unsupported": "are unsupported: `onnx-light kernel --list` shows the kernels",
    "error": "raised errors: check the cases' files",
    "crashed": "crashed: see the rows' errors",
    "mismatch": "gave wrong outputs: see the rows' errors",
}


def add_problem(report: Report, code: ExitCode, message: str) -> None:
    report.exit_code = max(report.exit_code, int(code))
    report.problems.append(message)


def judge(report: Report, plan: RunPlan, *, finished: bool) -> None:
    """Fill the report's exit code and problems. A peer's rows never fail our run."""
    ours = [row for row in report.cases if row.runtime == NATIVE]
    _mark_known_failures(ours, plan.known_failures)
    failing = FAILURES | _NOT_MEASURED if report.strict else FAILURES
    if failed := [row for row in ours if row.status in failing and row.known_failure is None]:
        add_problem(report, ExitCode.FAILED, _describe_failures(failed))
    if not finished:
        add_problem(report, ExitCode.INCOMPLETE, _describe_remainder(report, plan))
        return

    report.warnings += _stale_entries(ours, plan.known_failures)
    for cpu_id, comparison in report.tuning_by_cpu.items():
        if comparison.selected_parameters is None:
            message = f"No parameter set can be selected on {cpu_id}. {comparison.advice}"
            add_problem(report, ExitCode.FAILED, message.strip())
    if builds := report.build_comparison:
        for problem in builds.problems:
            add_problem(report, ExitCode(builds.exit_code), problem)
    if report.save_models is not None:
        unsaved = [row for row in ours if row.status == "completed" and row.model_path is None]
        if unsaved:
            message = f"No model was saved for {_names(unsaved)}; the warnings say why."
            add_problem(report, ExitCode.FAILED, message)
    for cpu in report.cpus:
        rows = [row for row in ours if row.cpu_id == cpu.id]
        if shortfall := _describe_shortfall(rows, cpu.id, report.min_cases):
            add_problem(report, ExitCode.TOO_FEW_CASES, shortfall)


def _mark_known_failures(rows: Sequence[Row], entries: Sequence[KnownFailure]) -> None:
    reasons = {case: entry.reason for entry in reversed(entries) for case in entry.cases}
    for row in rows:
        if row.status in FAILURES or row.status in _NOT_MEASURED:
            row.known_failure = reasons.get(row.name)


def _stale_entries(rows: Sequence[Row], entries: Sequence[KnownFailure]) -> Iterator[str]:
    failing = {row.name for row in rows if row.known_failure is not None}
    for entry in entries:
        if failing.isdisjoint(entry.cases):
            why = "its cases pass" if entry.cases else "it matches no selected case"
            yield f"Stale known failure `{entry.pattern}`: {why}. Remove it if that is for good."


def _describe_failures(rows: Sequence[Row]) -> str:
    counts = Counter(row.status for row in rows)
    kinds = ", ".join(f"{count:,} {status}" for status, count in counts.items())
    return f"{len(rows):,} row(s) failed ({kinds}): {_names(rows)}."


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
    message = f"{len(completed):,} case(s) completed on {cpu_id}, but --min-cases is {floor:,}."
    others = Counter(r.status for r in rows if r.name not in completed and r.status != "pruned")
    for status, count in others.most_common(1):
        message += f" {count:,} row(s) {_LIKELY_CAUSES.get(status, f'are {status}')}."
    return message


def _names(rows: Sequence[Row]) -> str:
    names = list(dict.fromkeys(row.name for row in rows))
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more
