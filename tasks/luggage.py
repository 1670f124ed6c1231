"""The files that a task brings: its case's, and its runtimes' code. Each is known by its digest."""

from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from onnx_light.cases.bundles.members import case_members
from onnx_light.cases.bundles.packing import Members
from onnx_light.cases.discovery import path_of, path_text
from onnx_light.errors import FarmError
from onnx_light.records.farm import Attachment
from onnx_light.records.task import Runtime, Task

__all__ = ["members_of", "with_local_files", "without_paths"]


def members_of(task: Task, digest: str) -> Members:
    """On the run's machine. A worker can ask for nothing that the task does not bring."""
    if digest == task.case.bundle:
        return case_members(path_of(task.case))
    for attachment in (each for trial in task.trials for each in trial.runtime.plugins):
        if attachment.digest == digest and attachment.path:
            return {attachment.name: Path(attachment.path)}
    raise FarmError(f"Its worker asked for the files {digest}, which it does not have.")


def without_paths(task: Task) -> Task:
    """A path on this machine means nothing on another."""
    return _with_paths(task, None, lambda _: None)


def with_local_files(task: Task, folder_of: Callable[[str], Path]) -> Task:
    """On a worker. A path that the message holds is never used."""
    case_path = None
    if task.case.source == "user":
        if task.case.bundle is None:
            raise FarmError("the files of the case did not come with it")
        case_path = path_text(folder_of(task.case.bundle))
    return _with_paths(task, case_path, lambda each: str(folder_of(each.digest) / each.name))


def _with_paths(task: Task, case: str | None, place: Callable[[Attachment], str | None]) -> Task:
    def moved(runtime: Runtime) -> Runtime:
        return replace(runtime, plugins=tuple(replace(p, path=place(p)) for p in runtime.plugins))

    trials = tuple(replace(trial, runtime=moved(trial.runtime)) for trial in task.trials)
    return replace(task, case=replace(task.case, path=case), trials=trials)
