"""The commands that the manual promises, run for real."""

import csv
import os
import sys

import onnx
import openpyxl
import pytest

from support.cli import parse_strictly, run_cli, run_json

pytestmark = pytest.mark.usefixtures("sandbox")

FIRST_COLUMNS = """
name kind tag status timed_out error parameter_name parameter_value baseline_value
speedup data_sets input_shapes model_path mode repeat warmup max_repeat_time timeout_seconds
collection_seconds materialization_seconds setup_seconds warmup_seconds run_seconds mean_seconds
min_seconds max_seconds total_seconds iteration_seconds""".split()  # noqa: SIM905
ALLOWED = sorted(os.sched_getaffinity(0))
ONE_CASE = ("backend", "--source", "builtin", "--regex", "^test_cc_abs$")
TUNE_NOT = ("--kernel", "Not", "--dtype", "BOOL", "--impl", "portable", "--parameter")


def test_benchmark_cases_complete_verified_with_four_phases_on_all_cores():
    report = run_json("backend", "--regex", "^test_cc_(abs|gemm)_benchmark$", "--mode", "benchmark")
    assert (report["repeat"], report["warmup"]) == (10 * os.cpu_count(), 2 * os.cpu_count())
    assert (report["max_repeat_time"], report["timeout_seconds"]) == (1, 2)
    assert report["counts"] == {"completed": 2} and report["selected"] == 2
    assert len({row["pid"] for row in report["cases"]}) == 2
    for row in report["cases"]:
        phases = [row[f"{name}_seconds"] for name in ("materialization", "setup", "warmup", "run")]
        assert min(phases) > 0 and sum(phases) <= row["total_seconds"]
        assert row["run_seconds"] == pytest.approx(sum(row["iteration_seconds"]))
        assert row["verified"] is True and row["cores"] == ALLOWED and row["peak_rss_bytes"] > 0


def test_one_run_writes_every_format_and_self_contained_models(sandbox):
    files = ["not.CSV", "not.xlsx", "not.json", "not.html", "not.md", "not.xml"]
    outputs = [part for name in files for part in ("-o", name)]
    result = run_cli("backend", "--regex", ".*not.*", *outputs, "--save-models", "saved models")
    report = parse_strictly((sandbox / "not.json").read_text())
    names = [row["name"] for row in report["cases"]]
    assert {"test_cc_not", "test_not_2d"} <= set(names) and len(set(names)) == report["selected"]
    assert all(len(row["cores"]) == 1 for row in report["cases"])
    assert all(name in result.stdout for name in names)
    assert f"{len(names)}/{len(names)}" in result.stderr and "\x1b" not in result.stderr
    assert all((sandbox / name).stat().st_size for name in files)

    with open("not.CSV", encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert header[: len(FIRST_COLUMNS)] == FIRST_COLUMNS and [row[0] for row in rows] == names
    book = openpyxl.load_workbook("not.xlsx")
    assert [cell.value for cell in book["backend"]["A"][1:]] == names
    assert "cpu.model_name" in [cell.value for cell in book["summary"]["A"]]

    completed = [row for row in report["cases"] if row["status"] == "completed"]
    assert len(os.listdir("saved models")) == len(completed) > 10
    for row in completed:
        assert row["model_path"] == str(sandbox / "saved models" / f"{row['name']}.onnx")
        onnx.checker.check_model(row["model_path"], full_check=True)
        assert onnx.load(row["model_path"]).graph.name == row["name"]


def test_tuning_counts_only_the_cases_that_use_the_kernel_and_writes_no_cache(sandbox):
    report = run_json(
        *("backend", "--regex", "^test_(not_2d|cc_not|cc_abs)$", "--no-confirm", *TUNE_NOT),
        "parallel.minimum_elements=16384,default,1",
    )
    comparison = report["tuning_comparison"]
    assert comparison["values"][0]["parameters"] == comparison["baseline_parameters"]
    assert len(report["cases"]) == 3 * len(comparison["values"])
    assert {row["name"] for row in report["cases"] if not row["uses_kernel"]} == {"test_cc_abs"}
    baselines = {r["name"]: r["median_seconds"] for r in report["cases"] if r["set_index"] == 0}
    for row in report["cases"]:
        assert row["speedup"] == pytest.approx(baselines[row["name"]] / row["median_seconds"])
    assert comparison["cases_using_kernel"] == 2
    assert not (sandbox / "tuning").exists()

    again = run_json("report", report["run_id"], "--criterion", "Max-Latency")["tuning_comparison"]
    best = min(again["values"], key=lambda values: values["max_latency"])
    assert (
        again["criterion"] == "max-latency" and again["selected_parameters"] == best["parameters"]
    )


def test_given_counts_are_absolute_and_a_stored_run_exports_unchanged():
    report = run_json(*ONE_CASE, "--repeat", 7, "--warmup", 0, "-o", "run.json")
    (row,) = report["cases"]
    assert len(row["iteration_seconds"]) == 7 and row["warmup_seconds"] == 0
    assert run_json("report", "latest") == run_json("report", "run.json") == report
    assert run_json("resume", report["run_id"]) == report
    assert [(run["run_id"], run["state"]) for run in run_json("runs")] == [
        (report["run_id"], "finished")
    ]
    assert run_json("runs", "--delete-older-than", 1) == {"deleted": []}
    assert run_json("runs", "--delete", report["run_id"]) == {"deleted": [report["run_id"]]}


def test_a_phase_ends_at_its_time_limit():
    (row,) = run_json(*ONE_CASE, "--repeat", 10**9, "--max-repeat-time", 0.001)["cases"]
    samples = row["iteration_seconds"]
    assert sum(samples[:-1]) < 0.001 <= sum(samples) * (1 + 1e-9)


def test_big_cases_are_listed_only_on_request():
    listing = ("backend", "--list", "--mode", "benchmark")
    usual, with_big = (set(run_cli(*listing, *f).stdout.split()) for f in ([], ["--include-big"]))
    assert usual < with_big and with_big - usual == {name for name in with_big if "_big_" in name}


def test_it_runs_beside_the_users_own_tasks_py(sandbox):
    for name in ("tasks.py", "celeryconfig.py"):
        (sandbox / name).write_text("raise SystemExit('the user\\'s file was imported')")
    assert run_json(*ONE_CASE)["counts"] == {"completed": 1}


def test_onnxruntime_is_measured_in_its_own_process_on_the_same_cores_and_data():
    report = run_json(*ONE_CASE, "--against", "OnnxRuntime", "--rounds", 2)
    ours, theirs = report["cases"]
    assert (ours["runtime"], theirs["runtime"]) == ("native", "onnxruntime")
    assert ours["verified"] and theirs["verified"] and ours["pid"] != theirs["pid"]
    assert (ours["cores"], ours["case_hash"]) == (theirs["cores"], theirs["case_hash"])
    assert ours["speedup_vs_peer"] == pytest.approx(theirs["call_seconds"] / ours["call_seconds"])
    assert ours["call_seconds"] == ours["median_seconds"]
    assert report["peers"][0]["geometric_mean"] == pytest.approx(ours["speedup_vs_peer"])


def test_another_environments_build_is_measured_in_paired_rounds():
    report = run_json(*ONE_CASE, "--against", sys.executable, "--rounds", 3)
    ours, theirs = report["cases"]
    assert theirs["runtime"] == "other-build" and theirs["verified"]
    assert ours["cores"] == theirs["cores"] and len(theirs["round_seconds"]) == 3
    assert ours["speedup_vs_peer"] == pytest.approx(
        theirs["median_seconds"] / ours["median_seconds"]
    )
    assert report["runtimes"][1]["version"].endswith(report["versions"]["build"])
    assert report["build_comparison"]["paired"]
