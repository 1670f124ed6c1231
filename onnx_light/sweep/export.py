"""Writing a run's output files, where one that fails costs neither the others nor the run."""

from collections.abc import Iterable
from pathlib import Path

from onnx_light.errors import ExitCode
from onnx_light.records.report import Report
from onnx_light.reports.outputs import write_report
from onnx_light.sweep.outcome import add_problem

__all__ = ["export"]


def export(report: Report, outputs: Iterable[Path]) -> None:
    failures = []
    for path in outputs:
        try:
            write_report(report, path)
        except OSError as error:
            failures.append(
                f"Cannot write {path}: {error.strerror or error}. Nothing is lost: "
                f"onnx-light report {report.run_id} -o FILE{path.suffix}"
            )
    for failure in failures:
        add_problem(report, ExitCode.FAILED, failure)
