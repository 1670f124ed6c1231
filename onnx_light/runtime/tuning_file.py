"""The tuning cache's file: versioned JSON that users may edit, and that is only replaced whole."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeAlias

import msgspec
from msgspec import Struct

from onnx_light.errors import UsageError
from onnx_light.files import cache_dir, replacing
from onnx_light.records.task import KernelValues
from onnx_light.runtime.schemas import element_type_name, find_kernel

__all__ = [
    "CACHE_VERSION",
    "CacheEntry",
    "CachePath",
    "cache_path",
    "locked",
    "read_entries",
    "read_leniently",
    "remove_cache",
    "write_entries",
]

# Version 1 lacks `kernel_source`.
CACHE_VERSION = 2
_FORMAT = "onnx-light-farm kernel tuning"
_LOCK_SECONDS = 30

CachePath: TypeAlias = str | os.PathLike[str] | None


class CacheEntry(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    # With its domain in front, unless that is one of ONNX's own.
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
    # The hash of the kernel's source when the values were chosen. Without one they hold for any.
    kernel_source: str | None = None
    source: str = ""
    updated_at: str = ""

    @property
    def key(self) -> tuple[str, str, str, int, str]:
        return self.kernel, self.element_type, self.implementation, self.schema_version, self.cpu_id


class _Header(Struct):
    format: str
    version: int


class _CacheFile(_Header, forbid_unknown_fields=True):
    entries: list[Any]


def cache_path(path: CachePath = None) -> Path:
    """`path`, or else $ONNX_LIGHT_TUNING_CACHE, or else the file in the user's cache folder."""
    chosen = path or os.environ.get("ONNX_LIGHT_TUNING_CACHE")
    return Path(chosen).expanduser() if chosen else cache_dir() / "farm-kernel-tuning.json"


def read_entries(path: CachePath = None) -> list[CacheEntry]:
    """Every entry, for any CPU. A writer needs them all, so one that is unreadable raises."""
    entries, problems = read_leniently(path)
    if problems:
        raise UsageError(problems[0])
    return entries


def read_leniently(path: CachePath = None) -> tuple[list[CacheEntry], list[str]]:
    """The readable entries, and what is wrong with each of the others."""
    file, problems = cache_path(path), []
    entries: dict[object, CacheEntry] = {}
    for number, raw in enumerate(_raw_entries(file), 1):
        try:
            # Not strictly, so that 32768.0 and "32768" are the number that they look like.
            entry = _respelled(msgspec.convert(raw, CacheEntry, strict=False))
            if entries.setdefault(entry.key, entry).values != entry.values:
                raise msgspec.ValidationError("an earlier one gives this kernel other values")
        except msgspec.ValidationError as error:
            problems.append(
                f"Entry {number} of the tuning cache {file} is not applied ({error}). "
                f"Repair it, {_other_remedy(file)}"
            )
    return list(entries.values()), problems


def write_entries(file: Path, entries: list[CacheEntry]) -> None:
    content = msgspec.json.encode(_CacheFile(_FORMAT, CACHE_VERSION, entries))
    with replacing(file) as draft, draft.open("wb") as stream:
        stream.write(msgspec.json.format(content, indent=2) + b"\n")
        stream.flush()
        os.fsync(stream.fileno())


def remove_cache(path: CachePath = None) -> bool:
    """Returns whether there was one. Nothing is deleted that does not say it is a tuning cache."""
    named = cache_path(path)
    if not os.path.exists(named):
        return False
    _require_file(named)
    if not _is_marked(named) and not _is_the_usual_one(named):
        raise UsageError(f"{named} is not a tuning cache, so it stays. Check the path.")
    with locked(path) as file:
        if _is_marked(file):
            file.unlink()
        elif file.exists():
            file.rename(file.with_name(f"{file.name}.{file.stat().st_mtime_ns}.damaged"))
    return True


@contextmanager
def locked(path: CachePath) -> Iterator[Path]:
    from filelock import FileLock, Timeout  # Slow to import, and readers do not need it.

    # Through links, so that all writers share one lock and a link is not replaced by a file.
    file = Path(os.path.realpath(cache_path(path)))
    _require_file(file)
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


def _raw_entries(file: Path) -> list[Any]:
    if not os.path.exists(file):
        return []
    _require_file(file)
    try:
        document = json.loads(file.read_bytes())
        header = msgspec.convert(document, _Header, strict=False)
        if header.format != _FORMAT:
            raise msgspec.ValidationError(f"its format is {header.format!r}")
        if 1 <= header.version <= CACHE_VERSION:
            return msgspec.convert(document, _CacheFile, strict=False).entries
    except (OSError, ValueError, RecursionError, msgspec.ValidationError) as error:
        raise UsageError(
            f"The tuning cache {file} is damaged ({error}). Repair it, {_other_remedy(file)}"
        ) from None
    raise UsageError(
        f"The tuning cache {file} has version {header.version}, and this release reads up to"
        f" {CACHE_VERSION}. Upgrade, {_other_remedy(file)}"
    )


def _respelled(entry: CacheEntry) -> CacheEntry:
    """Names are taken as the command line takes them. Unknown ones stay, to be complained about."""
    names = {
        key: getattr(entry, key).strip().lower() for key in ("implementation", "cpu_id", "isa")
    }
    with suppress(UsageError):
        names["kernel"] = find_kernel(entry.kernel)
    with suppress(UsageError):
        names["element_type"] = element_type_name(entry.element_type)
    return msgspec.structs.replace(entry, **names)


def _require_file(file: Path) -> None:
    if os.path.exists(file) and not file.is_file():
        raise UsageError(f"The tuning cache {file} is not a file. Name a .json file instead.")


def _is_marked(file: Path) -> bool:
    """Whether it has our `format` field, however damaged the rest is."""
    with suppress(OSError), file.open("rb") as stream:
        content = stream.read(1 << 24)
        text = content.decode(json.detect_encoding(content), "replace")
        return text.lstrip().startswith("{") and f'"{_FORMAT}"' in text
    return False


def _is_the_usual_one(file: Path) -> bool:
    """Every command reads that one, so it must be possible to get it out of the way."""
    return file.suffix.lower() == ".json" and file.resolve() == cache_path().resolve()


def _other_remedy(file: Path) -> str:
    if _is_marked(file) or _is_the_usual_one(file):
        return "or remove the cache with `onnx-light kernel --clear-cache`."
    return "or name another file."
