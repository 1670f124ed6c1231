"""Whole runs on other runtimes, with real guests."""

import sys
import sysconfig
import venv
from pathlib import Path

import psutil
import pytest

from onnx_light import run_backend
from onnx_light.errors import UsageError
from support.cli import run_cli, run_json
from support.own_cases import save_model, unary_model, write_abs_case

pytestmark = pytest.mark.usefixtures("sandbox")

QUICK = ("--rounds", 1, "--threads", 1, "--repeat", 3)
ENGINE = """
import os, subprocess, sys, time
import numpy as np

print("imported")

def options():
    return {"fault": None, "pause": 0}

def open(model, threads, options):
    return Session(options)

class Session:
    def __init__(self, options):
        self.fault, self.pause = options.get("fault"), options.get("pause", 0)

    def run(self, feeds):
        print("NOISE"), print("NOISE", file=sys.stderr, flush=True)
        time.sleep(self.pause / 1000)
        if self.fault == "crash":
            os.abort()
        if self.fault == "hang":
            subprocess.run(["sleep", "600"])
        if self.fault == "raise":
            {}["key"]
        return [np.abs(feeds["x"]) * (2 if self.fault == "wrong" else 1)]
"""


@pytest.fixture
def engine(sandbox):
    (sandbox / "engine.py").write_text(ENGINE)
    save_model(unary_model(shape=(64,)), sandbox / "bare.onnx")


def by_runtime(report):
    return {row["runtime"]: row for row in report["cases"]}


def test_an_adapter_that_misbehaves_gives_a_row_and_disturbs_nothing_else(engine):
    Path("dies.py").write_text("import os\nos._exit(7)")
    peers = [f"--against={f}=engine.py,fault={f}" for f in ("crash", "hang", "raise", "wrong")]
    peers += ["--against=dies.py", "--against=engine.py"]
    result = run_cli(
        "backend", "--cases", "bare.onnx", *QUICK, "--timeout", 3, *peers, "-o", "r.json"
    )
    assert "NOISE" not in result.stdout + result.stderr
    rows = by_runtime(run_json("report", "r.json"))
    assert {label: row["status"] for label, row in rows.items()} == {
        "native": "completed",
        "crash": "crashed",
        "hang": "timeout",
        "raise": "error",
        "wrong": "mismatch",
        "dies": "crashed",
        "engine": "completed",
    }
    assert "SIGABRT" in rows["crash"]["error"] and "code 7" in rows["dies"]["error"]
    assert "KeyError: 'key' (engine.py, line 25)" in rows["raise"]["error"]
    assert not psutil.pid_exists(rows["hang"]["pid"])
    assert list(rows["native"]["speedups_vs_peers"]) == ["engine"]
    assert [rows[label]["verified_against"] for label in ("native", "engine")] == [
        "engine",
        "native",
    ]


def test_a_disagreement_on_a_bare_model_fails_the_run_and_gives_no_speedup(engine):
    flags = ("--against", "engine.py,fault=wrong", "--save-models", "saved")
    ours, theirs = run_json("backend", "--cases", "bare.onnx", *QUICK, *flags, expect=3)["cases"]
    assert ours["status"] == "mismatch" and "diagnose" in ours["error"]
    assert ours["speedup_vs_peer"] is None and theirs["verified"] is None
    assert not list(Path("saved").iterdir())


def test_a_runtimes_options_are_searched_confirmed_and_turned_into_python(engine):
    report = run_backend(
        cases="bare.onnx",
        runtime="engine.py,pause=20",
        parameter={"pause": ["default", 0, 60], "fault": ["wrong"]},
        search="halving",
        threads=1,
        repeat=2,
        warmup=1,
    )
    comparison = report["tuning_comparison"]
    assert comparison["selected_parameters"] == {"pause": 0, "fault": "default"}
    assert comparison["verdict"] == "faster" and comparison["persist_command"] is None
    wrong = [row["status"] for row in report["cases"] if row["parameters"]["fault"] == "wrong"]
    assert wrong == ["mismatch"] * 3 and report["exit_code"] == 1
    exec(comparison["apply_code"], made := {})
    assert made["session"].pause == 0


@pytest.mark.parametrize(
    ("peers", "checks"),
    [
        ([], [(None, None), (None, None), (False, "engine")]),
        (["native"], [(True, "native"), (True, "native"), (False, "engine")]),
        (["odd=engine.py,fault=wrong"], [(False, "odd"), (None, None), (False, "engine")]),
    ],
)
def test_a_set_is_verified_only_through_a_baseline_that_is(engine, peers, checks):
    keywords = {"threads": 1, "repeat": 2, "rounds": 1, "confirm": False, "against": peers}
    parameter = {"fault": ["default", "none", "wrong"]}
    report = run_backend(cases="bare.onnx", runtime="engine.py", parameter=parameter, **keywords)
    rows = [row for row in report["cases"] if row["runtime"] == "engine"]
    assert [(row["verified"], row["verified_against"]) for row in rows] == checks


@pytest.mark.parametrize("rounds", [1, 2])
def test_a_baseline_that_won_a_single_round_is_advised_with_that_doubt(engine, rounds):
    keywords = {"threads": 1, "repeat": 2, "rounds": rounds, "parameter": {"pause": [30]}}
    comparison = run_backend(cases="bare.onnx", runtime="engine.py", **keywords)[
        "tuning_comparison"
    ]
    assert comparison["verdict"] == "baseline"
    assert ("--rounds 5" in comparison["advice"]) == (rounds == 1)


def test_a_single_cold_iteration_is_a_timeout(engine):
    keywords = {"runtime": "engine.py,pause=1100", "timeout": 2, "threads": 1}
    (row,) = run_backend(cases="bare.onnx", **keywords)["cases"]
    assert (row["status"], row["median_seconds"]) == ("timeout", None)


def test_an_environment_needs_only_numpy_and_its_runtime(sandbox):
    venv.create("old", symlinks=True)
    packages = Path(sysconfig.get_path("purelib", vars={"base": sandbox / "old"}))
    for name in ("numpy", "onnxruntime"):
        installed = Path(__import__(name).__file__).parent
        for folder in installed.parent.glob(f"{name}*"):
            (packages / folder.name).symlink_to(folder)
    cases = {"cases": write_abs_case(sandbox / "abs"), "threads": 1, "runtime": "onnxruntime"}
    report = run_backend(**cases, against="onnxruntime@old", rounds=2, profile=True)
    assert [(r["label"], r["version"]) for r in report["runtimes"]] == [
        (label, sys.modules["onnxruntime"].__version__) for label in by_runtime(report)
    ]
    for row in report["cases"]:
        assert row["verified_against"] == "expected" and row["timeout_seconds"] == 300
        assert [step["op"] for step in row["profile"]] == ["Abs"] and row["bytes"] == 24
    assert report["build_comparison"]["paired"]
    with pytest.raises(UsageError, match=r"old/bin/python -m pip install openvino"):
        run_backend(**cases, against="openvino@old")
    with pytest.raises(UsageError, match=r"old/bin/python -m pip install \.` in a clone"):
        run_backend(**cases, against="old")


def test_each_thread_count_is_a_descriptor_and_each_has_a_winner(engine):
    counts = sorted({1, min(2, len(psutil.Process().cpu_affinity()))})
    peers = ["onnxruntime", "openvino"]
    report = run_backend(
        cases="bare.onnx", against=peers, threads=counts, rounds=2, cold_cache=True
    )
    threads = {cpu["id"]: cpu["threads"] for cpu in report["cpus"]}
    assert sorted(threads.values()) == counts and len(report["winners"]) == len(counts)
    for row in report["cases"]:
        assert row["verified"] and len(row["cores"]) == threads[row["cpu_id"]]
        assert list(row["speedups_vs_peers_intervals"]) == (
            peers if row["runtime"] == "native" else []
        )


def test_the_installed_runtimes_are_listed_with_their_options():
    listed = {each["name"]: each for each in run_json("runtimes")}
    assert list(listed) == ["native", "onnxruntime", "openvino"]
    assert listed["onnxruntime"]["options"]["allow_spinning"] == {"default": 1, "choices": [1, 0]}
    assert listed["native"]["options"]["pass.constant_folding"]["choices"] == ["on", "off"]
