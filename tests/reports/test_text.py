import re

import pytest

from onnx_light.records import noise
from onnx_light.records.wording import format_ratio, format_seconds, format_shapes
from onnx_light.reports.text import render_text
from support import sample_reports as samples

LONG_NAME = "test_" + "very_long_" * 14 + "name"


def line_with(text, *words):
    return next(line for line in text.splitlines() if all(word in line for word in words))


@pytest.mark.parametrize(
    "seconds, shown",
    [
        (None, "-"),
        (4.2e-8, "42.0 ns"),
        (9.996e-7, "1.00 µs"),
        (9.996e-5, "100 µs"),
        (0.0123, "12.3 ms"),
        (0.9996, "1.00 s"),
        (4321.0, "4321 s"),
    ],
)
def test_times_have_three_digits_and_a_fitting_unit(seconds, shown):
    assert format_seconds(seconds) == shown


def test_a_tiny_ratio_is_not_rounded_to_zero():
    assert format_ratio(0.0031) == "0.0031×"


def test_shapes_keep_their_names_and_data_sets():
    assert format_shapes([{"a": [2, 3], "b": []}, {"a": [1]}]) == "a[2,3] b[] | a[1]"


def test_a_row_has_its_four_phases_and_shapes():
    text = render_text(samples.report([samples.row("test_cc_abs", [2e-3], run_seconds=0.01)]))
    cells = re.split(r"\s{2,}", line_with(text, "test_cc_abs", "415"))
    expected = ["2.00 ms", "5", "31.2 ms", "415 µs", "8.00 ms", "10.0 ms", "x[2048,2048]"]
    assert cells == ["test_cc_abs", *expected]


@pytest.mark.parametrize("width", [None, 60, 80, 120])
@pytest.mark.parametrize(
    "make",
    [
        samples.tuned_report,
        samples.peer_report,
        samples.troubled_report,
        samples.sweep_report,
        samples.profiled_report,
    ],
)
def test_the_report_fits_the_terminal(make, width):
    lines = render_text(make(), width=width).splitlines()
    assert max(len(line) for line in lines if "onnx-light kernel" not in line) <= (width or 100)


@pytest.mark.parametrize("width", [None, 80, 120])
def test_a_long_name_is_never_cut(width):
    rows = [
        samples.row("short"),
        samples.row(LONG_NAME),
        samples.failed_row(LONG_NAME + "2", "error"),
    ]
    assert render_text(samples.report(rows), width=width).count(LONG_NAME) == 2


@pytest.mark.parametrize("width", [None, 80, 120])
def test_figures_line_up(width):
    rows = [samples.row("a" * size, [size * 1e-4]) for size in (3, 12, 30)]
    lines = render_text(samples.report(rows), width=width).splitlines()
    assert len({line.index("31.2 ms") for line in lines if "31.2 ms" in line}) == 1


def test_a_tuned_report_opens_with_the_verdict_the_advice_and_the_command():
    report = samples.tuned_report()
    verdict, advice, command, *_ = render_text(report).splitlines()
    assert verdict == "Selected parallel.minimum_elements=65536: faster in 12 paired rounds."
    assert advice == report.tuning_comparison.advice
    assert command.strip() == report.tuning_comparison.persist_command


def test_many_sets_are_listed_best_first():
    text = render_text(samples.tuned_report(["case"], {"tile": list(range(40))}))
    assert re.search(r"^0 \(default\).*\n39 \(selected\).*\n38 ", text, re.MULTILINE)


def test_failures_come_after_the_measurements_with_the_gravest_last():
    text = render_text(samples.troubled_report())
    order = ["test_cc_abs", "Warnings", "status=timeout", "Reported upstream", "y[3] is 2, not 1."]
    assert sorted(order, key=text.index) == order


def test_each_peer_is_charged_with_its_own_failures():
    failed = [samples.failed_row(f"case_{x}", "error", runtime=x) for x in ("one", "other")]
    text = render_text(samples.report([samples.row("a"), *failed]))
    for peer in "one", "other":
        assert f"1 row of {peer} with status=error\n- case_{peer}" in text


def test_a_warning_is_counted_not_repeated():
    text = render_text(
        samples.report([samples.row(f"c{i}", warnings=["Noisy."]) for i in range(9)])
    )
    assert text.count("Noisy.") == 1
    assert "9 rows: c0, c1, c2 and 6 more" in text


def test_all_signs_of_noise_make_one_warning_that_names_the_cause():
    rows = [
        samples.row("a", warnings=[noise.HIGH_SPREAD, noise.PREEMPTED]),
        samples.row("b", warnings=[noise.HIGH_SPREAD, noise.BUSY]),
        samples.row("wrong", status="mismatch", warnings=[noise.BUSY]),
    ]
    text = render_text(samples.report(rows), width=400)
    (warning,) = [line for line in text.splitlines() if "noisy" in line]
    assert noise.PREEMPTED in warning and "2 rows: a, b" in text


def test_it_says_what_was_checked_against_what_and_is_not_green_without():
    rows = [
        samples.row("a", verified_against="expected"),
        samples.row("b", verified_against="onnxruntime", output_error=2e-7),
        samples.row("c", verified=None),
    ]
    text = render_text(samples.report(rows), width=400)
    assert line_with(text, "expected ones in 1 case", "onnxruntime in 1 case", "2.0e-07")
    assert line_with(text, "Not checked", "outputs of c.")
    assert "\x1b[32m" not in render_text(samples.report(rows[2:]), color=True)


def test_descriptors_stand_side_by_side_unless_their_data_differ():
    slow = samples.cpu("baseline")
    rows = [
        samples.row("same", [1e-3]),
        samples.row("same", [4e-3], cpu_id=slow.id),
        samples.row("unlike", [1e-3]),
        samples.row("unlike", [9e-3], cpu_id=slow.id, case_hash="f" * 16),
    ]
    text = render_text(samples.compared(rows, [samples.cpu(), slow]))
    assert line_with(text, "same").split() == ["same", "1.00", "ms", "4.00", "ms", "avx2", "4.00×"]
    assert line_with(text, "unlike").endswith("other data")
    assert line_with(text.partition("Speedup over avx2")[2], "native").endswith("0.25×")


def test_the_peer_ratio_comes_with_its_mean_its_worst_case_and_its_failures():
    text = render_text(samples.peer_report())
    assert line_with(text, "test_cc_abs_benchmark", "2.00×")
    assert line_with(text, "test_cc_erf_benchmark", "mismatch")
    assert "mean 1.22× of 2 cases, worst 0.75× in test_cc_gemm_benchmark" in " ".join(text.split())


@pytest.mark.parametrize("width", [None, 80])
def test_users_text_cannot_steer_the_terminal(width):
    text = render_text(samples.hostile_report(), width=width)
    assert text.replace("\n", "").isprintable()
    assert r"\x1b[31mred\x00" in text


def test_a_decoders_many_inputs_are_named_by_their_kinds():
    past = {f"past.{layer}.{part}": [1, 3, 0] for layer in range(30) for part in ("key", "value")}
    text = render_text(samples.report([samples.row("a", input_shapes=[{"ids": [1, 9], **past}])]))
    assert "ids[1,9] 30× past.*.key[1,3,0] 30× past.*.value[1,3,0]" in text


def test_accents_and_other_scripts_are_left_alone():
    name = "modèle\u00a0名前"
    assert name in render_text(samples.report([samples.row(name)]))


def test_colour_changes_nothing_but_the_colour():
    report = samples.tuned_report()
    coloured = render_text(report, width=100, color=True)
    assert "\x1b[32m1.25×" in coloured
    assert re.sub("\x1b\\[[0-9;]*m", "", coloured) == render_text(report, width=100)
