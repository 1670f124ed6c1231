"""A history for spreadsheets. CSV holds the changes alone."""

from collections.abc import Iterator, Sequence
from operator import attrgetter
from pathlib import Path

from onnx_light.history.outline import facts, opening
from onnx_light.records.history import History, HistoryChange, HistoryRun
from onnx_light.reports.csv_file import write_grid
from onnx_light.reports.grid import Field, Grid, Unit, Value, flat, make_grid
from onnx_light.reports.workbook import open_workbook

__all__ = ["write_csv", "write_xlsx"]

# Excel has 16,384 columns; the `latency` sheet keeps the newest runs.
_MOST_RUNS = 16_000
_IDENTITY = ("name", "cpu_id", "runtime", "parameters", "input_shapes", "mode", "cold_cache")


def write_csv(history: History, path: Path) -> None:
    write_grid(_changes(history), path)


def write_xlsx(history: History, path: Path) -> None:
    with open_workbook(path, "History") as book:
        book.add("summary", _summary(history), prose=True)
        book.add("changes", _changes(history))
        book.add("latency", _latencies(history))
        book.add("runs", _runs(history))


def _summary(history: History) -> Grid:
    lines: dict[str, Sequence[object]] = {
        "result": [*opening(history), *facts(history)],
        "problem": history.problems,
        "warning": history.warnings,
        "skipped": [skipped.reason for skipped in history.skipped],
    }
    rows: list[list[Value]] = [[kind, str(line)] for kind, own in lines.items() for line in own]
    rows.append(["exit_code", history.exit_code])
    return Grid(["what", "value"], [Unit.PLAIN] * 2, rows, len(rows))


def _changes(history: History) -> Grid:
    def own(name: str, unit: Unit = Unit.PLAIN) -> Field[HistoryChange]:
        return Field(name, attrgetter(name), unit)

    def of_series(name: str) -> Field[HistoryChange]:
        return Field(name, lambda change: getattr(history.series[change.series], name))

    fields = [
        *map(own, ("name", "kind", "cause")),
        own("regression", Unit.ALARM),
        own("ratio", Unit.SLOWDOWN),
        Field("interval_low", lambda c: c.interval and c.interval[0], Unit.RATIO),
        Field("interval_high", lambda c: c.interval and c.interval[1], Unit.RATIO),
        own("before_seconds", Unit.SECONDS),
        own("after_seconds", Unit.SECONDS),
        Field("started_at", lambda change: history.runs[change.run].started_at),
        *map(own, ("run_id", "commits", "stands", "accepted", "note", "labels")),
        *map(of_series, _IDENTITY[1:]),
    ]
    return make_grid(history.changes, fields)


def _latencies(history: History) -> Grid:
    """A row for each series, and a column for each run."""
    shown = range(len(history.runs))[-_MOST_RUNS:]

    def rows() -> Iterator[list[Value]]:
        for series in history.series:
            cells = dict(zip(series.runs, series.seconds, strict=True)) | series.failures
            yield [*(flat(getattr(series, name)) for name in _IDENTITY), *map(cells.get, shown)]

    header = [*_IDENTITY, *(f"{history.runs[run].run_id} (seconds)" for run in shown)]
    units = [Unit.PLAIN] * len(_IDENTITY) + [Unit.SECONDS] * len(shown)
    return Grid(header, units, rows(), len(history.series))


def _runs(history: History) -> Grid:
    fields: list[Field[HistoryRun]] = [
        *(Field(name, attrgetter(name)) for name in ("run_id", "started_at")),
        Field("commit", lambda run: run.labels.get("commit")),
        Field("labels", attrgetter("labels")),
    ]
    return make_grid(history.runs, fields)
