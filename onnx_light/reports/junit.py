"""JUnit XML: a test for each row. The file holds a failure whenever the exit code is not 0."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from onnx_light.analysis.profiles import by_operator
from onnx_light.errors import ExitCode
from onnx_light.records.comparison import CaseChange, Comparison
from onnx_light.records.report import Report, Row, Winner
from onnx_light.records.wording import (
    format_change,
    format_estimate,
    format_interval,
    format_parameters,
    format_quantity,
    format_seconds,
    printable,
)
from onnx_light.reports.answer import answer
from onnx_light.reports.outline import setup_lines
from onnx_light.reports.outline_comparison import side_lines
from onnx_light.reports.outline_profiles import steps_behind
from onnx_light.reports.pivot import RATES
from onnx_light.reports.views import fails_run, grouped

__all__ = ["write_junit"]

_MOST_OPERATORS = 5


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


def _lead(winner: Winner) -> str:
    noise = {True: "beyond noise", False: "within noise", None: "in a single round"}
    lead = format_estimate(winner.lead, winner.interval)
    return f"{lead} the speed of {winner.runner_up}, {noise[winner.beyond_noise]}"


def _row_output(row: Row, winner: Winner | None) -> str:
    costliest = by_operator(row.profile or ())[:_MOST_OPERATORS]
    figures = {
        "dims": format_parameters(row.dims),
        "median": row.median_seconds and format_seconds(row.median_seconds),
        "p99": row.p99_seconds and format_seconds(row.p99_seconds),
        **{rate.unit: rate.of(row) and format_quantity(rate.of(row)) for rate in RATES},
        "checked against": row.verified_against,
        "speedup": row.speedup and format_estimate(row.speedup, row.speedup_interval),
        **{
            f"speedup over {peer}": format_estimate(
                ratio, row.speedups_vs_peers_intervals.get(peer)
            )
            for peer, ratio in row.speedups_vs_peers.items()
        },
        "fastest": winner and _lead(winner),
        "profile": ", ".join(f"{total.op} {format_seconds(total.seconds)}" for total in costliest),
    }
    lines = [f"{name}: {figure}" for name, figure in figures.items() if figure]
    return "\n".join(lines + [f"warning: {warning}" for warning in row.warnings])


def _row_tests(report: Report) -> Iterator[_Test]:
    winners = {(w.name, w.cpu_id, w.runtime, 0): w for w in report.winners}
    for row in report.cases:
        yield _Test(
            f"{row.runtime}.{row.cpu_id}",
            f"{row.name}[{format_parameters(row.parameters)}]" if row.parameters else row.name,
            _row_outcome(row, report),
            row.total_seconds or 0.0,
            _row_output(row, winners.get((row.name, row.cpu_id, row.runtime, row.set_index))),
        )


def _change_test(case: CaseChange) -> _Test:
    text = f"{case.verdict}: {format_change(case.ratio)} {format_interval(case.interval)}".strip()
    text += f"; {steps}" if (steps := steps_behind(case)) else ""
    fault = "regression" if case.regression else "undecided" if case.settled is False else None
    suite = ".".join(filter(None, ("comparison", case.peer, case.cpu_id)))
    return _Test(suite, case.name, _Outcome("failure", fault, text) if fault else None, output=text)


def _add_properties(suite: Element, report: Report) -> None:
    values = {
        "run_id": report.run_id,
        "cold_cache": str(report.cold_cache).lower(),
        **{f"version.{runtime.label}": runtime.version for runtime in report.runtimes},
        **{f"label.{name}": value for name, value in report.labels.items()},
    }
    properties = SubElement(suite, "properties")
    for name, value in values.items():
        SubElement(properties, "property", name=printable(name), value=printable(value))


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
    if isinstance(record, Report):
        tests, comparison = list(_row_tests(record)), record.build_comparison
        facts = setup_lines(record)
    else:
        tests, comparison, facts = [], record, side_lines(record)
    tests += map(_change_test, comparison.cases if comparison else ())
    tests = _with_exit_test(tests, record)
    root = _tally(Element("testsuites"), "onnx-light", tests)
    for name, members in (grouped(tests, lambda test: test.suite) or {"run": []}).items():
        suite = _tally(SubElement(root, "testsuite"), name, members)
        if isinstance(record, Report):
            _add_properties(suite, record)
        for test in members:
            _add_test(suite, test)
    _add_text(root[0], "system-out", "\n".join(map(str, [*answer(record), *facts])))
    _add_text(root[0], "system-err", "\n".join([*record.problems, *record.warnings]))
    indent(root)
    ElementTree(root).write(path, encoding="utf-8", xml_declaration=True)
