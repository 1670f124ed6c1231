import csv
import json
import zipfile

import openpyxl
import pytest
from openpyxl.utils.escape import unescape

from onnx_light.reports import workbook
from onnx_light.reports.outputs import write_report
from support import sample_reports as samples

LEADING_COLUMNS = """
    name kind tag status timed_out error parameter_name parameter_value baseline_value speedup
    data_sets input_shapes model_path mode repeat warmup max_repeat_time timeout_seconds
    collection_seconds materialization_seconds setup_seconds warmup_seconds run_seconds
    mean_seconds min_seconds max_seconds total_seconds iteration_seconds median_seconds
"""


@pytest.fixture
def as_csv(tmp_path):
    def read(report):
        write_report(report, tmp_path / "a.csv")
        with (tmp_path / "a.csv").open(encoding="utf-8", newline="") as file:
            return list(csv.DictReader(file))

    return read


@pytest.fixture
def as_xlsx(tmp_path):
    def read(report, **options):
        write_report(report, tmp_path / "a.xlsx")
        return openpyxl.load_workbook(tmp_path / "a.xlsx", **options)

    return read


def cells(sheet):
    header, *rows = sheet.rows
    return [{title.value: cell for title, cell in zip(header, row, strict=True)} for row in rows]


def test_csv_and_the_backend_sheet_share_the_public_columns(as_csv, as_xlsx):
    report = samples.tuned_report()
    header = list(as_csv(report)[0])
    assert " ".join(header).startswith(" ".join(LEADING_COLUMNS.split()))
    assert [cell.value for cell in as_xlsx(report)["backend"][1]] == header


def test_csv_keeps_every_digit_and_writes_structures_as_json(as_csv):
    row = samples.row("a", [1.23456789e-7], input_shapes=[{"x": [2]}, {"x": [3]}])
    (line,) = as_csv(samples.report([row]))
    assert float(line["median_seconds"]) == row.median_seconds
    assert json.loads(line["iteration_seconds"]) == row.iteration_seconds
    assert json.loads(line["input_shapes"]) == row.input_shapes
    assert (line["verified"], line["speedup"]) == ("true", "")


def test_csv_rows_carry_their_sets_metrics(as_csv):
    lines = as_csv(samples.tuned_report(["a"]))
    assert [line["selected"] for line in lines] == ["false", "false", "false", "true"]
    assert [float(line["median_speedup"]) for line in lines] == pytest.approx([1, 0.8, 1.025, 1.25])
    assert [line["verdict"] for line in lines] == ["", "", "", "faster"]


def test_no_csv_cell_is_a_formula_or_holds_a_control_character(as_csv):
    lines = as_csv(samples.hostile_report())
    values = [value for line in lines for value in line.values()]
    assert lines[0]["name"] == "'=1+1"
    assert not any(value.lstrip().startswith(("=", "+", "-", "@")) for value in values)
    assert "".join(values).replace("\n", "").isprintable()


def test_no_workbook_cell_is_a_formula(as_xlsx):
    book = as_xlsx(samples.hostile_report())
    assert not any(cell.data_type == "f" for sheet in book for row in sheet.rows for cell in row)
    names = [row["name"].value for row in cells(book["backend"])]
    assert names[:4] == samples.HOSTILE_NAMES[:4]
    assert names[4] == "\\x1b[31mred\\x00\\x07\nline\\ufffe"


@pytest.mark.parametrize("name", ["<r><t>x</t><oops></r>", "_x0041_", "Sheet1!A1", "http://a.b"])
def test_text_that_the_format_could_take_for_its_own_stays_text(as_xlsx, name):
    book = as_xlsx(samples.compared([samples.row(name), samples.row(name, runtime=name)]))
    cell = cells(book["backend"])[0]["name"]
    assert unescape(cell.value).strip() == name and cell.hyperlink is None


def test_a_sheet_may_outgrow_a_plain_zip_file(as_xlsx, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 1000)
    assert as_xlsx(samples.tuned_report())["backend"].max_row == 9


def test_numbers_are_numeric_cells_that_show_microseconds(as_xlsx):
    report = samples.tuned_report()
    report.cases[0].median_seconds = 0.1 + 0.2
    first = cells(as_xlsx(report)["backend"])[0]
    assert first["median_seconds"].value == report.cases[0].median_seconds
    assert first["median_seconds"].number_format.startswith("0.000000")
    assert first["parameter_value"].value == 32768
    assert first["verified"].value is True


def test_tables_have_a_frozen_header_filters_widths_and_colours(as_xlsx):
    sheet = as_xlsx(samples.troubled_report())["backend"]
    assert sheet.freeze_panes == "B2"
    assert sheet.auto_filter.ref == sheet.dimensions
    assert sheet.column_dimensions["A"].width > len("test_cc_gemm_transposed_benchmark_float32")
    rules = {
        str(area.sqref): [rule.formula[0] for rule in area.rules]
        for area in sheet.conditional_formatting
    }
    assert any('D2="mismatch"' in formula for formula in rules["D2:D7"])
    assert any("J2>=1.05" in formula for formula in rules["J2:J7"])


def test_the_summary_has_the_configuration_and_a_column_for_each_descriptor(as_xlsx):
    report = samples.tuned_report(cpus=[samples.cpu(), samples.cpu("baseline", 1)])
    report.problems = ["Something is amiss."]
    summary = {name: values for name, *values in as_xlsx(report)["summary"].values}
    assert summary["property"][0] == "value"
    assert summary["mode"] == ["benchmark", None]
    assert summary["cpu.threads"] == [2, 1]
    assert summary["tuning.verdict"] == ["faster", "faster"]
    assert summary["problem.1"][0] == "Something is amiss."


def test_cases_are_laid_against_descriptors_and_sets_with_charts(as_xlsx):
    book = as_xlsx(samples.tuned_report(["a"], cpus=[samples.cpu(), samples.cpu("baseline")]))
    *figures, low, high = list(book["case by descriptor"].values)[1]
    assert figures == pytest.approx(["a", 8e-4, 16e-4, 0.5]) and low < 0.5 < high
    assert list(book["case by set"].values)[1][:5] == pytest.approx(("a", 8e-4, 0.8, 1.025, 1.25))
    selected = [row for row in cells(book["tuning"]) if row["selected"].value]
    assert [row["parallel.minimum_elements"].value for row in selected] == [65536, 65536]
    assert len(book["charts"]._charts) == 3


def test_the_peer_sheet_puts_the_worst_case_first(as_xlsx):
    rows = cells(as_xlsx(samples.peer_report())["peer"])
    assert [row["speedup_vs_peer"].value for row in rows] == [0.75, 2, None]
    assert rows[2]["peer_call_seconds"].value == "mismatch"


def test_text_beyond_excels_cell_is_cut_visibly(as_xlsx):
    row = samples.row("a", samples=5000, error="😀" * 20_000)
    (line,) = cells(as_xlsx(samples.report([row]))["backend"])
    for text in (line["iteration_seconds"].value, line["error"].value):
        assert len(text.encode("utf-16-le")) // 2 <= workbook.MAX_CELL_CHARACTERS
        assert text.endswith("the JSON report is complete]")


def test_rows_beyond_excels_sheet_go_on_in_the_next(as_xlsx, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_SHEET_ROWS", 4)
    book = as_xlsx(samples.report([samples.row(str(n)) for n in range(10)]), read_only=True)
    parts = [list(book[title].values)[1:] for title in ("backend", "backend 2", "backend 3")]
    book.close()
    assert ["".join(row[0] for row in part) for part in parts] == ["0123", "4567", "89"]
