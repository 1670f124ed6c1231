"""What `onnx-light kernel` prints for people."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from onnx_light.records.plugin import BUILT_IN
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
_CASE_COLUMNS: list[Column["CaseTimes"]] = [
    Column("inputs", lambda case: format_shapes(case.input_shapes) or case.name, numeric=False),
    Column("before", lambda case: format_seconds(case.before_seconds)),
    Column("selected", lambda case: format_seconds(case.after_seconds)),
    Column("speedup", lambda case: speedup_cell(case.speedup)),
]


def kernel_list(kernels: Sequence[_Data]) -> list[Section]:
    by_parameters: dict[str, list[str]] = {}
    for kernel in kernels:
        own = "" if kernel["implementation"] == BUILT_IN else f"[{kernel['implementation']}]"
        names = by_parameters.setdefault(", ".join(kernel["parameter_names"]), [])
        names.append(kernel["name"] + own)
    tunable = sum(bool(kernel["parameter_names"]) for kernel in kernels)
    summary = (
        f"{counted(len(kernels), 'kernel')}, {tunable} tunable. "
        "--kernel NAME shows values, and --json opsets and types."
    )
    groups = sorted(by_parameters.items(), key=lambda group: (not group[0], -len(group[1])))
    return [
        Section("", [summary]),
        *(
            Section("", [Good(f"{parameters or 'No parameters'}:"), " ".join(names)])
            for parameters, names in groups
        ),
    ]


def schemas(kernel: str, values: _Data) -> list[Section]:
    """One table for all the types that have the same values."""
    if not values["schemas"]:
        return [Section("", [f"{kernel} has no tuning parameters."])]
    by_rows: dict[tuple[tuple[str, ...], ...], list[str]] = {}
    for schema in values["schemas"]:
        by_rows.setdefault(_value_rows(schema), []).append(schema["element_type"])
    header = ("parameter", "active", "source", "default", "range")
    title = f"{kernel} ({values['schemas'][0]['implementation']}) on {values['cpu_id']}"
    return [
        Section(title, [Faint(f"Cache: {values['cache_path']}")]),
        *(
            Section("", [", ".join(types), Table(header, (False, True, False, True, False), rows)])
            for rows, types in by_rows.items()
        ),
    ]


def _value_rows(schema: _Data) -> tuple[tuple[str, ...], ...]:
    return tuple(
        (
            name,
            str(schema["active_values"][name]),
            Good("cache") if name in (schema["cached_values"] or {}) else "default",
            str(schema["defaults"][name]),
            "{}..{}".format(*schema["ranges"][name]),
        )
        for name in schema["parameter_names"]
    )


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
    blocks: list[Block] = [result.advice]
    if result.persisted:
        blocks.append(Good(f"Persisted in {after['cache_path']}"))
    blocks += [f"Before: {format_parameters(old)}", f"After:  {format_parameters(new)}"]
    if result.cases:
        tried = f"{counted(result.sets, 'set')} on {counted(len(result.cases), 'case')}"
        blocks.append(Faint(f"Tried {tried} in {result.seconds:.1f} s, as run {result.run_id}."))
    # Only a gain is worth its table; `report` has the others'.
    if result.verdict == "faster":
        blocks.append(tabulate(result.cases, _CASE_COLUMNS))
    return [*blocks, *map(Caution, result.warnings)]
