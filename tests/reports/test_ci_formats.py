"""JUnit and Markdown."""

from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from onnx_light.reports.markdown import render_markdown
from onnx_light.reports.outputs import write_report
from support import sample_reports as samples


@pytest.fixture
def outcomes(tmp_path):
    """Each test's outcome by name, from a JUnit file whose totals are checked on the way."""

    def read(report):
        write_report(report, tmp_path / "a.xml")
        root = ElementTree.parse(tmp_path / "a.xml").getroot()
        tags = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
        for element in (root, *root):
            for total, tag in tags.items():
                assert int(element.get(total)) == len(list(element.iter(tag)))
        return {
            case.get("name"): next((part.tag for part in case if part.get("message")), "passed")
            for case in root.iter("testcase")
        }

    return read


def test_junit_fails_wrong_rows_and_skips_known_and_unmeasured_ones(outcomes):
    seen = outcomes(samples.troubled_report())
    assert (seen["test_wrong"], seen["test_cc_abs"]) == ("failure", "passed")
    assert seen["test_slow"] == seen["test_exotic"] == seen["test_known"] == "skipped"
    assert len(seen) == 6


def test_strict_junit_fails_unmeasured_rows_but_not_known_ones(outcomes):
    seen = outcomes(samples.troubled_report(strict=True))
    assert seen["test_slow"] == seen["test_exotic"] == "failure"
    assert seen["test_known"] == "skipped"


@pytest.mark.parametrize("exit_code", [1, 3, 4, 130])
def test_junit_fails_whenever_the_run_does(outcomes, exit_code):
    report = samples.report([samples.failed_row("a", "timeout")], exit_code=exit_code)
    assert "failure" in outcomes(report).values()


def test_a_peer_never_fails_junit(outcomes):
    report = samples.peer_report()
    report.strict = True
    assert set(outcomes(report).values()) == {"passed", "skipped"}


def test_junit_has_a_test_for_each_set(outcomes):
    seen = outcomes(samples.tuned_report(["a"], {"tile": [1, 2, 3]}))
    assert list(seen) == ["a[tile=1]", "a[tile=2]", "a[tile=3]"]


def test_hostile_names_leave_junit_well_formed(outcomes):
    assert outcomes(samples.hostile_report())[samples.HOSTILE_NAMES[5] + "!"] == "error"


def test_hostile_names_stay_text_in_markdown():
    blocks = (
        MarkdownIt("commonmark").enable("table").parse(render_markdown(samples.hostile_report()))
    )
    inline = [token for block in blocks for token in block.children or ()]
    assert {token.type for token in inline} <= {"text", "strong_open", "strong_close"}
    texts = {token.content for token in inline}
    assert {samples.HOSTILE_NAMES[2], "a|b`c`*d*[e](f)@\u200bteam"} <= texts


def test_markdown_of_a_huge_run_fits_a_comment_and_keeps_what_matters():
    rows = [samples.row(f"test_{n}_" + "x" * 700, samples=1) for n in range(300)]
    rows.append(samples.failed_row("test_wrong", "mismatch"))
    text = render_markdown(samples.report(rows, exit_code=1))
    assert len(text) < 65_536
    assert text.index("The run failed") < text.index("test_wrong") < text.index("test_0_")
    assert "… and 260 more" in text
