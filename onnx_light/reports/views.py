"""The report's rows, regrouped in the ways that several formats need."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from onnx_light.records.noise import CHECKED_BY_NODE, NOISE_SIGNS
from onnx_light.records.report import Report, Row, SetMetrics, TuningComparison
from onnx_light.records.task import FAILURES

__all__ = [
    "across_descriptors",
    "best_sets",
    "checked_by_node",
    "compared_seconds",
    "fails_run",
    "grouped",
    "listed_sets",
    "metrics_of",
    "on_descriptor",
    "one_setup",
    "set_label",
    "set_speedup",
    "set_values",
    "subject_rows",
    "warning_groups",
]

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

_SETS_KEPT_IN_ORDER = 16


def grouped(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def subject_rows(report: Report) -> list[Row]:
    return [row for row in report.cases if row.runtime == report.subject]


def on_descriptor(report: Report, cpu_id: str) -> str:
    """The words that say where something ran; none if there is only one place."""
    return f" on {cpu_id}" if len(report.cpus) > 1 else ""


def compared_seconds(row: Row) -> float | None:
    """The latency. Release 0.1 set another against its peer's: that through the Python call."""
    return row.call_seconds or row.median_seconds


def one_setup(row: Row) -> float | None:
    """What one process spent on it; the row holds the sum over its rounds."""
    return row.setup_seconds and row.setup_seconds / max(len(row.round_seconds), 1)


def fails_run(row: Row, report: Report) -> bool:
    if row.runtime != report.subject or row.known_failure is not None:
        return False
    return row.status in FAILURES or (report.strict and row.status in ("timeout", "unsupported"))


def checked_by_node(row: Row) -> bool:
    return any(note.startswith(CHECKED_BY_NODE) for note in row.warnings)


def warning_groups(report: Report) -> list[tuple[str, list[Row]]]:
    """Each of the rows' warnings with the rows that carry it. All signs of noise make one."""
    groups: dict[str, list[Row]] = {}
    for row in report.cases:
        for warning in row.warnings:
            # The times of a row that did not complete are not shown, so their noise is no news.
            idle = warning in NOISE_SIGNS and row.status != "completed"
            if not (idle or warning.startswith(CHECKED_BY_NODE)):
                groups.setdefault(warning, []).append(row)
    signs = {sign: groups.pop(sign) for sign in NOISE_SIGNS if sign in groups}
    if signs:
        noisy = {id(row): row for rows in signs.values() for row in rows}
        # The first that explains a fair part of them, since causes come before their symptoms.
        most = max(map(len, signs.values()))
        main = next(sign for sign, rows in signs.items() if 3 * len(rows) >= most)
        others = " The rows' own warnings name other signs too." if len(signs) > 1 else ""
        groups[f"Times may be noisy. {main}{others}"] = list(noisy.values())
    return sorted(groups.items(), key=lambda group: -len(group[1]))


def metrics_of(row: Row, report: Report) -> SetMetrics | None:
    tuning = report.tuning_by_cpu.get(row.cpu_id)
    if (
        tuning is None
        or row.runtime != report.subject
        or not 0 <= row.set_index < len(tuning.values)
    ):
        return None
    return tuning.values[row.set_index]


def set_speedup(metrics: SetMetrics, tuning: TuningComparison) -> float | None:
    """The set's gain over the baseline, by the comparison's criterion."""
    field = tuning.criterion.replace("-", "_")
    value, baseline = getattr(metrics, field, None), getattr(tuning.values[0], field, None)
    if field.endswith("_speedup"):
        return value
    return baseline / value if value and baseline else None


def listed_sets(tuning: TuningComparison) -> list[SetMetrics]:
    """The baseline first. Many sets go best first, so that a list cut short keeps the winner."""
    if len(tuning.values) <= _SETS_KEPT_IN_ORDER:
        return tuning.values
    baseline, *others = tuning.values
    return [
        baseline,
        *sorted(others, key=lambda m: (not m.selected, -(set_speedup(m, tuning) or 0))),
    ]


def best_sets(tuning: TuningComparison, most: int) -> list[int]:
    """The positions of the `most` best sets but the baseline, in their own order."""

    def rank(index: int) -> tuple[bool, float]:
        metrics = tuning.values[index]
        return not metrics.selected, -(set_speedup(metrics, tuning) or 0)

    return sorted(sorted(range(1, len(tuning.values)), key=rank)[:most])


def set_values(row_or_set: Row | SetMetrics) -> str:
    return ", ".join(map(str, row_or_set.parameters.values()))


def set_label(row: Row) -> str:
    """Baselines share a label, since each descriptor may resolve `default` to its own values."""
    return set_values(row) if row.set_index else "default"


def across_descriptors(report: Report) -> list[list[Row]]:
    """For each case, the subject's baseline row on each descriptor."""
    baselines = (row for row in subject_rows(report) if not row.set_index)
    return list(grouped(baselines, lambda row: row.name).values())
