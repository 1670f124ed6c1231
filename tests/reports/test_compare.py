import csv
import json
from pathlib import Path

import openpyxl
import pytest

from onnx_light.analysis.matching import Source
from onnx_light.analysis.regression import compare_runs, compare_runtimes
from onnx_light.records.profile import Step
from onnx_light.records.report import RuntimeInfo
from onnx_light.reports.loading import load_report
from onnx_light.reports.outputs import write_report
from onnx_light.reports.text import render_text
from support import sample_reports as samples
from support.cli import run_cli, run_json

WOBBLE = (1.0, 1.01, 0.99, 1.005, 0.995)


def timed(name, milliseconds=1.0, rounds=5, **fields):
    return samples.row(name, [milliseconds * 1e-3 * w for w in WOBBLE[:rounds]], **fields)


def compare(a_rows, b_rows, threshold=5):
    a, b = samples.report(a_rows, run_id="a"), samples.report(b_rows, run_id="b")
    return compare_runs(Source(a, "a"), Source(b, "b"), threshold)


def test_each_case_gets_a_ratio_and_a_verdict_with_the_largest_change_first():
    result = compare(
        [timed("same"), timed("slow"), timed("fast")],
        [timed("same", 1.01), timed("slow", 1.5), timed("fast", 0.5)],
    )
    assert [(c.name, c.verdict, c.regression) for c in result.cases] == [
        ("fast", "faster", False),
        ("slow", "slower", True),
        ("same", "unchanged", False),
    ]
    assert [c.ratio for c in result.cases] == pytest.approx([0.5, 1.5, 1.01])
    assert all(c.interval[0] < c.ratio < c.interval[1] for c in result.cases)
    assert result.geometric_mean == pytest.approx((0.5 * 1.5 * 1.01) ** (1 / 3))
    assert (result.exit_code, result.problems) == (1, ["Slower by more than 5%: slow (+50.0%)."])


@pytest.mark.parametrize("threshold", [None, 60])
def test_a_slowdown_fails_only_a_gate_that_it_exceeds(threshold):
    result = compare([timed("a")], [timed("a", 1.5)], threshold)
    assert (result.cases[0].verdict, result.exit_code) == ("slower", 0)


def test_bad_luck_in_most_rounds_is_not_a_regression():
    unlucky = samples.row("a", [1.5e-3, 1.5e-3, 1e-3, 1.5e-3, 1.5e-3])
    result = compare([timed("a")], [unlucky])
    assert (result.exit_code, result.cases[0].verdict) == (5, "inconclusive")


NOISY = samples.row("b", [1e-4, 2.3e-4, 2e-3, 1e-4, 9e-4])
TIMEOUT = samples.failed_row("b", "timeout")


@pytest.mark.parametrize(
    "old, new, gap",
    [
        (timed("b"), NOISY, "to call: b (up to +"),
        (timed("b"), timed("b", 1.05), "too near 5%"),
        (timed("b"), timed("b", 9, case_hash="1"), "case data differ for b"),
        (TIMEOUT, TIMEOUT, "neither side has a time for b (timeout)"),
        (TIMEOUT, samples.failed_row("b", "error"), "neither side has a time for b (error)"),
        (timed("b"), timed("b", 0), "neither side has a time for b"),
        (timed("b"), samples.failed_row("b", "pending"), "still pending: b"),
        (samples.failed_row("b", "pending"), timed("b"), "still pending: b"),
    ],
)
def test_what_was_not_checked_has_an_exit_code_and_words_of_its_own(old, new, gap):
    result = compare([timed("a"), old], [timed("a"), new])
    assert result.exit_code == 5
    assert [p.startswith("Not checked: ") and gap in p for p in result.problems] == [True]
    assert "Regression gate at 5%: undecided." in render_text(result)
    assert result.counts["unchanged"] == 1
    assert compare([timed("a"), old], [timed("a", 2), new]).exit_code == 1


def test_a_run_is_not_checked_against_itself_or_on_a_descriptor_that_it_lost():
    cpus = [samples.cpu(), samples.cpu("baseline")]
    both = Source(samples.report([timed("a", cpu_id=cpu.id) for cpu in cpus], cpus), "both")
    one = Source(samples.report([timed("a")], run_id="later"), "one")
    for b, gap in ((both, "are the same run"), (one, "B did not run on epyc-7b13-baseline-2t")):
        result = compare_runs(both, b, 5)
        assert (result.exit_code, gap in result.problems[0]) == (5, True)
    assert compare_runs(one, both, 5).exit_code == 0
    assert compare_runs(both._replace(cpu=cpus[0]), one, 5).exit_code == 0


def test_a_peers_rows_are_compared_too_or_said_to_be_left_out():
    old = [timed("a"), timed("a", runtime="onnxruntime")]
    result = compare(old, [timed("a"), timed("a", 100, runtime="onnxruntime")])
    assert result.problems == ["Slower by more than 5%: a in onnxruntime (+9900.0%)."]
    assert result.geometric_mean == pytest.approx(1)
    assert compare(old, [timed("a")]).warnings == [
        "Only A measured onnxruntime, which is left out."
    ]


def test_subjects_of_other_names_are_compared_with_a_warning():
    runtimes = [RuntimeInfo(label="openvino", name="openvino")]
    b = samples.report([timed("a", 2, runtime="openvino")], runtimes=runtimes)
    result = compare_runs(Source(samples.report([timed("a")]), "a"), Source(b, "b"))
    assert result.geometric_mean == pytest.approx(2)
    assert result.warnings == ["The runtimes differ: native in A and openvino in B."]


@pytest.mark.parametrize(
    "b_rows, problem",
    [
        ([timed("a")], "Vanished: b"),
        ([timed("a"), samples.failed_row("b", "timeout")], "Stopped completing: b (timeout)"),
    ],
)
def test_losing_cases_fails_the_gate(b_rows, problem):
    result = compare([timed("a"), timed("b")], b_rows)
    assert result.exit_code == 1
    assert problem in result.problems[0]


def test_new_mended_and_known_cases_pass_the_gate():
    known = samples.failed_row("known", "error", known_failure="Being rewritten.")
    result = compare(
        [timed("a"), samples.failed_row("mended", "error"), timed("known")],
        [timed("a"), timed("mended"), known, timed("new")],
    )
    assert (result.exit_code, result.appeared) == (0, ["new"])
    assert [change.b_status for change in result.status_changed] == ["completed", "error"]


def test_cases_with_other_data_are_named_and_not_compared():
    result = compare([timed("a"), timed("b")], [timed("a"), timed("b", 9, case_hash="1")], None)
    assert ([case.name for case in result.cases], result.data_changed) == (["a"], ["b"])
    assert "case data differ for b" in result.warnings[0]


def test_a_single_round_gives_no_verdict():
    result = compare([timed("a", rounds=1)], [timed("a", 3, rounds=1)], threshold=None)
    assert (result.cases[0].verdict, result.cases[0].interval) == ("inconclusive", None)
    assert "too little evidence" in result.warnings[0]


@pytest.mark.parametrize("rounds", [1, 4])
def test_the_gate_asks_for_more_rounds_rather_than_guess(rounds):
    result = compare([timed("a")], [timed("a", 3, rounds=rounds)])
    assert result.exit_code == 2
    assert ["--rounds 5" in problem for problem in result.problems] == [True]


def test_of_a_tuned_run_the_baseline_is_taken():
    plain = samples.report([samples.row("a", [8e-4] * 3)])
    result = compare_runs(Source(plain, "a"), Source(samples.tuned_report(["a"]), "b"))
    assert [case.ratio for case in result.cases] == pytest.approx([1])


def test_profiled_runs_tell_which_steps_made_the_difference():
    def profiled(relu):
        steps = [
            Step(nodes=["c"], op="Conv", seconds=5),
            Step(nodes=["r"], op="Relu", seconds=relu),
        ]
        return [timed("a", 5 + relu, profile=steps)]

    step = compare(profiled(1), profiled(3)).cases[0].steps[0]
    assert (step.nodes, step.a_seconds, step.b_seconds) == (["r"], 1, 3)


def test_a_released_comparison_opens_whole_inside_its_report(tmp_path):
    here = Path(__file__).parent
    released = json.loads((here / "comparison-v1.json").read_text())
    document = json.loads((here / "report-v1.json").read_text()) | {"build_comparison": released}
    (tmp_path / "a.json").write_text(json.dumps(document))
    comparison = load_report(tmp_path / "a.json").build_comparison

    def holds(new, old):
        if isinstance(old, dict):
            return all(holds(new[name], value) for name, value in old.items())
        if isinstance(old, list):
            return all(holds(*pair) for pair in zip(new, old, strict=True))
        return new == old

    write_report(comparison, tmp_path / "b.json")
    assert holds(json.loads((tmp_path / "b.json").read_text()), released)
    assert "REGRESSION" in render_text(comparison)


def builds_report():
    other = [timed(name, runtime="other-build") for name in ("even", "worse", "better")]
    report = samples.report([timed("even"), timed("worse", 1.3), timed("better", 0.7), *other])
    report.build_comparison = compare_runtimes(report, "native", "other-build", 5)
    return report


def test_this_build_is_judged_against_the_other():
    report = builds_report()
    assert [case.name for case in report.build_comparison.cases if case.regression] == ["worse"]
    assert "Regression gate at 5%: failed." in render_text(report)


@pytest.mark.parametrize("extension", ["csv", "json", "html", "md", "xml", "xlsx"])
@pytest.mark.parametrize("pick", [lambda r: r, lambda r: r.build_comparison], ids=["run", "alone"])
def test_every_format_shows_a_regression(tmp_path, extension, pick):
    write_report(pick(builds_report()), path := tmp_path / f"a.{extension}")
    if extension == "xlsx":
        text = str(list(openpyxl.load_workbook(path)["comparison"].values))
    else:
        text = path.read_text(encoding="utf-8")
    assert "slower" in text
    assert "regression" in text.lower()


def test_the_command_gates_two_files_and_writes_its_outputs(sandbox):
    write_report(samples.report([timed("a"), timed("gone\x1b")]), "old:1.json")
    write_report(samples.report([timed("a", 2)]), "new.json")
    gate = ("--fail-on-regression", 5, "-o", "c.csv", "-o", "c.json")
    done = run_cli("compare", "old:1.json", "new.json", *gate, expect=1)
    assert "REGRESSION" in done.stdout
    assert r"Vanished: gone\x1b." in done.stderr
    assert json.loads((sandbox / "c.json").read_text())["vanished"] == ["gone\x1b"]
    lines = csv.DictReader((sandbox / "c.csv").read_text().splitlines())
    assert [(line["name"], line["verdict"]) for line in lines] == [
        ("a", "slower"),
        (r"gone\x1b", "vanished"),
    ]


def test_the_command_compares_two_descriptors_and_says_how_they_differ(sandbox):
    cpus = [samples.cpu(), samples.cpu("baseline", 1)]
    write_report(samples.tuned_report(cpus=cpus), "farm.json")
    result = run_json("compare", f"farm.json:{cpus[0].id}", "farm.json:BASELINE")
    assert result["geometric_mean"] == pytest.approx(2)
    assert result["warnings"] == [
        "The hardware differs: isa is avx2 in A and baseline in B.",
        "The threads differ: 2 in A and 1 in B.",
    ]


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["farm.json", "arm.json"], "Pick one: farm.json:epyc-7b13-avx2-2t or"),
        (["farm.json:sse", "arm.json"], "no descriptor 'sse'"),
        (["arm.json", "arm.json", "--fail-on-regression", "nan"], "percentage"),
        (["farm.json", "arm.json", "-o", "./arm.json"], "also an input"),
    ],
)
def test_the_command_refuses_bad_usage(sandbox, arguments, message):
    write_report(samples.tuned_report(cpus=[samples.cpu(), samples.cpu("baseline")]), "farm.json")
    write_report(samples.tuned_report(cpus=[samples.cpu("neon")]), "arm.json")
    assert message in run_cli("compare", *arguments, expect=2).stderr
