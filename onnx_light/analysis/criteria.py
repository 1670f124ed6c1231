"""The metrics of a parameter set, and the criteria that select by them."""

from collections.abc import Sequence
from math import fsum
from statistics import fmean, median
from typing import TypeAlias

from onnx_light.errors import UsageError, did_you_mean

__all__ = [
    "CRITERIA",
    "Latencies",
    "Metrics",
    "check_criterion",
    "cost",
    "is_speedup",
    "select_index",
    "set_metrics",
    "summarize",
]

# One latency per case; None where the case has no valid measurement.
Latencies: TypeAlias = Sequence[float | None]
Metrics: TypeAlias = dict[str, float | None]

_OF_LATENCIES = {"average": fmean, "sum": fsum, "median": median, "max-latency": max}
_OF_SPEEDUPS = {"average-speedup": fmean, "median-speedup": median, "max-speedup": max}
CRITERIA = (*_OF_LATENCIES, *_OF_SPEEDUPS)


def check_criterion(name: str) -> str:
    """The criterion's own spelling, whatever the letter case and with `_` for `-`."""
    criterion = str(name).strip().lower().replace("_", "-")
    if criterion not in CRITERIA:
        raise UsageError(
            f"Unknown criterion {name!r}.{did_you_mean(criterion, CRITERIA)}"
            f" The criteria are {', '.join(CRITERIA)}."
        )
    return criterion


def is_speedup(criterion: str) -> bool:
    return criterion in _OF_SPEEDUPS


def summarize(criterion: str, values: Sequence[float]) -> float:
    summaries: dict = _OF_LATENCIES | _OF_SPEEDUPS
    return float(summaries[criterion](values))


def set_metrics(latencies: Latencies, baseline: Latencies) -> Metrics:
    """All metrics by field name. One missing latency nulls every metric that would need it."""
    own, reference = _complete(latencies), _complete(baseline)
    speedups = [old / new for old, new in zip(reference, own, strict=False)]
    return {
        _field(criterion): summarize(criterion, values) if values else None
        for criterion in CRITERIA
        for values in [speedups if is_speedup(criterion) else own]
    }


def cost(metrics: Metrics, criterion: str) -> float | None:
    """The criterion's value, turned so that less is better and ratios still mean something."""
    value = metrics[_field(criterion)]
    return 1 / value if value and is_speedup(criterion) else value


def select_index(metrics: Sequence[Metrics], criterion: str) -> int | None:
    """The best set; the earliest of equals; None if no set has the metric."""
    sign = -1 if is_speedup(criterion) else 1
    ranked = [
        (sign * value, index)
        for index, of_set in enumerate(metrics)
        if (value := of_set[_field(criterion)]) is not None
    ]
    return min(ranked)[1] if ranked else None


def _field(criterion: str) -> str:
    return criterion.replace("-", "_")


def _complete(latencies: Latencies) -> list[float]:
    known = [latency for latency in latencies if latency]
    return known if len(known) == len(latencies) else []
