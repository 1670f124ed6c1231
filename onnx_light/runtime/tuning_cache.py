"""Tuned values that outlive a run: which of them apply, and how new ones join them."""

import warnings
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec

from onnx_light.errors import UsageError
from onnx_light.records.cpu import CpuDescriptor, UnappliedTuning
from onnx_light.records.plugin import BUILT_IN, tuning_name
from onnx_light.records.task import KernelValues
from onnx_light.records.wording import some_of
from onnx_light.runtime.kernel_source import kernel_source_id
from onnx_light.runtime.registry import TuningSchema, tuning_schemas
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
    "CachedTuning",
    "TuningCacheWarning",
    "cache_path",
    "cached_tuning",
    "check_writable",
    "describe_unapplied",
    "new_entry",
    "remove_entries",
    "store_entries",
]


class TuningCacheWarning(UserWarning):
    """The cache, or an entry in it, is not applied."""


class CachedTuning(NamedTuple):
    # By tuning name and element type.
    values: dict[tuple[str, str], KernelValues]
    # What is wrong with the file, and so may concern any kernel.
    damage: list[str]
    unapplied: list[UnappliedTuning]

    def warn(self, subjects: Container[tuple[str, str]]) -> None:
        """Of the damage, and of what is not applied among the subjects that the caller uses."""
        used = (each for each in self.unapplied if (each.name, each.element_type) in subjects)
        for message in (*self.damage, *describe_unapplied(used)):
            warnings.warn(message, TuningCacheWarning, stacklevel=3)


def cached_tuning(cpu: CpuDescriptor, path: CachePath = None) -> CachedTuning:
    """What applies on `cpu`, and what does not. Never raises, never writes."""
    try:
        entries, damage = read_leniently(path)
    except UsageError as error:
        return CachedTuning({}, [f"{error} Until then the compiled defaults apply."], [])
    applied: dict[tuple[str, str], KernelValues] = {}
    unknown, unapplied = [], []
    # The entry for exactly this descriptor comes last, and so wins.
    own = sorted((e for e in entries if _covers(e, cpu.id)), key=lambda e: e.cpu_id == cpu.id)
    for entry in own:
        try:
            # The key names one version of one plug-in. Whoever loads that checks the values.
            values = entry.values if _is_a_plugins(entry) else _checked_values(entry)
            applied[_key(entry)] = applied.get(_key(entry), {}) | values
        except UsageError as error:
            refusal = _unapplied(entry, f"in {cache_path(path)} is not applied. {error}")
            if not _names_a_schema(entry):
                unknown.append(refusal)
            elif not any(_supersedes(other, entry) for other in own):
                unapplied.append(refusal)
    elsewhere: dict[tuple[str, str], list[CacheEntry]] = {}
    for entry in entries:
        if _key(entry) not in applied and _for_other_cores(entry, cpu):
            elsewhere.setdefault(_key(entry), []).append(entry)
    unapplied += [_unapplied(each[0], _other_cores(each, cpu)) for each in elsewhere.values()]
    return CachedTuning(applied, damage + describe_unapplied(unknown), unapplied)


def describe_unapplied(entries: Iterable[UnappliedTuning]) -> list[str]:
    """One message for each reason."""
    subjects: dict[str, list[str]] = {}
    for entry in entries:
        subjects.setdefault(entry.reason, []).append(f"{entry.kernel} on {entry.element_type}")
    return [f"The cached tuning of {some_of(names)} {reason}" for reason, names in subjects.items()]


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


def _is_a_plugins(entry: CacheEntry) -> bool:
    """With our own kernel's source, another implementation is a slip of the pen."""
    if entry.implementation == BUILT_IN:
        return False
    return entry.kernel_source not in (None, kernel_source_id(entry.kernel))


def _names_a_schema(entry: CacheEntry) -> bool:
    return any(schema.key == _key(entry) for schema in tuning_schemas())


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


def _other_cores(entries: list[CacheEntry], cpu: CpuDescriptor) -> str:
    counts = " or ".join(map(str, sorted({entry.threads for entry in entries})))
    elsewhere = " on other cores" if any(e.threads == cpu.threads for e in entries) else ""
    return (
        f"is for {counts} thread(s){elsewhere}, so it is not applied with {cpu.threads} here. To"
        f" tune for these, run `onnx-light kernel --tune` with --threads {cpu.threads}."
    )


def _unapplied(entry: CacheEntry, reason: str) -> UnappliedTuning:
    name, element_type = _key(entry)
    return UnappliedTuning(name=name, kernel=entry.kernel, element_type=element_type, reason=reason)
