"""One descriptor's rows of a tuned run, as a table of cases by parameter sets."""

from collections import defaultdict
from dataclasses import dataclass

from onnx_light.records.report import Report, Row
from onnx_light.records.task import Parameters

__all__ = ["Grid", "arrange", "latency"]


@dataclass(frozen=True)
class Grid:
    # Baseline first.
    sets: list[Parameters]
    # For each case, its row under each set.
    cases: list[list[Row]]
    # Those of `cases` that the metrics are taken over.
    counted: list[list[Row]]

    def column(self, set_index: int) -> list[Row]:
        return [rows[set_index] for rows in self.counted]


def arrange(report: Report, cpu_id: str, kernel: str) -> Grid:
    """Without a kernel a runtime's options are tuned, and those concern every case."""
    by_case: dict[str, list[Row]] = defaultdict(list)
    for row in report.cases:
        if row.cpu_id == cpu_id and row.runtime == report.subject:
            by_case[row.name].append(row)
    cases = [sorted(of_case, key=lambda row: row.set_index) for of_case in by_case.values()]
    return Grid(
        sets=[row.parameters for row in cases[0]] if cases else [],
        cases=cases,
        counted=[of_case for of_case in cases if _counts(of_case, kernel)],
    )


def latency(row: Row, baseline: Row) -> float | None:
    """The row's latency, if it may be compared with that of the case's baseline row."""
    same_data = baseline.status != "completed" or row.case_hash == baseline.case_hash
    return (row.median_seconds or None) if row.status == "completed" and same_data else None


def _counts(rows: list[Row], kernel: str) -> bool:
    if not kernel:
        # A set under which the runtime cannot load a case loses; the case stays.
        return rows[0].status != "unsupported"
    if any(row.status == "unsupported" for row in rows):
        return False
    answers = [row.uses_kernel for row in rows if row.uses_kernel is not None]
    # A case that never got as far as its plan must not drop out of the metrics unnoticed.
    return any(answers) if answers else kernel in rows[0].operators
