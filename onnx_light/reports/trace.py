"""Profiles in Chrome's trace event format, which Perfetto opens.

A row is a process, so that a case's runtimes lie above one another on one time axis. Its steps
stand end to end, each as long as it typically takes: one ideal iteration, not a recording.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from onnx_light.records.report import Report, Row
from onnx_light.records.wording import format_parameters

__all__ = ["write_trace"]


def _row_events(row: Row, process: int) -> Iterator[dict[str, Any]]:
    where = {"pid": process, "tid": process}
    track = " ".join(filter(None, (row.runtime, format_parameters(row.parameters), row.cpu_id)))
    yield {"ph": "M", "name": "process_name", "args": {"name": f"{row.name} {track}"}, **where}
    yield {"ph": "M", "name": "thread_name", "args": {"name": row.runtime}, **where}
    # Whole nanoseconds, since viewers drop a slice that overlaps the one before it.
    start = 0
    for step in row.profile or ():
        length = round(step.seconds * 1e9)
        times = {"ts": start / 1e3, "dur": length / 1e3}
        yield {"ph": "X", "name": step.op, "cat": row.runtime, **times, "args": step, **where}
        start += length


def write_trace(report: Report, path: Path) -> None:
    profiled = (row for row in report.cases if row.profile)
    trace = {
        "displayTimeUnit": "ns",
        "otherData": {
            "run_id": report.run_id,
            "labels": report.labels,
            "runtimes": report.runtimes,
        },
        "traceEvents": [e for n, row in enumerate(profiled, start=1) for e in _row_events(row, n)],
    }
    path.write_bytes(msgspec.json.encode(trace))
