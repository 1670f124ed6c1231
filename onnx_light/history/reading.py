"""The little that a history needs of each report or stored run, one at a time."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import msgspec

from onnx_light.errors import ExitCode, UsageError
from onnx_light.files import replacing
from onnx_light.records.cpu import CpuDescriptor
from onnx_light.records.history import Skipped
from onnx_light.records.report import REPORT_SCHEMA_VERSION, Report, RuntimeInfo
from onnx_light.records.task import NATIVE, Parameters, Shapes, Status
from onnx_light.reports.loading import load_report
from onnx_light.store.catalogue import RunSummary, read_run, run_folder
from onnx_light.sweep.assembly import assemble_report

__all__ = [
    "Digest",
    "Point",
    "is_history",
    "keep_digest",
    "read_files",
    "read_stored",
    "report_files",
]

# Beside a finished run, so that its measurements are folded into rows only once.
_DIGEST_FILE = "digest-1.json"


class Point(msgspec.Struct, kw_only=True, omit_defaults=True, gc=False):
    """Part of a report's row."""

    name: str
    status: Status
    cpu_id: str
    runtime: str = NATIVE
    set_index: int = 0
    parameters: Parameters = {}
    input_shapes: Shapes | None = None
    case_hash: str | None = None
    median_seconds: float | None = None
    error: str | None = None
    known_failure: str | None = None


class Digest(msgspec.Struct, kw_only=True):
    """Part of a report."""

    schema_version: Annotated[int, msgspec.Meta(le=REPORT_SCHEMA_VERSION)]
    run_id: str
    started_at: str = ""
    mode: str = "test"
    cold_cache: bool = False
    labels: dict[str, str] = {}
    versions: dict[str, str] = {}
    runtimes: list[RuntimeInfo] = []
    cpus: list[CpuDescriptor] = []
    cases: list[Point]

    @property
    def subject(self) -> str:
        return self.runtimes[0].label if self.runtimes else NATIVE

    @property
    def moment(self) -> datetime:
        moment = datetime.fromisoformat(self.started_at.strip())
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def report_files(paths: Sequence[Path]) -> list[Path]:
    """The files among the paths, and the JSON files anywhere in the folders."""
    files = []
    for path in (path.expanduser() for path in paths):
        if not path.exists():
            raise UsageError(f"There is no {path}. Give JSON reports, or folders of them.")
        files += sorted(_json_files(path)) if path.is_dir() else [path]
    return list(dict.fromkeys(files))


def is_history(path: Path) -> bool:
    """Whether the file is what `history -o` writes, rather than a report."""
    with suppress(OSError, ValueError, RecursionError, msgspec.DecodeError):
        if path.suffix.lower() == ".json" and path.is_file():
            return "series" in msgspec.json.decode(path.read_bytes(), type=dict[str, msgspec.Raw])
    return False


def read_files(files: Sequence[Path]) -> Iterator[Digest | Skipped]:
    for path in files:
        try:
            yield _dated(_read_file(path), path)
        except UsageError as error:
            yield Skipped(str(path), str(error))


def read_stored(runs: Sequence[RunSummary]) -> Iterator[Digest | Skipped]:
    for run in runs:
        try:
            yield _dated(_read_stored(run), run.run_id)
        except UsageError as error:
            yield Skipped(run.run_id, str(error))


def _json_files(top: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise UsageError(f"Cannot list {error.filename}: {error.strerror}. Check its permissions.")

    for folder, folders, names in os.walk(top, onerror=refuse):
        folders[:] = [name for name in folders if name[0] != "." and name != "lost+found"]
        paths = (Path(folder, n) for n in names if n.lower().endswith(".json") and n[0] != ".")
        yield from (path for path in paths if path.is_file() or not path.exists())


def _dated(digest: Digest, source: object) -> Digest:
    try:
        digest.started_at = digest.moment.isoformat(timespec="milliseconds")
    except (ValueError, OverflowError):
        raise UsageError(
            f"{source} has no place in time: started_at {digest.started_at!r} is not ISO 8601."
        ) from None
    return digest


def _of_report(report: Report) -> Digest:
    return msgspec.convert(report, Digest, from_attributes=True)


def _decoded(path: Path) -> Digest | None:
    """Ten times as quick as loading a whole report, since the samples are never built."""
    with suppress(OSError, ValueError, RecursionError, msgspec.DecodeError):
        return msgspec.json.decode(path.read_bytes(), type=Digest)
    return None


def _read_file(path: Path) -> Digest:
    return (path.is_file() and _decoded(path)) or _of_report(load_report(path))


def _read_stored(run: RunSummary) -> Digest:
    if digest := _decoded(run_folder(run.run_id) / _DIGEST_FILE):
        return digest
    with read_run(run.run_id) as store:
        report = assemble_report(store)
    keep_digest(report)
    return _of_report(report)


def keep_digest(report: Report) -> None:
    """Of a stored run. One that is incomplete may still change, and gets none."""
    if report.exit_code not in (ExitCode.INCOMPLETE, ExitCode.INTERRUPTED):
        with suppress(OSError), replacing(run_folder(report.run_id) / _DIGEST_FILE) as draft:
            draft.write_bytes(msgspec.json.encode(_of_report(report)))
