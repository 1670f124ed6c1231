"""One speedup for many cases."""

from collections.abc import Sequence
from statistics import geometric_mean

from onnx_light.analysis.intervals import Ratio, estimate_ratio
from onnx_light.records.report import Row

__all__ = ["overall_speedup"]


def overall_speedup(rows: Sequence[Row], references: Sequence[Row]) -> Ratio | None:
    """The geometric mean over the cases that both completed on the same data, apart in time."""
    by_case = {(row.name, row.case_hash): row for row in references if _is_timed(row)}
    pairs = [
        (by_case[row.name, row.case_hash].round_seconds, row.round_seconds)
        for row in rows
        if _is_timed(row) and (row.name, row.case_hash) in by_case
    ]
    if not pairs:
        return None
    # A round of all cases is one observation, since a machine's mood lasts longer than a case.
    theirs, ours = (
        [geometric_mean(times) for times in zip(*side, strict=False)]
        for side in zip(*pairs, strict=True)
    )
    return estimate_ratio(theirs, ours, paired=False)


def _is_timed(row: Row) -> bool:
    return row.status == "completed" and min(row.round_seconds, default=0) > 0
