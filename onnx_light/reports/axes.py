"""What tells a report's rows apart: case, descriptor, dimensions and runtime."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import NamedTuple

from onnx_light.records.cpu import CpuDescriptor
from onnx_light.records.report import Among, Report, Row
from onnx_light.records.wording import counted, format_parameters
from onnx_light.reports.blocks import Column
from onnx_light.reports.cells import count_cell
from onnx_light.reports.views import grouped

__all__ = ["Axes", "Key", "free_dims"]


class Key(NamedTuple):
    """A column that names a row, rather than measuring it."""

    title: str
    value: Callable[[Row], str | int | None]
    numeric: bool = False

    def cell(self, row: Row) -> str:
        value = self.value(row)
        return value if isinstance(value, str) else count_cell(value)

    @property
    def column(self) -> Column[Row]:
        return Column(self.title, self.cell, self.numeric)


def _varying_dims(rows: Sequence[Row]) -> list[str]:
    names = dict.fromkeys(name for row in rows for name in row.dims)
    return [name for name in names if len({row.dims.get(name) for row in rows}) > 1]


def free_dims(rows: Sequence[Row]) -> list[str]:
    """The dimensions that vary among one case's rows. Of those tied together, the first."""
    free: list[str] = []
    for name in _varying_dims(rows):
        pairs = ({(row.dims.get(other), row.dims.get(name)) for row in rows} for other in free)
        if not any(len(dict(seen)) == len(seen) for seen in pairs):
            free.append(name)
    return free


def _descriptor_names(cpus: Sequence[CpuDescriptor]) -> dict[str, str]:
    """As short as tells them apart."""
    namings: list[Callable[[CpuDescriptor], str]] = [
        lambda cpu: counted(cpu.threads, "thread"),
        lambda cpu: cpu.isa,
        lambda cpu: f"{cpu.isa}-{cpu.threads}t",
    ]
    facts = [{getattr(cpu, fact) for cpu in cpus} for fact in ("model_name", "isa", "threads")]
    models, isas, threads = (len(values) > 1 for values in facts)
    names = {cpu.id: namings[isas + (isas and threads)](cpu) for cpu in cpus}
    if models or len(set(names.values())) < len(cpus) or len(cpus) == 1:
        return {cpu.id: cpu.id for cpu in cpus}
    return names


class Axes:
    def __init__(self, report: Report) -> None:
        rows = report.cases
        by_base = grouped(rows, lambda row: row.family)
        swept = (name for of_case in by_base.values() for name in _varying_dims(of_case))
        self.dims = list(dict.fromkeys(swept))
        first = rows[0].dims if rows else {}
        self._fixed = format_parameters(
            {n: size for n, size in first.items() if n not in self.dims}
        )
        # Each in order of appearance, with its position.
        self.cases = {name: n for n, name in enumerate(dict.fromkeys(map(self.case, rows)))}
        labels = dict.fromkeys([report.subject, *(row.runtime for row in rows)])
        self.runtimes = {label: n for n, label in enumerate(labels)}
        machines = list(dict.fromkeys((cpu.model_name, cpu.isa) for cpu in report.cpus))
        self.cpus = sorted(
            report.cpus, key=lambda c: (machines.index((c.model_name, c.isa)), c.threads)
        )
        self.descriptors = _descriptor_names(self.cpus)
        self._positions = {cpu.id: n for n, cpu in enumerate(self.cpus)}

    def case(self, row: Row) -> str:
        return row.family if self.dims else row.name

    def order(self, row: Row) -> tuple[int, ...]:
        """Dimensions sort as numbers."""
        sizes = (row.dims.get(name, 0) for name in self.dims)
        place = self._positions.get(row.cpu_id, 0)
        return self.cases[self.case(row)], place, *sizes, row.set_index, self.runtimes[row.runtime]

    def keys(self, rows: Sequence[Row], *across: Among) -> list[Key]:
        """What differs among these rows, but for what a table lays `across`, or always has."""
        keys = []
        if "descriptor" not in across and len({row.cpu_id for row in rows}) > 1:
            keys.append(self._descriptor_key())
        used = {name for row in rows for name in row.dims}
        keys += [_dim_key(name) for name in self.dims if name in used]
        if "model" not in across and (len(self.cases) > 1 or not keys):
            keys.insert(0, Key("case", self.case))
        if "runtime" not in across and len({row.runtime for row in rows}) > 1:
            keys.append(Key("runtime", attrgetter("runtime")))
        return keys

    def subject_of(self, keys: Sequence[Key]) -> str:
        """The words that name the one case, for a table without a column of cases."""
        if len(self.cases) != 1 or keys[0].value == self.case:
            return ""
        return f" of {next(iter(self.cases))}" + (
            f" at {self._fixed}" if self.dims and self._fixed else ""
        )

    def describe(self, row: Row) -> str:
        """Where a row lies, in as few words as tell it from the others."""
        point = format_parameters({name: row.dims[name] for name in self.dims if name in row.dims})
        words = [self.case(row) if len(self.cases) > 1 or not point else "", point]
        if len(self.cpus) > 1:
            words.append(self.descriptors.get(row.cpu_id, row.cpu_id))
        return ", ".join(filter(None, words))

    def _descriptor_key(self) -> Key:
        threads = {cpu.id: cpu.threads for cpu in self.cpus}
        if all(self.descriptors[id] == counted(count, "thread") for id, count in threads.items()):
            return Key("threads", lambda row: threads.get(row.cpu_id), numeric=True)
        return Key("descriptor", lambda row: self.descriptors.get(row.cpu_id, row.cpu_id))


def _dim_key(name: str) -> Key:
    return Key(name, lambda row: row.dims.get(name), numeric=True)
