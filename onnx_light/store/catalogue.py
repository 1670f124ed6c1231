"""The folder of stored runs: naming, finding, locking, listing and deleting them."""

import secrets
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from onnx_light.errors import UsageError, did_you_mean
from onnx_light.files import state_dir
from onnx_light.records.run import RunPlan
from onnx_light.store.run_store import RunStore

__all__ = [
    "RunSummary",
    "continue_run",
    "delete_run",
    "find_run",
    "list_runs",
    "new_run_id",
    "read_run",
    "run_folder",
    "start_run",
]

_FILE_NAME = "run.sqlite"


class RunSummary(msgspec.Struct, kw_only=True):
    run_id: str
    started_at: str = ""
    # finished, running, incomplete or unreadable
    state: str
    name_regex: str | None = None
    mode: str | None = None
    kernel: str | None = None
    selected: int = 0
    counts: dict[str, int] = {}
    cpus: list[str] = []
    labels: dict[str, str] = {}
    path: str


def new_run_id() -> str:
    return f"{datetime.now(UTC):%Y%m%d-%H%M%S}-{secrets.token_hex(4)}"


def find_run(name: str) -> str:
    """The id of the stored run that `name` means: an id, the start of only one, or `latest`."""
    name = name.strip().lower()
    known = _run_ids()
    if name == "latest" and known:
        return list_runs()[0].run_id
    matches = [name] if name in known else [r for r in known if name and r.startswith(name)]
    if len(matches) == 1:
        return matches[0]
    cause = f"{len(matches)} stored runs begin with" if matches else "There is no stored run"
    raise UsageError(f"{cause} {name!r}.{did_you_mean(name, known)} `onnx-light runs` lists them.")


@contextmanager
def start_run(plan: RunPlan) -> Iterator[RunStore]:
    folder = _runs_folder() / plan.run_id
    try:
        folder.mkdir(0o700, parents=True)
        # Also hides the runs that earlier releases left open to all.
        with suppress(PermissionError):
            folder.parent.chmod(0o700)
        lock = _take_lock(plan.run_id)
        store = RunStore.create(folder / _FILE_NAME, plan)
    except (OSError, sqlite3.Error) as error:
        raise UsageError(
            f"Cannot store the run under {folder.parent}: {error}. "
            "Set XDG_STATE_HOME to a writable folder."
        ) from None
    with lock, closing(store):
        yield store


@contextmanager
def continue_run(run_id: str) -> Iterator[RunStore]:
    with _take_lock(run_id), read_run(run_id) as store:
        yield store


def read_run(run_id: str) -> closing[RunStore]:
    """Reading is safe while the run goes on."""
    return closing(RunStore(_runs_folder() / run_id / _FILE_NAME))


def list_runs() -> list[RunSummary]:
    """Newest first."""
    summaries = map(_summarize, _run_ids())
    return sorted(summaries, key=lambda run: (run.started_at, run.run_id), reverse=True)


def delete_run(run_id: str) -> None:
    with _take_lock(run_id):
        shutil.rmtree(_runs_folder() / run_id)


def run_folder(run_id: str) -> Path:
    return _runs_folder() / run_id


def _runs_folder() -> Path:
    return state_dir() / "runs"


def _run_ids() -> list[str]:
    return [path.parent.name for path in _runs_folder().glob(f"*/{_FILE_NAME}")]


def _take_lock(run_id: str) -> AbstractContextManager[object]:
    """One collector to a run. The kernel frees the lock when its holder dies."""
    import filelock  # After the pool has been forked: it adds a millisecond to every fork.

    try:
        # The wait outlasts a glance by `runs`.
        return filelock.FileLock(_runs_folder() / run_id / "lock").acquire(timeout=0.1)
    except filelock.Timeout:
        raise UsageError(
            f"Run {run_id} is still running. Wait for it, or stop it with Ctrl-C."
        ) from None


def _is_running(run_id: str) -> bool:
    try:
        with _take_lock(run_id):
            return False
    except UsageError:
        return True


def _summarize(run_id: str) -> RunSummary:
    path = str(_runs_folder() / run_id)
    try:
        with read_run(run_id) as store:
            plan, finished, counts = store.plan, store.findings.finished, store.counts()
    except UsageError:
        return RunSummary(run_id=run_id, state="unreadable", path=path)
    return RunSummary(
        run_id=run_id,
        started_at=plan.started_at,
        state="finished" if finished else "running" if _is_running(run_id) else "incomplete",
        name_regex=plan.options.query.regex,
        mode=plan.options.query.mode,
        kernel=plan.tuned.kernel if plan.tuned else None,
        selected=len(plan.cases),
        counts=counts,
        cpus=[target.cpu.id for target in plan.targets],
        labels=plan.labels,
        path=path,
    )
