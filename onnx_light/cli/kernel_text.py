"""What `onnx-light kernel` prints for people."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from onnx_light.records.wording import counted, format_parameters, format_seconds, format_shapes
from onnx_light.reports.blocks import (
    Block,
    Caution,
    Column,
    Faint,
    Good,
    Section,
    Table,
    speedup_cell,
    tabulate,
)

if TYPE_CHECKING:
    from onnx_light.sweep.calibration.calibrate import Calibration, CaseTimes

__all__ = ["calibrations", "imported", "kernel_list", "schemas"]

_Data = dict[str, Any]


def kernel_list(kernels: Sequence[_Data]) -> list[Section]:
    rows = [
        (
            kernel["name"],
            f"{kernel['opsets'][0][0]}–{kernel['opsets'][-1][1]}",
            str(len(kernel["element_types"])),
            ", ".join(kernel["parameter_names"]),
        )
        for kernel in kernels
    ]
    table = Table(
        ("kernel", "opsets", "types", "parameters"), (False, True, True, False), rows, True
    )
    tunable = sum(bool(kernel["parameter_names"]) for kernel in kernels)
    summary = f"{counted(len(kernels), 'kernel')}, {tunable} tunable. --kernel NAME shows values."
    return [Section("", [table]), Section("", [summary])]


def schemas(kernel: str, values: _Data) -> list[Section]:
    if not values["schemas"]:
        return [Section("", [f"{kernel} has no tuning parameters."])]
    rows = [
        (
            schema["element_type"],
            name,
            str(schema["active_values"][name]),
            Good("cache") if name in (schema["cached_values"] or {}) else "default",
            str(schema["defaults"][name]),
            "{}..{}".format(*schema["ranges"][name]),
        )
        for schema in values["schemas"]
        for name in schema["parameter_names"]
    ]
    header = ("type", "parameter", "active", "source", "default", "range")
    table = Table(header, (False, False, True, False, True, False), rows)
    title = f"{kernel} ({values['schemas'][0]['implementation']}) on {values['cpu_id']}"
    return [Section(title, [table, Faint(f"Cache: {values['cache_path']}")])]


def imported(outcome: _Data) -> list[Section]:
    lines: list[Block] = [
        Good(
            f"Imported {entry['kernel']} {entry['element_type']} for {entry['cpu_id']}:"
            f" {format_parameters(entry['values'])}"
        )
        for entry in outcome["imported"]
    ]
    lines += [
        Caution(f"No confirmed gain to import for {skipped['cpu_id']}. {skipped['advice']}")
        for skipped in outcome["skipped"]
    ]
    return [Section("", [*lines, Faint(f"Cache: {outcome['cache_path']}")])]


def calibrations(before: _Data, results: Sequence["Calibration"], after: _Data) -> list[Section]:
    old, new = (
        {schema["element_type"]: schema["active_values"] for schema in side["schemas"]}
        for side in (before, after)
    )
    return [
        Section(
            f"{result.kernel} {result.element_type} ({result.implementation}) on {result.cpu_id}",
            _calibration(result, old[result.element_type], new[result.element_type], after),
        )
        for result in results
    ]


def _calibration(result: "Calibration", old: _Data, new: _Data, after: _Data) -> list[Block]:
    blocks: list[Block] = []
    if result.cases:
        tried = f"{counted(result.sets, 'set')} on {counted(len(result.cases), 'case')}"
        blocks.append(Faint(f"Tried {tried} in {result.seconds:.1f} s, as run {result.run_id}."))
        blocks.append(tabulate(result.cases, _case_columns(result.verdict == "baseline")))
    blocks += map(Caution, result.warnings)
    blocks += [f"Before: {format_parameters(old)}", f"After:  {format_parameters(new)}"]
    blocks.append(result.advice)
    if result.persisted:
        blocks.append(Good(f"Persisted in {after['cache_path']}"))
    return blocks


def _case_columns(baseline_won: bool) -> list[Column["CaseTimes"]]:
    columns: list[Column[CaseTimes]] = [
        Column("inputs", lambda c: format_shapes(c.input_shapes) or c.name, numeric=False),
        Column("before", lambda case: format_seconds(case.before_seconds)),
        Column("selected", lambda case: format_seconds(case.after_seconds)),
        Column("speedup", lambda case: speedup_cell(case.speedup)),
    ]
    return columns[:2] if baseline_won else columns
