"""`backend` for Python callers."""

import math
import os
from typing import Any

import msgspec

from onnx_light.errors import ExitCode
from onnx_light.reports.outputs import outputs_of
from onnx_light.sweep.export import export
from onnx_light.sweep.keywords import read_options
from onnx_light.sweep.running import Context, sweep

__all__ = ["run_backend"]


def run_backend(
    regex: str | None = None, *, broker: str | None = None, **options: Any
) -> dict[str, Any]:
    """Run `backend` and return its report, as `--json` prints it.

    Each option of the command is a keyword: `mode="benchmark"`, `max_repeat_time=0.2`,
    `confirm=False`, `output="run.xlsx"`. A repeatable one takes one value or a list;
    `parameter`, `dim` and `label` also take a mapping, such as
    `{"algorithm.tile_m": ["default", 96]}`.

    Bad input raises `UsageError`, too few selected cases `TooFewCasesError`, and a farm without
    workers `IncompleteError`. Once measuring has begun, the report's `exit_code` and `problems`
    tell how it went.
    """
    broker = broker or os.environ.get("ONNX_LIGHT_BROKER")
    run_options = read_options({"regex": regex, **options}, on_farm=bool(broker))
    report = sweep(run_options, Context(broker=broker))
    export(report, outputs_of(run_options.outputs, run_options.trace))
    if report.exit_code == ExitCode.INTERRUPTED:
        raise KeyboardInterrupt(" ".join(report.problems))
    return _as_json_values(msgspec.to_builtins(report))


def _as_json_values(value: Any) -> Any:
    """JSON has no tuples, and no numbers that are not finite."""
    if isinstance(value, dict):
        return {name: _as_json_values(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_as_json_values, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
