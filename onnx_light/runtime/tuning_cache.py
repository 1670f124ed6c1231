"""Tuned values that outlive a run: which of them apply, and how new ones join them."""

import warnings
from collections.abc import Callable, Container, Mapping, Sequence
from datetime import UTC, datetime

import msgspec

from onnx_light.errors import UsageError
from onnx_light.records.cpu import CpuDescriptor
from onnx_light.records.plugin import BUILT_IN, tuning_name
from onnx_light.records.task import KernelValues
from onnx_light.records.wording import some_of
from onnx_light.runtime.kernel_source import kernel_source_id
from onnx_light.runtime.registry import TuningSchema
from onnx_light.runtime.schemas import check_values, find_schema
from onnx_light.runtime.tuning_file import (
    CacheEntry,
    CachePath,
    cache_path,
    locked,
    read_entries,
    read_leniently,
    write_entries,
)

__all__ = [
    "CachePath",
    "TuningCacheWarning",
    "cache_path",
    "cached_tuning",
    "check_writable",
    "new_entry",
    "remove_entries",
    "store_entries",
]


class TuningCacheWarning(UserWarning):
    """The cache, or an entry in it, is not applied."""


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
        entries, problems = read_leniently(path)
    except UsageError as error:
        warn(f"{error} Until then the compiled defaults apply.")
        return {}
    applied: dict[tuple[str, str], KernelValues] = {}
    refused: dict[str, list[CacheEntry]] = {}
    # The entry for exactly this descriptor comes last, and so wins.
    own = sorted((e for e in entries if _covers(e, cpu.id)), key=lambda e: e.cpu_id == cpu.id)
    for entry in own:
        subject = _key(entry)
        if entry.implementation != BUILT_IN and entry.kernel_source:
            # The key names one version of one plug-in. Whoever loads that checks the values.
            applied[subject] = applied.get(subject, {}) | entry.values
            continue
        try:
            applied[subject] = applied.get(subject, {}) | _checked_values(entry)
        except UsageError as error:
            if not any(_supersedes(other, entry) for other in own):
                refused.setdefault(str(error), []).append(entry)
    problems += [
        f"The cached tuning of {_subjects(group)} in {cache_path(path)} is not applied. {reason}"
        for reason, group in refused.items()
    ]
    wanted = [e for e in entries if only is None or _key(e) in only]
    unapplied = [e for e in wanted if _key(e) not in applied]
    if near_misses := [entry for entry in unapplied if _for_other_cores(entry, cpu)]:
        problems.append(_other_cores_warning(near_misses, cpu))
    for problem in problems:
        warn(problem)
    return {key: values for key, values in applied.items() if only is None or key in only}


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
        kernel_source=_source_id(schema),
        source=source,
        updated_at=datetime.now(UTC).isoformat(timespec="seconds"),
    )


def store_entries(entries: Sequence[CacheEntry], path: CachePath = None) -> None:
    """Merge values into the cache, all or none. A damaged cache is refused, not replaced."""
    with locked(path) as file:
        stored = read_entries(file)
        for entry in entries:
            values: KernelValues = {}
            for earlier in stored:
                if earlier.key[:4] == entry.key[:4] and _covers(earlier, entry.cpu_id):
                    values |= _usable_values(earlier)
            stored = [earlier for earlier in stored if earlier.key != entry.key]
            stored.append(msgspec.structs.replace(entry, values=values | entry.values))
        write_entries(file, sorted(stored, key=lambda entry: entry.key))


def remove_entries(unwanted: Callable[[CacheEntry], bool], path: CachePath = None) -> int:
    """Returns how many entries were removed."""
    if not read_entries(path):
        return 0
    with locked(path) as file:
        entries = read_entries(file)
        kept = [entry for entry in entries if not unwanted(entry)]
        if kept != entries:
            write_entries(file, kept)
    return len(entries) - len(kept)


def check_writable(path: CachePath = None) -> None:
    """Raise now what `store_entries` would raise after a long calibration."""
    with locked(path) as file:
        read_entries(file)


def _source_id(schema: TuningSchema) -> str:
    return kernel_source_id(schema.kernel) if schema.implementation == BUILT_IN else schema.source


def _key(entry: CacheEntry) -> tuple[str, str]:
    return tuning_name(entry.kernel, entry.implementation, entry.kernel_source), entry.element_type


def _covers(entry: CacheEntry, cpu_id: str) -> bool:
    """Ids of version 1 end at the thread count, whatever cores the threads were on."""
    return entry.cpu_id == cpu_id or (
        entry.kernel_source is None and cpu_id.startswith(f"{entry.cpu_id}-")
    )


def _checked_values(entry: CacheEntry) -> KernelValues:
    schema = find_schema(entry.kernel, entry.element_type, entry.implementation)
    if schema.version != entry.schema_version:
        raise UsageError("The kernel's parameters have changed since: tune it again.")
    if entry.kernel_source not in (None, _source_id(schema)):
        raise UsageError(
            "The kernel's source has changed since: tune it again, or drop the entry with "
            "`onnx-light kernel --clear-cache --kernel NAME`."
        )
    return check_values(schema, entry.values)


def _usable_values(entry: CacheEntry) -> KernelValues:
    try:
        return _checked_values(entry)
    except UsageError:
        return {}


def _supersedes(other: CacheEntry, entry: CacheEntry) -> bool:
    return other.key[:3] == entry.key[:3] and other.schema_version > entry.schema_version


def _for_other_cores(entry: CacheEntry, cpu: CpuDescriptor) -> bool:
    same_hardware = (entry.cpu_model, entry.isa) == (cpu.model_name, cpu.isa)
    return same_hardware and not _covers(entry, cpu.id)


def _other_cores_warning(entries: list[CacheEntry], cpu: CpuDescriptor) -> str:
    counts = " or ".join(map(str, sorted({entry.threads for entry in entries})))
    elsewhere = " on other cores" if any(e.threads == cpu.threads for e in entries) else ""
    return (
        f"The cached tuning of {_subjects(entries)} is for {counts} thread(s){elsewhere}, so it is"
        f" not applied with {cpu.threads} here. To tune for these, run `onnx-light kernel --kernel"
        f" {entries[0].kernel} --dtype {entries[0].element_type} --threads {cpu.threads} --tune`."
    )


def _subjects(entries: list[CacheEntry]) -> str:
    return some_of(f"{entry.kernel} on {entry.element_type}" for entry in entries)


def _warn(message: str) -> None:
    warnings.warn(message, TuningCacheWarning, stacklevel=3)
