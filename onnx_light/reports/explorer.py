"""The data behind the page's table, which the browser sorts, filters and draws a page at a time."""

import math
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from onnx_light.records.comparison import Comparison
from onnx_light.records.report import Report, Row
from onnx_light.records.wording import (
    format_bytes,
    format_estimate,
    format_parameters,
    format_shapes,
    printable,
)
from onnx_light.reports.axes import Axes
from onnx_light.reports.pivot import RATES
from onnx_light.reports.views import set_values

__all__ = ["comparison_table", "report_table"]

# What keeps the page quick to open. The JSON report has every sample.
_SAMPLES_PER_PAGE = 600_000
_MOST_SAMPLES_PER_ROW = 1000


class _Field(NamedTuple):
    title: str
    # How page/table.js shows it. A `detail` appears only when its row is opened.
    kind: str
    value: Callable[[Any], object]


def _compact(value: object) -> object:
    if isinstance(value, float):
        return float(f"{value:.7g}")
    if isinstance(value, list | tuple):
        return [_compact(item) for item in value] or None
    return printable(value, keep="\n") or None if isinstance(value, str) else value


def _table(items: Sequence[object], fields: list[_Field]) -> dict[str, object]:
    """Columns that are empty throughout are left out."""
    columns = [(field, [_compact(field.value(item)) for item in items]) for field in fields]
    columns = [(field, cells) for field, cells in columns if any(c is not None for c in cells)]
    return {
        "columns": [{"title": field.title, "kind": field.kind} for field, _ in columns],
        "rows": list(zip(*(cells for _, cells in columns), strict=True)),
    }


def _thinned(samples: list[float], most: int) -> list[float]:
    step = max(1, math.ceil(len(samples) / most))
    return [float(f"{sample:.4g}") for sample in samples[::step]]


def _if_several(items: Sequence[object], name: str) -> Callable[[Any], object]:
    value = attrgetter(name)
    return value if len(set(map(value, items))) > 1 else lambda _: None


def _process(row: Row) -> str | None:
    if row.pid is None:
        return None
    cores = ", ".join(map(str, row.cores))
    return f"{row.pid} on {row.host}, cores {cores}, peak {format_bytes(row.peak_rss_bytes)}"


def _over_peers(row: Row) -> str:
    return "\n".join(
        f"{peer}: {format_estimate(speedup, row.speedups_vs_peers_intervals.get(peer))}"
        for peer, speedup in row.speedups_vs_peers.items()
    )


def _check(row: Row) -> str:
    error = "" if row.output_error is None else f", relative error {row.output_error:.1e}"
    return row.verified_against + error if row.verified_against else ""


def report_table(report: Report) -> dict[str, object]:
    axes = Axes(report)
    rows = sorted(report.cases, key=axes.order)
    keys = axes.keys(rows, "model")
    most = min(_MOST_SAMPLES_PER_ROW, max(10, _SAMPLES_PER_PAGE // max(len(rows), 1)))
    fields = [
        _Field("case", "name", axes.case),
        *(_Field(key.title, "size" if key.numeric else "text", key.value) for key in keys),
        _Field("set", "text", set_values),
        _Field("status", "status", attrgetter("status")),
        _Field("median", "seconds", attrgetter("median_seconds")),
        _Field("p99", "seconds", attrgetter("p99_seconds")),
        *(_Field(rate.unit, "rate", rate.of) for rate in RATES),
        _Field("speedup", "speedup", attrgetter("speedup")),
        _Field(
            "95% range", "interval", lambda row: row.speedup_interval if row.set_index else None
        ),
        _Field("n", "count", lambda row: len(row.iteration_seconds) or None),
        _Field("samples", "samples", lambda row: _thinned(row.iteration_seconds, most)),
        _Field("error", "detail", attrgetter("error")),
        _Field("known failure", "detail", attrgetter("known_failure")),
        _Field("speedup over", "detail", _over_peers),
        _Field("checked against", "detail", _check),
        _Field("inputs", "detail", lambda row: format_shapes(row.input_shapes)),
        _Field("parameters", "detail", lambda row: format_parameters(row.parameters)),
        _Field("operators", "detail", lambda row: ", ".join(row.operators)),
        _Field("materialize", "detail-seconds", attrgetter("materialization_seconds")),
        _Field("setup", "detail-seconds", attrgetter("setup_seconds")),
        _Field("warm-up", "detail-seconds", attrgetter("warmup_seconds")),
        _Field("measured", "detail-seconds", attrgetter("run_seconds")),
        _Field("process", "detail", _process),
        _Field("warnings", "detail", lambda row: "\n".join(row.warnings)),
    ]
    return _table(rows, fields)


def comparison_table(comparison: Comparison) -> dict[str, object]:
    fields = [
        _Field("case", "name", attrgetter("name")),
        _Field("peer", "text", attrgetter("peer")),
        _Field("descriptor", "text", _if_several(comparison.cases, "cpu_id")),
        _Field("verdict", "status", lambda case: "regression" if case.regression else case.verdict),
        _Field("A", "seconds", attrgetter("a_seconds")),
        _Field("B", "seconds", attrgetter("b_seconds")),
        _Field("B ÷ A", "ratio", attrgetter("ratio")),
        _Field("95% range", "interval", attrgetter("interval")),
        _Field("rounds", "count", attrgetter("rounds")),
    ]
    return _table(comparison.cases, fields)
