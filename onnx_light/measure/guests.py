"""The guests that one supervisor keeps, so that no task pays for starting an interpreter."""

import os
from collections.abc import Iterable
from functools import cache

from onnx_light.errors import UsageError
from onnx_light.measure.guest_link import Guest
from onnx_light.measure.slot import Slot
from onnx_light.records.task import Runtime, Task

__all__ = ["clear_guests", "guest_for", "start_seconds"]

# From a cold disk. A user's adapter gets less, since it is likelier to hang.
_START_SECONDS = 60.0
_ADAPTER_START_SECONDS = 15.0
# Runs that share a farm take turns on a worker. A later run may find a runtime upgraded.
_RUNS_KEPT = 2

_Key = tuple[str, str | None, str | None]


def start_seconds(runtime: Runtime, timeout: float) -> float:
    return max(timeout, _START_SECONDS if runtime.source is None else _ADAPTER_START_SECONDS)


def guest_for(runtime: Runtime, task: Task, slot: Slot) -> Guest | None:
    if runtime.brings_code and not slot.allow_plugins:
        raise UsageError("This worker runs no code from a task. Start it with --allow-plugins.")
    if not task.needs_guest(runtime):
        return None
    python = slot.environments.get(runtime.environment or "")
    if runtime.environment and not python:
        raise UsageError(
            f"This worker has no environment {runtime.environment!r}. "
            "Start it with --env NAME=PYTHON."
        )
    guests, key = _guests_of(task.run_id), (runtime.name, python, runtime.source)
    if key not in guests:
        try:
            guests[key] = Guest(runtime, python, start_seconds(runtime, task.limits.timeout))
        except Exception as error:
            # It would fail the same way for each task, and perhaps as slowly.
            guests[key] = error
    if isinstance(found := guests[key], Exception):
        raise found.with_traceback(None)
    return found


def clear_guests(guests: Iterable[Guest | None], run_id: str) -> None:
    """End what a measuring process left in them. One that does not answer is replaced."""
    for guest in set(filter(None, guests)):
        try:
            guest.end()
        except (OSError, EOFError):
            guest.close()
            kept = _guests_of(run_id)
            del kept[next(key for key, each in kept.items() if each is guest)]


def _guests_of(run_id: str) -> dict[_Key, Guest | Exception]:
    runs = _runs(os.getpid())
    runs[run_id] = runs.pop(run_id, {})
    for old in list(runs)[:-_RUNS_KEPT]:
        for guest in runs.pop(old).values():
            if isinstance(guest, Guest):
                guest.close()
    return runs[run_id]


@cache
def _runs(owner_pid: int) -> dict[str, dict[_Key, Guest | Exception]]:
    """`owner_pid` keeps a fork from sharing its parent's."""
    return {}
