"""Tuning from Python: rank latencies of your own, and read or change the tuning cache.

Every function returns plain data, and raises `ValueError` for bad input.
"""

import math
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any

import msgspec
from msgspec.structs import replace

from onnx_light.analysis.criteria import check_criterion, select_index, set_metrics
from onnx_light.errors import UsageError
from onnx_light.machine.descriptor import describe_cpu
from onnx_light.machine.topology import allowed_cores
from onnx_light.records.cpu import CpuDescriptor
from onnx_light.records.report import Report
from onnx_light.records.task import KernelValues
from onnx_light.runtime import tuning_cache, tuning_file
from onnx_light.runtime.build import build_id
from onnx_light.runtime.kernel_source import kernel_source_id
from onnx_light.runtime.registry import TuningSchema, resolve_isa
from onnx_light.runtime.schemas import default_values, find_schema, find_schemas
from onnx_light.runtime.tuning_cache import CachePath, TuningCacheWarning

__all__ = [
    "TuningCacheWarning",
    "analyze_kernel_tuning_latencies",
    "default_kernel_tuning_cache_path",
    "import_kernel_tuning",
    "inspect_kernel_tuning_cache",
    "kernel_tuning_parameters",
    "local_cpu",
    "remove_kernel_tuning_cache",
    "set_kernel_tuning_parameters",
]


def analyze_kernel_tuning_latencies(
    rows: Iterable[Iterable[float | None]], criterion: str = "median-speedup"
) -> dict[str, Any]:
    """Select among parameter sets as `backend` does.

    Each row is a set, the baseline first; each column is a case; None is a missing measurement.
    """
    criterion = check_criterion(criterion)
    table = _checked_table(rows)
    metrics = [set_metrics(latencies, table[0]) for latencies in table]
    selected = select_index(metrics, criterion)
    return {"criterion": criterion, "selected_index": selected, "values": metrics}


def kernel_tuning_parameters(
    kernel: str | None = None,
    element_type: str | int | None = None,
    implementation: str | None = None,
    path: CachePath = None,
    *,
    threads: int | None = None,
    isa: str | None = None,
) -> dict[str, Any]:
    """The matching tuning schemas, with the values that are active on this CPU.

    `threads` defaults to all allowed cores and `isa` to the best, as in `Evaluator`.
    """
    schemas = find_schemas(kernel, element_type, implementation)
    cpu = local_cpu(threads, isa)
    cached = tuning_cache.cached_tuning(cpu, path)
    cached.warn([schema.key for schema in schemas])
    return {
        "cache_path": str(tuning_cache.cache_path(path)),
        "cpu_id": cpu.id,
        "schemas": [_describe(s, cached.values.get(s.key)) for s in schemas],
    }


def set_kernel_tuning_parameters(
    kernel: str,
    element_type: str | int | None,
    values: Mapping[str, int],
    path: CachePath = None,
    *,
    implementation: str | None = None,
    threads: int | None = None,
    isa: str | None = None,
) -> dict[str, Any]:
    """Persist some of a schema's values for this CPU; return as `kernel_tuning_parameters` does.

    The other values stay as they are. Nothing is written unless all that are given are valid.
    """
    schema = find_schema(kernel, element_type, implementation)
    if not isinstance(values, Mapping) or not values:
        names = ", ".join(default_values(schema))
        raise UsageError(f"There is nothing to set. Map one or more of {names} to integers.")
    entry = tuning_cache.new_entry(schema, local_cpu(threads, isa), dict(values), "set by hand")
    tuning_cache.store_entries([entry], path)
    return kernel_tuning_parameters(
        schema.kernel, schema.element_type, schema.implementation, path, threads=threads, isa=isa
    )


def import_kernel_tuning(run: str, path: CachePath = None) -> dict[str, Any]:
    """Persist the confirmed winners of a stored run or JSON report, each for its own CPU."""
    from onnx_light.sweep.stored import open_report

    report = open_report(str(run))
    if not any(comparison.kernel for comparison in report.tuning_by_cpu.values()):
        raise UsageError(
            f"{run} compared no parameter sets of a kernel. "
            "Import a run made with --kernel and --parameter."
        )
    if report.plugins:
        raise UsageError(
            f"{run} tuned a plug-in. On the machine that is to use them, persist its values with "
            "`onnx-light kernel --plugin FILE --kernel NAME --set NAME=V`."
        )
    cpus = {cpu.id: cpu for cpu in report.cpus}
    entries, skipped = [], []
    for cpu_id, comparison in report.tuning_by_cpu.items():
        if comparison.verdict == "faster" and comparison.selected_parameters and cpu_id in cpus:
            schema = find_schema(
                comparison.kernel, comparison.element_type, comparison.implementation
            )
            if report.versions.get("kernel") not in (None, kernel_source_id(schema.kernel)):
                raise UsageError(
                    f"{schema.kernel} has changed since run {report.run_id} measured it, so its"
                    " values may no longer gain. Run the sweep again on this build."
                )
            values, source = comparison.selected_parameters, f"run {report.run_id}"
            entry = tuning_cache.new_entry(schema, cpus[cpu_id], values, source)
            # What the report does not know, the entry must not claim.
            entries.append(replace(entry, kernel_source=report.versions.get("kernel")))
        else:
            skipped.append(
                {"cpu_id": cpu_id, "verdict": comparison.verdict, "advice": comparison.advice}
            )
    if entries:
        tuning_cache.store_entries(entries, path)
    return {
        "cache_path": str(tuning_cache.cache_path(path)),
        "imported": msgspec.to_builtins(entries),
        "skipped": skipped,
        "warnings": _build_warnings(report) if entries else [],
    }


def inspect_kernel_tuning_cache(path: CachePath = None) -> dict[str, Any]:
    """All entries, for every CPU. `status` is `loaded`, `not_found` or `unreadable`."""
    file = tuning_cache.cache_path(path)
    try:
        entries = msgspec.to_builtins(tuning_file.read_entries(file))
    except UsageError as error:
        return {"path": str(file), "status": "unreadable", "error": str(error), "entries": []}
    status = "loaded" if file.exists() else "not_found"
    return {"path": str(file), "status": status, "error": None, "entries": entries}


def remove_kernel_tuning_cache(path: CachePath = None) -> dict[str, Any]:
    """Delete the cache. Evaluators that exist already keep their values."""
    return {"path": str(tuning_cache.cache_path(path)), "removed": tuning_file.remove_cache(path)}


def default_kernel_tuning_cache_path() -> str:
    return str(tuning_cache.cache_path())


def local_cpu(threads: int | None, isa: str | None) -> CpuDescriptor:
    """The descriptor under which this machine's values are cached."""
    if threads is not None and (type(threads) is not int or threads < 1):
        raise UsageError(f"The thread count cannot be {threads!r}. Give an integer of 1 or more.")
    return describe_cpu(resolve_isa(isa), threads or len(allowed_cores()))


def _describe(schema: TuningSchema, cached: KernelValues | None) -> dict[str, Any]:
    defaults = default_values(schema)
    return {
        "kernel": schema.kernel,
        "element_type": schema.element_type,
        "implementation": schema.implementation,
        "schema_version": schema.version,
        "parameter_names": list(defaults),
        "ranges": {p.name: [p.minimum, p.maximum] for p in schema.parameters},
        "defaults": defaults,
        "cached_values": cached,
        "active_values": defaults | (cached or {}),
        "active_source": "cache" if cached else "default",
    }


def _checked_table(rows: Iterable[Iterable[float | None]]) -> list[list[float | None]]:
    try:
        table = [[_checked_latency(latency) for latency in row] for row in rows]
    except TypeError:
        raise UsageError("Give the latencies as a list of rows, one list for each set.") from None
    if not table or not table[0]:
        raise UsageError("There are no latencies. Give at least the baseline's row, with one case.")
    for index, row in enumerate(table):
        if len(row) != len(table[0]):
            raise UsageError(
                f"Row {index} has {len(row)} latencies and the baseline has {len(table[0])}."
                " Put None where a measurement is missing."
            )
    return table


def _checked_latency(latency: object) -> float | None:
    if latency is None:
        return None
    if (
        isinstance(latency, bool)
        or not isinstance(latency, Real)
        or not 0 < float(latency) < math.inf
    ):
        raise UsageError(
            f"A latency cannot be {latency!r}. Give positive, finite numbers, or None if missing."
        )
    return float(latency)


def _build_warnings(report: Report) -> list[str]:
    measured = report.versions.get("build")
    if measured in (None, build_id()) or "kernel" in report.versions:
        return []
    return [
        f"The run measured build {measured} and this is build {build_id()}, so the gain may differ."
        " Run the sweep again if the kernel has changed."
    ]
