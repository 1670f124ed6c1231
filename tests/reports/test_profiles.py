import json
import re

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from onnx_light.analysis.profiles import by_operator, match_steps, share_of_peak, sum_alike
from onnx_light.analysis.regression import Source, compare_runs
from onnx_light.records.profile import Peak, Step
from onnx_light.reports.outputs import outputs_of, write_report
from onnx_light.reports.text import render_text
from support import sample_reports as samples

STEPS = st.lists(
    st.builds(
        Step,
        nodes=st.lists(st.sampled_from("abcdefgh"), max_size=3),
        op=st.sampled_from(["Conv", "Add", "Reorder"]),
        seconds=st.integers(0, 100),
    ),
    max_size=8,
)


@given(STEPS, STEPS)
@settings(max_examples=60, derandomize=True, deadline=None)
def test_matching_counts_each_step_once_and_puts_no_node_in_two_groups(a, b):
    for groups in (match_steps(a, b), sum_alike(match_steps(a, b))):
        assert sum(group.a_seconds for group in groups) == sum(step.seconds for step in a)
        assert sum(group.b_seconds for group in groups) == sum(step.seconds for step in b)
        nodes = [node for group in groups for node in group.nodes]
        assert sorted(nodes) == sorted({node for step in a + b for node in step.nodes})


def test_fusions_that_overlap_are_compared_whole():
    ours, theirs = (row.profile for row in samples.profiled_report().cases)
    groups = {
        (*g.a_ops, "|", *g.b_ops): g.b_seconds - g.a_seconds for g in match_steps(ours, theirs)
    }
    assert groups == pytest.approx(
        {
            ("Conv", "Add", "|", "Conv", "ReluAdd"): 0.002,
            ("Softmax", "|", "Softmax"): -0.002,
            ("|", "Reorder"): 0.0005,
        }
    )


def test_the_share_of_peak_is_by_whichever_limit_binds():
    peak = Peak(flops_per_second=100, bytes_per_second=10)
    assert share_of_peak(Step(op="a", seconds=4, flops=200, bytes=10), peak) == 0.5
    assert share_of_peak(Step(op="a", seconds=4, flops=200, bytes=30), peak) == 0.75
    (total,) = by_operator([Step(op="a", seconds=1, flops=5), Step(op="a", seconds=1)])
    assert share_of_peak(total, peak) is None


def test_the_terminal_says_where_the_time_goes_and_where_we_lose():
    text = render_text(samples.profiled_report())
    assert "Conv 60%, Softmax 30%, Add 10%" in text.splitlines()[1]
    assert re.search(r"^Conv +1 +6.00 ms +60% +50.0 +0.33 +50%$", text, re.M)
    assert re.search(r"^Softmax +1 +3.00 ms +1.00 ms +\+2.00 ms +Softmax$", text, re.M)


def test_steps_that_do_not_add_up_to_the_latency_are_called_out():
    report = samples.profiled_report()
    assert "add up to" not in render_text(report)
    report.cases[1].median_seconds *= 2
    assert "The steps of onnxruntime add up to 48% of its latency" in render_text(report)


def test_a_workbook_has_every_step_of_every_runtime(tmp_path):
    write_report(samples.profiled_report(), tmp_path / "a.xlsx")
    _, *steps = openpyxl.load_workbook(tmp_path / "a.xlsx")["profile"].values
    assert len(steps) == 7
    assert steps[0][:7] == pytest.approx(("net", "native", 1, "Conv", 0.006, 0.6, 50))


def test_a_trace_lays_each_rows_steps_end_to_end_in_microseconds(tmp_path):
    (output,) = outputs_of([], tmp_path / "trace")
    output.save(samples.profiled_report())
    events = json.loads(output.path.read_bytes())["traceEvents"]
    slices = [(e["pid"], e["name"], e["ts"], e["dur"]) for e in events if e["ph"] == "X"]
    assert slices[1:4] == [
        (1, "Add", 6000, 1000),
        (1, "Softmax", 7000, 3000),
        (2, "Reorder", 0, 500),
    ]


@pytest.mark.parametrize("extension", ["csv", "html", "md", "xml"])
def test_a_comparison_names_the_step_that_made_the_difference(tmp_path, extension):
    *same, softmax = samples.profiled_report().cases[0].profile
    a = samples.report([samples.row("net", [0.010] * 5, profile=[*same, softmax])])
    slower = replace(softmax, seconds=0.008)
    b = samples.report([samples.row("net", [0.015] * 5, profile=[*same, slower])], run_id="b")
    write_report(compare_runs(Source(a, "a"), Source(b, "b"), None), tmp_path / f"a.{extension}")
    assert "Softmax +5.00 ms" in (tmp_path / f"a.{extension}").read_text(encoding="utf-8")
