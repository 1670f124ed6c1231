"""Dividing a sweep among small pictures."""

from collections.abc import Iterator, Sequence

from onnx_light.records.report import Row
from onnx_light.records.wording import format_parameters
from onnx_light.reports.axes import Axes, free_dims
from onnx_light.reports.pivot import Line, Pivot
from onnx_light.reports.views import grouped

__all__ = ["MOST_PICTURES", "facet_title", "sweeps"]

MOST_PICTURES = 12


def sweeps(pivot: Pivot) -> Iterator[tuple[list[Line], list[str]]]:
    """Each case's lines, with its free dimensions, the one with the most values last."""
    for lines in grouped(pivot.lines, lambda line: pivot.axes.case(line.point)).values():
        points = [line.point for line in lines]
        if dims := free_dims(points):
            yield lines, sorted(dims, key=lambda name: len({p.dims.get(name) for p in points}))


def facet_title(row: Row, axes: Axes, dims: Sequence[str], *, without: str | None = None) -> str:
    """The title of the picture that a row belongs in, given the dimensions that it leaves out."""
    words = [axes.case(row)] if len(axes.cases) > 1 and without != "model" else []
    words.append(format_parameters({name: row.dims[name] for name in dims}))
    if len(axes.cpus) > 1 and without != "descriptor":
        words.append(axes.descriptors[row.cpu_id])
    return ", ".join(filter(None, words))
