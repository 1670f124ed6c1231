"""Tuned values that outlive a run: one JSON file, keyed by schema, its version and the CPU."""

import json
import os
import warnings
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeAlias

import msgspec
from msgspec import Struct

from onnx_light.errors import UsageError
from onnx_light.files import cache_dir, replacing
from onnx_light.records.cpu import CpuDescriptor
from onnx_light.records.task import KernelValues
from onnx_light.records.wording import some_of
from onnx_light.runtime import registry
from onnx_light.runtime.registry import TuningSchema
from onnx_light.runtime.schemas import check_values

__all__ = [
    "CACHE_VERSION",
    "CacheEntry",
    "CachePath",
    "TuningCacheWarning",
    "cache_path",
    "cached_tuning",
    "check_writable",
    "new_entry",
    "read_entries",
    "remove_cache",
    "remove_entries",
    "store_entries",
]

CACHE_VERSION = 1
_FORMAT = "onnx-light-farm kernel tuning"
_LOCK_SECONDS = 30

CachePath: TypeAlias = str | os.PathLike[str] | None


class TuningCacheWarning(UserWarning):
    """The cache, or an entry in it, is not applied."""


class CacheEntry(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    kernel: str
    element_type: str
    implementation: str
    schema_version: int
    cpu_id: str
    # What `cpu_id` stands for, to recognise the same hardware at another thread count.
    cpu_model: str
    isa: str
    threads: int
    # Parameters that are not named keep their compiled defaults.
    values: KernelValues
    source: str = ""
    updated_at: str = ""

    @property
    def key(self) -> tuple[str, str, str, int, str]:
        return self.kernel, self.element_type, self.implementation, self.schema_version, self.cpu_id


class _Header(Struct):
    format: str
    version: int


class _CacheFile(_Header, forbid_unknown_fields=True):
    entries: list[CacheEntry]


def cache_path(path: CachePath = None) -> Path:
    """`path`, or else $ONNX_LIGHT_TUNING_CACHE, or else the file in the user's cache folder."""
    chosen = path or os.environ.get("ONNX_LIGHT_TUNING_CACHE")
    return Path(chosen).expanduser() if chosen else cache_dir() / "farm-kernel-tuning.json"


def cached_tuning(
    cpu: CpuDescriptor,
    path: CachePath = None,
    *,
    only: Container[tuple[str, str]] | None = None,
    warn: Callable[[str], None] | None = None,
) -> dict[tuple[str, str], KernelValues]:
    """The values that apply on `cpu`, by kernel and element type. Never raises, never writes."""
    warn = warn or _warn
    try:
        entries = read_entries(path)
    except UsageError as error:
        warn(f"{error} Until then the compiled defaults apply.")
        return {}
    if only is not None:
        entries = [entry for entry in entries if (entry.kernel, entry.element_type) in only]
    applied = {}
    for entry in entries:
        if entry.cpu_id == cpu.id:
            try:
                applied[entry.kernel, entry.element_type] = _checked_values(entry)
            except UsageError as error:
                if not any(_supersedes(other, entry) for other in entries):
                    warn(f"{_describe(entry)} in {cache_path(path)} is not applied. {error}")
    unapplied = [e for e in entries if (e.kernel, e.element_type) not in applied]
    if near_misses := [entry for entry in unapplied if _for_other_threads(entry, cpu)]:
        warn(_other_threads_warning(near_misses, cpu.threads))
    return applied


def read_entries(path: CachePath = None) -> list[CacheEntry]:
    """Every entry, for any CPU. Needs no lock, as the file is only ever replaced whole."""
    file = cache_path(path)
    if not os.path.exists(file):
        return []
    if not file.is_file():
        raise UsageError(f"The tuning cache {file} is not a file. Name a .json file instead.")
    try:
        document = json.loads(file.read_bytes())
        header = msgspec.convert(document, _Header)
        if header.format != _FORMAT:
            raise msgspec.ValidationError(f"its format is {header.format!r}")
        if header.version == CACHE_VERSION:
            return msgspec.convert(document, _CacheFile).entries
    except (OSError, ValueError, RecursionError, msgspec.ValidationError) as error:
        raise UsageError(
            f"The tuning cache {file} is damaged ({error}). Repair it, or remove it with"
            " `onnx-light kernel --clear-cache`."
        ) from None
    raise UsageError(
        f"The tuning cache {file} has version {header.version}, and this release reads version"
        f" {CACHE_VERSION}. Upgrade, or remove it with `onnx-light kernel --clear-cache`."
    )


def new_entry(
    schema: TuningSchema, cpu: CpuDescriptor, values: Mapping[str, object], source: str
) -> CacheEntry:
    return CacheEntry(
        kernel=schema.kernel,
        element_type=schema.element_type,
        implementation=schema.implementation,
        schema_version=schema.version,
        cpu_id=cpu.id,
        cpu_model=cpu.model_name,
        isa=cpu.isa,
        threads=cpu.threads,
        values=check_values(schema, values),
        source=source,
        updated_at=datetime.now(UTC).isoformat(timespec="seconds"),
    )


def store_entries(entries: Sequence[CacheEntry], path: CachePath = None) -> None:
    """Merge values into the cache, all or none. A damaged cache is refused, not replaced."""
    with _locked(path) as file:
        merged = {entry.key: entry for entry in read_entries(file)}
        for entry in entries:
            earlier = _usable_values(merged[entry.key]) if entry.key in merged else {}
            merged[entry.key] = msgspec.structs.replace(entry, values=earlier | entry.values)
        _write(file, [merged[key] for key in sorted(merged)])


def remove_entries(unwanted: Callable[[CacheEntry], bool], path: CachePath = None) -> int:
    """Returns how many entries were removed."""
    if not read_entries(path):
        return 0
    with _locked(path) as file:
        entries = read_entries(file)
        kept = [entry for entry in entries if not unwanted(entry)]
        if kept != entries:
            _write(file, kept)
    return len(entries) - len(kept)


def remove_cache(path: CachePath = None) -> bool:
    """Delete the file, damaged or not. Returns whether there was one."""
    if not os.path.exists(cache_path(path)):
        return False
    with _locked(path) as file:
        file.unlink(missing_ok=True)
    return True


def check_writable(path: CachePath = None) -> None:
    """Raise now what `store_entries` would raise after a long calibration."""
    with _locked(path) as file:
        read_entries(file)


@contextmanager
def _locked(path: CachePath) -> Iterator[Path]:
    from filelock import FileLock, Timeout  # Slow to import, and readers do not need it.

    # Through links, so that all writers share one lock and a link is not replaced by a file.
    file = Path(os.path.realpath(cache_path(path)))
    if file.exists() and not file.is_file():
        raise UsageError(f"The tuning cache {file} is not a file. Name a .json file instead.")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(file.with_name(f".{file.name}.lock"), timeout=_LOCK_SECONDS):
            yield file
    except Timeout:
        raise UsageError(
            f"Another process has held the tuning cache {file} for {_LOCK_SECONDS} s."
            " Let it finish or stop it, then try again."
        ) from None
    except OSError as error:
        raise UsageError(
            f"Cannot write the tuning cache {file}: {error.strerror}. Choose another with --cache."
        ) from None


def _write(file: Path, entries: list[CacheEntry]) -> None:
    content = msgspec.json.encode(_CacheFile(_FORMAT, CACHE_VERSION, entries))
    with replacing(file) as draft, draft.open("wb") as stream:
        stream.write(msgspec.json.format(content, indent=2) + b"\n")
        stream.flush()
        os.fsync(stream.fileno())


def _checked_values(entry: CacheEntry) -> KernelValues:
    for schema in registry.tuning_schemas():
        if (schema.kernel, schema.element_type, schema.implementation) == entry.key[:3]:
            if schema.version != entry.schema_version:
                raise UsageError("The kernel's parameters have changed since: tune it again.")
            return check_values(schema, entry.values)
    raise UsageError("This build has no such tuning schema: remove the entry.")


def _usable_values(entry: CacheEntry) -> KernelValues:
    try:
        return _checked_values(entry)
    except UsageError:
        return {}


def _supersedes(other: CacheEntry, entry: CacheEntry) -> bool:
    same_subject = other.key[:3] == entry.key[:3] and other.cpu_id == entry.cpu_id
    return same_subject and other.schema_version > entry.schema_version


def _for_other_threads(entry: CacheEntry, cpu: CpuDescriptor) -> bool:
    same_hardware = (entry.cpu_model, entry.isa) == (cpu.model_name, cpu.isa)
    return same_hardware and entry.threads != cpu.threads


def _other_threads_warning(entries: list[CacheEntry], threads: int) -> str:
    subjects = some_of(f"{entry.kernel} on {entry.element_type}" for entry in entries)
    counts = " or ".join(map(str, sorted({entry.threads for entry in entries})))
    return (
        f"The cached tuning of {subjects} is for {counts} thread(s), so it is not applied with"
        f" {threads}. To tune for this count, run `onnx-light kernel --kernel {entries[0].kernel}"
        f" --dtype {entries[0].element_type} --threads {threads} --tune`."
    )


def _describe(entry: CacheEntry) -> str:
    return f"The cached tuning of {entry.kernel} on {entry.element_type}"


def _warn(message: str) -> None:
    warnings.warn(message, TuningCacheWarning, stacklevel=3)
