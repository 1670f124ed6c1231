"""JUnit XML: a test for each row. The file holds a failure whenever the exit code is not 0."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from onnx_light.errors import ExitCode
from onnx_light.records.comparison import CaseChange, Comparison
from onnx_light.records.report import Report, Row
from onnx_light.records.wording import (
    format_change,
    format_interval,
    format_parameters,
    format_ratio,
    format_seconds,
    printable,
)
from onnx_light.reports.blocks import Block
from onnx_light.reports.outline import headline, verdicts
from onnx_light.reports.outline_comparison import comparison_verdict
from onnx_light.reports.views import fails_run, grouped

__all__ = ["write_junit"]


class _Outcome(NamedTuple):
    tag: Literal["failure", "error", "skipped"]
    type: str
    message: str


class _Test(NamedTuple):
    suite: str
    name: str
    outcome: _Outcome | None = None
    seconds: float = 0.0
    output: str = ""


def _row_outcome(row: Row, report: Report) -> _Outcome | None:
    if row.status == "completed":
        return None
    message = f"{row.status}: {row.error}" if row.error else row.status
    if fails_run(row, report):
        tag: Literal["error", "failure"] = (
            "error" if row.status in ("crashed", "error") else "failure"
        )
        return _Outcome(tag, row.status, message)
    if row.known_failure is not None:
        message = f"Known failure: {row.known_failure} ({message})"
    return _Outcome("skipped", row.status, message)


def _row_output(row: Row) -> str:
    figures = {
        "median": row.median_seconds and format_seconds(row.median_seconds),
        "speedup": row.speedup and format_ratio(row.speedup),
        "speedup over the peer": row.speedup_vs_peer and format_ratio(row.speedup_vs_peer),
    }
    lines = [f"{name}: {figure}" for name, figure in figures.items() if figure]
    return "\n".join(lines + [f"warning: {warning}" for warning in row.warnings])


def _row_tests(report: Report) -> Iterator[_Test]:
    for row in report.cases:
        yield _Test(
            f"{row.runtime}.{row.cpu_id}",
            f"{row.name}[{format_parameters(row.parameters)}]" if row.parameters else row.name,
            _row_outcome(row, report),
            row.total_seconds or 0.0,
            _row_output(row),
        )


def _change_test(case: CaseChange) -> _Test:
    text = f"{case.verdict}: {format_change(case.ratio)} {format_interval(case.interval)}".strip()
    outcome = _Outcome("failure", "regression", text) if case.regression else None
    return _Test(f"comparison.{case.cpu_id}", case.name, outcome, output=text)


def _with_exit_test(tests: list[_Test], record: Report | Comparison) -> list[_Test]:
    """Add a failure for an exit code that no failing test explains."""
    failing = any(test.outcome and test.outcome.tag != "skipped" for test in tests)
    if record.exit_code == ExitCode.OK or (failing and record.exit_code == ExitCode.FAILED):
        return tests
    kind = f"exit code {record.exit_code}"
    outcome = _Outcome("failure", kind, " ".join(record.problems) or kind)
    return [*tests, _Test("run", "the run as a whole", outcome)]


def _add_text(parent: Element, tag: str, text: str) -> None:
    if text:
        SubElement(parent, tag).text = printable(text, keep="\n")


def _tally(element: Element, name: str, tests: list[_Test]) -> Element:
    tags = [test.outcome.tag for test in tests if test.outcome]
    element.attrib = {
        "name": printable(name),
        "tests": str(len(tests)),
        "failures": str(tags.count("failure")),
        "errors": str(tags.count("error")),
        "skipped": str(tags.count("skipped")),
        "time": f"{sum(test.seconds for test in tests):.3f}",
    }
    return element


def _add_test(suite: Element, test: _Test) -> None:
    names = {"classname": printable(test.suite), "name": printable(test.name)}
    case = SubElement(suite, "testcase", names, time=f"{test.seconds:.3f}")
    if outcome := test.outcome:
        detail = SubElement(case, outcome.tag, message=printable(outcome.message))
        if outcome.tag != "skipped":
            detail.set("type", outcome.type)
            detail.text = printable(outcome.message, keep="\n")
    _add_text(case, "system-out", test.output)


def write_junit(record: Report | Comparison, path: Path) -> None:
    summary: list[Block]
    if isinstance(record, Report):
        tests, comparison = list(_row_tests(record)), record.build_comparison
        summary = [headline(record), *verdicts(record)]
    else:
        tests, comparison, summary = [], record, comparison_verdict(record)
    tests += map(_change_test, comparison.cases if comparison else ())
    tests = _with_exit_test(tests, record)
    root = _tally(Element("testsuites"), "onnx-light", tests)
    for name, members in (grouped(tests, lambda test: test.suite) or {"run": []}).items():
        suite = _tally(SubElement(root, "testsuite"), name, members)
        for test in members:
            _add_test(suite, test)
    _add_text(root[0], "system-out", "\n".join(map(str, summary)))
    _add_text(root[0], "system-err", "\n".join([*record.problems, *record.warnings]))
    indent(root)
    ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)
