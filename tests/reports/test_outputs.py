import json
import os

import pytest

from onnx_light.errors import UsageError
from onnx_light.reports import csv_file
from onnx_light.reports.outputs import check_outputs, outputs_of, write_report
from onnx_light.sweep.destinations import resumed_outputs
from onnx_light.sweep.export import export
from support import sample_reports as samples
from support.stored_runs import make_plan

EXTENSIONS = ["csv", "xlsx", "json", "html", "md", "xml"]


def unfinished_tuning():
    report = samples.tuned_report()
    tuning = report.tuning_comparison
    tuning.selected_parameters = tuning.verdict = tuning.confirmation = None
    tuning.values = [type(metrics)(parameters=metrics.parameters) for metrics in tuning.values]
    report.cases = [
        samples.failed_row(row.name, "pending", None, parameters=row.parameters)
        for row in report.cases
    ]
    return report


@pytest.mark.parametrize("make", [lambda: samples.report([]), unfinished_tuning])
def test_every_format_is_written_even_when_nothing_was_measured(tmp_path, make):
    paths = [tmp_path / f"é report.{extension.upper()}" for extension in EXTENSIONS]
    check_outputs(outputs_of(paths))
    for path in paths:
        write_report(make(), path)
    assert sorted(tmp_path.iterdir()) == sorted(paths)
    assert all(path.stat().st_size > 100 for path in paths)


@pytest.mark.parametrize(
    "names, message",
    [
        (["a.txt"], r"unknown extension \.txt.*\.xlsx"),
        (["a"], "no extension"),
        (["absent/a.csv"], "does not exist"),
        (["folder.csv"], "is a folder"),
        (["a.csv", "folder.csv/../a.csv"], "given twice"),
        (["x" * 300 + ".csv"], "not writable"),
        (["/proc/a.csv"], "not writable"),
    ],
)
def test_a_bad_output_is_refused_beforehand(tmp_path, names, message):
    (tmp_path / "folder.csv").mkdir()
    with pytest.raises(UsageError, match=message):
        check_outputs(outputs_of([tmp_path / name for name in names]))
    assert [path.name for path in tmp_path.iterdir()] == ["folder.csv"]


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def fill_the_disk(record, path):
        path.write_text("half")
        raise OSError("No space left on device")

    monkeypatch.setattr(csv_file, "write_csv", fill_the_disk)
    path = tmp_path / "a.csv"
    path.write_text("old")
    with pytest.raises(OSError, match="No space"):
        write_report(samples.report([]), path)
    assert [entry.read_text() for entry in tmp_path.iterdir()] == ["old"]


def test_a_failed_output_costs_no_other_and_all_of_them_tell_of_it(tmp_path, monkeypatch):
    def overflow(record, path):
        raise RuntimeError("File size too large")

    monkeypatch.setattr(csv_file, "write_csv", overflow)
    paths = [tmp_path / name for name in ("a.json", "a.xml", "a.csv", "a.md")]
    written = export(samples.report([samples.row("a")]), outputs_of(paths))
    assert [output.path.suffix for output in written] == [".json", ".xml", ".md"]
    assert all("File size too large" in output.path.read_text() for output in written)
    assert json.loads(paths[0].read_bytes())["exit_code"] == 1


def test_a_private_file_is_never_readable_while_it_is_replaced(tmp_path, monkeypatch):
    modes = []
    monkeypatch.setattr(csv_file, "write_csv", lambda _, path: modes.append(path.stat().st_mode))
    (path := tmp_path / "a.csv").touch()
    path.chmod(0o640)
    write_report(samples.report([]), path)
    assert [mode & 0o777 for mode in (*modes, path.stat().st_mode)] == [0o600, 0o640]


def test_resuming_rewrites_the_runs_own_files_but_not_a_later_runs(tmp_path):
    names = ("own.csv", "older.csv", "absent.csv", "later.csv", "gone/a.csv")
    plan = make_plan(options={"outputs": tuple(str(tmp_path / name) for name in names)})
    (tmp_path / "own.csv").write_text(plan.run_id)
    for name, modified in (("own.csv", 2**32), ("older.csv", 0), ("later.csv", 2**32)):
        (tmp_path / name).touch()
        os.utime(tmp_path / name, (modified, modified))
    warnings = []
    outputs = resumed_outputs(plan, outputs_of([tmp_path / "own.csv"]), warnings.append)
    assert [output.path.name for output in outputs] == ["older.csv", "absent.csv", "own.csv"]
    assert len(warnings) == 2
    assert len(resumed_outputs(plan, [], print)) == 3


def test_a_link_is_written_through(tmp_path):
    (tmp_path / "link.md").symlink_to("real.md")
    write_report(samples.report([]), tmp_path / "link.md")
    assert (tmp_path / "link.md").is_symlink()
    assert "0 rows" in (tmp_path / "real.md").read_text()


@pytest.mark.parametrize("extension", ["csv", "json", "html", "md", "xml"])
def test_files_give_the_problems_and_the_verdict(tmp_path, extension):
    report = samples.tuned_report()
    report.exit_code, report.problems = 3, ["Too few cases completed."]
    write_report(report, path := tmp_path / f"a.{extension}")
    text = path.read_text(encoding="utf-8")
    assert all(words in text for words in ("Too few cases completed.", "faster", "1.17"))
