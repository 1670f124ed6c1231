"""Where a run may write: never over a file that it reads, nor over a later run's report."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from onnx_light.cases.layout import CaseError, case_files, find_model
from onnx_light.cases.protos import external_files, parse_model
from onnx_light.cases.saving import model_file_name
from onnx_light.files import refuse_overwriting
from onnx_light.records.run import RunOptions, RunPlan
from onnx_light.records.task import CaseRef
from onnx_light.reports.outputs import Output, check_outputs, names_run, outputs_of
from onnx_light.runtime.tuning_cache import cache_path

__all__ = ["check_destinations", "resumed_outputs"]


def check_destinations(options: RunOptions, cases: Sequence[CaseRef]) -> None:
    outputs = {output.path: output.flag for output in outputs_of(options.outputs, options.trace)}
    if (folder := options.save_models) is not None:
        outputs |= {Path(folder, model_file_name(case.name)): "--save-models" for case in cases}
    refuse_overwriting(outputs, _inputs(options, cases))


def resumed_outputs(
    plan: RunPlan, added: Sequence[Output], warn: Callable[[str], None]
) -> list[Output]:
    """The files that the run was started with, as far as they are still its own, and `added`."""
    check_outputs(added, _inputs(plan.options, plan.cases))
    started = datetime.fromisoformat(plan.started_at).timestamp()
    outputs = []
    for output in outputs_of(plan.options.outputs, plan.options.trace):
        target = output.target
        if any(other.target == target for other in added):
            continue
        if not target.parent.is_dir():
            warn(f"{output.path} is not written: its folder is gone.")
        elif _modified(target) > started and not names_run(target, plan.run_id):
            warn(f"{output.path} is left as it is: something else has written it since.")
        else:
            outputs.append(output)
    return [*outputs, *added]


def _modified(path: Path) -> float:
    return path.stat().st_mtime if path.exists() else 0.0


def _inputs(options: RunOptions, cases: Sequence[CaseRef]) -> Iterator[Path | str]:
    yield cache_path()
    if options.known_failures is not None:
        yield options.known_failures
    for runtime in options.runtimes:
        if runtime.source is not None:
            yield runtime.name
    yield from options.plugins
    # Also what was named but not selected.
    yield from options.query.paths
    for path in dict.fromkeys(case.path for case in cases if case.path):
        yield from _case_inputs(Path(path))


def _case_inputs(path: Path) -> Iterator[Path]:
    # A case that cannot be read becomes a row with that error.
    with suppress(CaseError):
        yield from case_files(path) if path.is_dir() else [path]
        model = find_model(path) if path.is_dir() else path
        yield from external_files(parse_model(model), model)
