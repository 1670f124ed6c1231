"""CSV: UTF-8, one line of headers, and no cell that a spreadsheet would run."""

import csv
import math
from pathlib import Path

from onnx_light.records.comparison import Comparison
from onnx_light.records.report import Report
from onnx_light.records.wording import printable
from onnx_light.reports.columns import backend_grid, comparison_grid
from onnx_light.reports.grid import Grid, Value

__all__ = ["write_csv", "write_grid"]

_FORMULA_STARTS = ("=", "+", "-", "@")


def _cell(value: Value) -> Value:
    if isinstance(value, str):
        text = printable(value, keep="\n")
        return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
    if isinstance(value, bool):
        return "true" if value else "false"
    return None if isinstance(value, float) and not math.isfinite(value) else value


def write_grid(grid: Grid, path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_cell, grid.header))
        writer.writerows(map(_cell, row) for row in grid.rows)


def write_csv(record: Report | Comparison, path: Path) -> None:
    grid = backend_grid(record) if isinstance(record, Report) else comparison_grid(record)
    write_grid(grid, path)
