"""Runtimes, descriptors and models side by side: who wins, and how each format says so."""

import csv
import json
import random
import re

import openpyxl
import pytest

from onnx_light.analysis.winners import find_winners
from onnx_light.reports.outputs import names_run, write_report
from onnx_light.reports.text import render_text
from support import sample_reports as samples


def race(times, noise, points=1, rounds=5):
    return [
        samples.row(
            f"p{point}", [time * noise() for _ in range(rounds)], runtime=runtime, samples=1
        )
        for point in range(points)
        for runtime, time in times.items()
    ]


@pytest.mark.parametrize("runtimes", ["ab", "abc"])
def test_like_runtimes_seldom_get_a_winner_at_any_of_many_points(runtimes):
    draws = random.Random(1)
    runs = (
        find_winners(race(dict.fromkeys(runtimes, 1), lambda: draws.lognormvariate(0, 0.2), 20), 0)
        for _ in range(60)
    )
    assert sum(any(winner.beyond_noise for winner in winners) for winners in runs) <= 5


def test_a_real_lead_is_found_and_one_under_the_noise_floor_is_not():
    draws = random.Random(2)

    def winners(lead, spread):
        times = {"a": lead, "b": 1, "c": 2}
        return find_winners(race(times, lambda: draws.lognormvariate(0, spread), 20), 2)

    assert {(w.fastest, w.runner_up, w.beyond_noise) for w in winners(1.2, 0.02)} == {
        ("b", "a", True)
    }
    assert not any(winner.beyond_noise for winner in winners(1.015, 0.001))


def test_a_lead_is_the_least_over_all_others_also_when_the_machine_changed_pace():
    def winner(**rounds):
        return find_winners([samples.row("p", rounds[x], runtime=x) for x in rounds], 2)[0]

    # b has the second median, but in most rounds it is further behind than c.
    found = winner(a=[81, 36, 102, 93, 41], b=[86, 65, 160, 153, 92], c=[147, 76, 234, 114, 88])
    assert (found.fastest, found.runner_up, found.lead) == ("a", "c", pytest.approx(114 / 81))
    # a has the lower median only because the pace halved within the fifth pair.
    found = winner(a=[1.1] * 5 + [2.2] * 4, b=[1] * 4 + [2] * 5)
    assert (found.fastest, found.lead) == ("b", pytest.approx(1.1))


def test_one_round_is_never_beyond_noise_and_wrong_outputs_never_win():
    rows = race({"a": 3, "b": 2, "wrong": 1}, lambda: 1, rounds=1)
    rows[2].status = "mismatch"
    (winner,) = find_winners(rows, 2)
    assert (winner.fastest, winner.lead, winner.beyond_noise) == ("b", 1.5, None)
    assert "in a single round" in render_text(samples.compared(rows)).splitlines()[0]


def test_the_terminal_has_a_pivot_whose_dimensions_sort_as_numbers():
    text = render_text(samples.sweep_report(samples.RUNTIMES[:3], [8], [128, 16, 512]))
    lines = re.findall(r"^ +1 +(\d+)(?: +[\d.]+ ms){3} +(\w+) +[\d.]+× +\S+ +(yes|no)$", text, re.M)
    assert [length for length, *_ in lines] == ["16", "128", "512"]
    assert lines[2][1:] == ("openvino", "yes")


def test_variants_of_a_model_stand_side_by_side_with_one_processes_costs():
    model = {"kind": "model", "source": "user", "setup_seconds": 0.5, "peak_rss_bytes": 3 << 29}
    rows = [
        samples.row(name, [seconds] * 5, p99_seconds=2 * seconds, **model)
        for name, seconds in {"float32": 0.004, "int8": 0.001, "int4": 0.002}.items()
    ]
    text = render_text(samples.compared(rows))
    assert text.startswith("int8 is the fastest, beyond noise: 2.00× the speed of int4")
    assert re.search(r"^float32 +4.00 ms +8.00 ms +100 ms +1.5 GiB$", text, re.M)
    rows[0].input_shapes = [{"image": [1, 3]}]
    assert find_winners(rows, 2) == []


@pytest.mark.parametrize("extension", ["csv", "json", "html", "md", "xml", "xlsx"])
def test_every_format_has_the_run_its_labels_versions_and_winners(tmp_path, extension):
    report = samples.sweep_report(samples.RUNTIMES[:3], [1], [16, 32], labels={"commit": "c0ffee"})
    write_report(report, path := tmp_path / f"a.{extension}")
    assert names_run(path, report.run_id) and not names_run(path, "20260101-120000-ffff")
    if extension == "xlsx":
        text = str(list(openpyxl.load_workbook(path).worksheets[0].values))
    else:
        text = path.read_text(encoding="utf-8")
    assert all(words in text for words in ("c0ffee", "1.32.0", "fastest", "sequence_length"))


def test_csv_has_a_column_for_each_dimension_even_one_named_like_another(tmp_path):
    rows = [samples.row(f"a{n}", dims={"M": n, "mode": 2 * n}, base_name="a") for n in (1, 2)]
    write_report(samples.report(rows), tmp_path / "a.csv")
    with (tmp_path / "a.csv").open() as file:
        _, line = csv.DictReader(file)
    assert (line["M"], line["dim.mode"], line["mode"]) == ("2", "4", "test")
    assert json.loads(line["dims"]) == rows[1].dims


def test_a_dimension_named_case_keeps_its_column(tmp_path):
    rows = [samples.row(f"a{n}", dims={"case": n}, base_name="a") for n in (1, 2)]
    write_report(samples.report(rows), tmp_path / "a.xlsx")
    _, *lines = openpyxl.load_workbook(tmp_path / "a.xlsx")["results"].values
    assert [line[:3] for line in lines] == [("a", "native", 1), ("a", "native", 2)]


def test_a_workbook_opens_with_the_answer_and_has_the_pivot_with_curves(tmp_path):
    report = samples.sweep_report(samples.RUNTIMES[:2], [1, 8], [128, 16])
    write_report(report, tmp_path / "a.xlsx")
    book = openpyxl.load_workbook(tmp_path / "a.xlsx")
    assert book.worksheets[0]["A1"].value.startswith("native is the fastest at ")
    header, *lines = book["pivot"].values
    assert header[:4] == ("threads", "batch_size", "sequence_length", "native (seconds)")
    assert [line[:3] for line in lines[:3]] == [(1, 1, 16), (1, 1, 128), (1, 8, 16)]
    curves = book["pivot"]._charts
    assert [len(chart.series) for chart in curves] == [2] * 4
    assert curves[1].series[1].val.numRef.f == "pivot!$E$4:$E$5"
    assert next(book["results"].values)[:2] == ("case", "runtime")
