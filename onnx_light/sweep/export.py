"""Writing a result's files, where one that fails costs neither the others nor the run."""

from collections.abc import Sequence
from typing import Protocol

from onnx_light.errors import ExitCode
from onnx_light.records.report import Report
from onnx_light.reports.outputs import Output, write_outputs

__all__ = ["Outcome", "export", "fail_outcome"]


class Outcome(Protocol):
    """A result that states its command's exit code."""

    exit_code: int
    problems: list[str]


def export(record: Outcome, outputs: Sequence[Output]) -> list[Output]:
    """Return the files that were written. Each of them tells of those that were not."""
    written: list[Output] = []
    # JSON last: scripts trust its exit code, and a full disk may leave no room to write it twice.
    for output in sorted(outputs, key=lambda output: output.path.suffix.lower() == ".json"):
        if failure := write_outputs(record, [output]).get(output):
            fail_outcome(record, failure + _remedy(record, output), written)
        else:
            written.append(output)
    return [output for output in outputs if output in written]


def fail_outcome(record: Outcome, problem: str, written: Sequence[Output]) -> None:
    """Add a late failure, also to the files that are already written."""
    record.exit_code = max(record.exit_code, int(ExitCode.FAILED))
    record.problems.append(problem)
    for failure in write_outputs(record, written).values():
        record.problems.append(f"{failure} It has every row, but not this exit code.")


def _remedy(record: Outcome, output: Output) -> str:
    if not isinstance(record, Report):
        return " Try another path."
    flag = "-o" if output.flag == "--output" else output.flag
    return f" Nothing is lost: onnx-light report {record.run_id} {flag} FILE{output.path.suffix}"
