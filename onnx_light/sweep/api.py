"""`backend` for Python callers."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from onnx_light.errors import ExitCode, UsageError, did_you_mean
from onnx_light.records.run import CaseQuery, RunOptions
from onnx_light.reports.json_file import encode_report
from onnx_light.reports.outputs import outputs_of
from onnx_light.sweep.export import export
from onnx_light.sweep.labels import parse_labels
from onnx_light.sweep.options import parse_peer
from onnx_light.sweep.running import Context, sweep

__all__ = ["run_backend"]

# A repeatable flag is a keyword in the singular, as typed, or in the plural.
_ALIASES = {
    "cases": "paths",
    "cpu": "cpus",
    "dim": "dims",
    "label": "labels",
    "output": "outputs",
    "parameter": "parameters",
}
_REPEATABLE = frozenset(_ALIASES.values())
_ALIASES["max_confirm_time"] = "confirm_seconds"
_QUERY_FIELDS = frozenset(CaseQuery.__struct_fields__)
_KEYWORDS = {*_QUERY_FIELDS, *RunOptions.__struct_fields__, *_ALIASES, "outputs"} - {"query"}


def run_backend(
    regex: str | None = None, *, broker: str | None = None, **options: Any
) -> dict[str, Any]:
    """Run `backend` and return its report, as `--json` prints it.

    Each option of the command is a keyword: `mode="benchmark"`, `max_repeat_time=0.2`,
    `confirm=False`, `output="run.xlsx"`. A repeatable one takes one value or a list;
    `parameter` and `dim` also take a mapping, such as `{"algorithm.tile_m": ["default", 96]}`.

    Bad input raises `UsageError`, too few selected cases `TooFewCasesError`, and a farm without
    workers `IncompleteError`. Once measuring has begun, the report's `exit_code` and `problems`
    tell how it went.
    """
    values = _normalize({"regex": regex, **options})
    query = {name: values.pop(name) for name in _QUERY_FIELDS & values.keys()}
    values |= {name: [values[name]] for name in ("threads", "isa") if name in values}
    if "against" in values:
        values["against"] = [parse_peer(values["against"])]
    values["labels"] = parse_labels(values.get("labels", ()))
    try:
        run_options = msgspec.convert({"query": query, **values}, RunOptions)
    except msgspec.ValidationError as error:
        raise UsageError(f"run_backend: {str(error).replace('$.', '')}.") from None
    report = sweep(run_options, Context(broker=broker or os.environ.get("ONNX_LIGHT_BROKER")))
    export(report, outputs_of(run_options.outputs, run_options.trace))
    if report.exit_code == ExitCode.INTERRUPTED:
        raise KeyboardInterrupt(" ".join(report.problems))
    return msgspec.json.decode(encode_report(report), type=dict[str, Any])


def _normalize(keywords: Mapping[str, Any]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for keyword, value in keywords.items():
        if keyword not in _KEYWORDS:
            raise TypeError(
                f"run_backend() got an unexpected keyword argument {keyword!r}."
                f"{did_you_mean(keyword, _KEYWORDS)}"
            )
        name = _ALIASES.get(keyword, keyword)
        if value is None:
            continue
        if name in _REPEATABLE:
            values[name] = _as_arguments(value)
        else:
            values[name] = str(value) if name == "dtype" or isinstance(value, Path) else value
    return values


def _as_arguments(value: Any) -> list[str]:
    if isinstance(value, Mapping):
        return [f"{name}={','.join(_as_arguments(items))}" for name, items in value.items()]
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [str(item) for item in value]
    return [str(value)]
