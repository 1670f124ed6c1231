"""Which rows of two runs belong side by side, and what else differs between the runs."""

from collections.abc import Iterator
from typing import NamedTuple

from onnx_light.errors import UsageError
from onnx_light.records.cpu import CpuDescriptor
from onnx_light.records.report import Report, Row
from onnx_light.records.wording import some_of

__all__ = [
    "Match",
    "Source",
    "baselines",
    "differences",
    "matching_descriptors",
    "matching_rows",
    "same_measurements",
]

_HARDWARE = ("model_name", "architecture", "isa", "l2_cache_bytes", "l3_cache_bytes")

_Descriptors = list[tuple[CpuDescriptor, CpuDescriptor]]


class Source(NamedTuple):
    """A report, what the user called it, and the descriptor they picked, if any."""

    report: Report
    label: str
    cpu: CpuDescriptor | None = None

    @property
    def cpus(self) -> list[CpuDescriptor]:
        return [self.cpu] if self.cpu else self.report.cpus

    @property
    def runtimes(self) -> list[str]:
        """The subject first."""
        labels = (row.runtime for row in self.report.cases)
        return list(dict.fromkeys([self.report.subject, *labels]))


class Match(NamedTuple):
    """Each side's rows by case, for one descriptor and one runtime."""

    a: dict[str, Row]
    b: dict[str, Row]
    cpu_id: str
    peer: str | None = None


def baselines(report: Report, cpu_id: str, runtime: str) -> dict[str, Row]:
    return {
        row.name: row
        for row in report.cases
        if row.cpu_id == cpu_id and row.runtime == runtime and row.set_index == 0
    }


def matching_descriptors(a: Source, b: Source) -> _Descriptors:
    if len(a.cpus) <= 1 and len(b.cpus) <= 1:
        return list(zip(a.cpus, b.cpus, strict=False))
    if shared := [(old, new) for old in a.cpus for new in b.cpus if old.id == new.id]:
        return shared
    several = a if len(a.cpus) > 1 else b
    choices = " or ".join(f"{several.label}:{cpu.id}" for cpu in several.cpus)
    raise UsageError(f"{a.label} and {b.label} share no CPU descriptor. Pick one: {choices}.")


def matching_rows(a: Source, b: Source, cpus: _Descriptors) -> list[Match]:
    return [
        Match(
            baselines(a.report, old_cpu.id, old),
            baselines(b.report, new_cpu.id, new),
            new_cpu.id,
            None if new == b.report.subject else new,
        )
        for old_cpu, new_cpu in cpus
        for new, old in _matching_runtimes(a, b).items()
    ]


def same_measurements(a: Source, b: Source, matches: list[Match]) -> bool:
    def times(rows: dict[str, Row]) -> object:
        return {name: (row.cpu_id, row.round_seconds) for name, row in rows.items()}

    return a.report.run_id == b.report.run_id and all(times(m.a) == times(m.b) for m in matches)


def differences(a: Source, b: Source, cpus: _Descriptors) -> Iterator[str]:
    """Whatever, besides the code, may explain a change; and what is left out."""
    for old, new in cpus:
        if unlike := [name for name in _HARDWARE if getattr(old, name) != getattr(new, name)]:
            facts = (f"{n} is {getattr(old, n)} in A and {getattr(new, n)} in B" for n in unlike)
            yield f"The hardware differs: {'; '.join(facts)}."
        if old.threads != new.threads:
            yield f"The threads differ: {old.threads} in A and {new.threads} in B."
    if a.report.cold_cache != b.report.cold_cache:
        yield f"Only {'A' if a.report.cold_cache else 'B'} ran with --cold-cache."
    runtimes = _matching_runtimes(a, b)
    if (reference := runtimes[b.report.subject]) != b.report.subject:
        yield f"The runtimes differ: {reference} in A and {b.report.subject} in B."
    sides = (
        ("A", a, [cpu for cpu, _ in cpus], [*runtimes.values()]),
        ("B", b, [cpu for _, cpu in cpus], [*runtimes]),
    )
    for letter, source, used_cpus, used_runtimes in sides:
        if left_out := [cpu.id for cpu in source.cpus if cpu not in used_cpus]:
            yield f"Only {letter} ran on {some_of(left_out)}, which is left out."
        if left_out := [label for label in source.runtimes if label not in used_runtimes]:
            yield f"Only {letter} measured {some_of(left_out)}, which is left out."
        if source.report.counts.get("pending"):
            yield f"{letter} is incomplete: run `onnx-light resume {source.report.run_id}`."


def _matching_runtimes(a: Source, b: Source) -> dict[str, str]:
    """A's label for each of B's: its namesake, or else subject for subject."""
    old = a.runtimes
    return {b.report.subject: a.report.subject} | {n: n for n in b.runtimes if n in old}
