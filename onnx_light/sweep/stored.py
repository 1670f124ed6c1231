"""Opening a run that was measured earlier."""

from collections.abc import Iterator
from pathlib import Path

from onnx_light.analysis.criteria import check_criterion
from onnx_light.analysis.ranking import rank_sets
from onnx_light.errors import UsageError
from onnx_light.files import state_dir
from onnx_light.records.report import Report
from onnx_light.records.task import TunedKernel
from onnx_light.reports.loading import load_report
from onnx_light.store.catalogue import find_run, read_run
from onnx_light.sweep.assembly import assemble_report

__all__ = ["open_report", "rerank", "source_files"]


def open_report(source: str) -> Report:
    """From a JSON report's path, or from a stored run's id."""
    path = Path(source).expanduser()
    if path.suffix or len(path.parts) > 1 or path.is_file():
        return load_report(path)
    with read_run(find_run(source)) as store:
        return assemble_report(store)


def source_files(*sources: str) -> Iterator[Path]:
    """What opening these runs may read."""
    yield from map(Path, sources)
    yield from state_dir().glob("runs/*/*")


def rerank(report: Report, criterion: str) -> Report:
    """A verdict survives only if the new criterion selects the set that was confirmed."""
    criterion = check_criterion(criterion)
    if not report.tuning_by_cpu:
        raise UsageError(f"Run {report.run_id} has no parameter sets to rank. Drop --criterion.")
    first = next(iter(report.tuning_by_cpu.values()))
    tuned = TunedKernel(first.kernel, first.element_type, first.implementation)
    confirmations = {
        cpu_id: comparison.confirmation
        for cpu_id, comparison in report.tuning_by_cpu.items()
        if comparison.confirmation
    }
    ranked = rank_sets(report, tuned, criterion, confirmations)
    # These follow from the run's noise floor, and from no criterion.
    for cpu_id, comparison in ranked.tuning_by_cpu.items():
        comparison.best_along = report.tuning_by_cpu[cpu_id].best_along
    return ranked
