import sys

from support.cli import run_cli, run_json
from support.own_cases import save_model, unary_model

ENGINE = """
import numpy as np
from types import SimpleNamespace

def open(model, threads, options):
    return SimpleNamespace(run=lambda feeds: [np.abs(feeds["x"])])
"""
PAUSING_ENGINE = """
import time
from types import SimpleNamespace

def options():
    return {"pause": 8}

def open(model, threads, options):
    pause = options.get("pause", 8) / 1000
    return SimpleNamespace(run=lambda feeds: [pause and time.sleep(pause), abs(feeds["x"])][1:])
"""


def test_peers_adapters_and_named_environments_work_on_a_farm(farm, sandbox):
    (sandbox / "engine.py").write_text(ENGINE)
    save_model(unary_model(), sandbox / "bare.onnx")
    farm.start("--allow-plugins", "--env", f"old={sys.executable}")
    flags = ("--cases", "bare.onnx", "--rounds", 1, "--runtime", "onnxruntime@old")
    tuning = ("--parameter", "allow_spinning=0", "--no-confirm")
    report = run_json(*farm.backend(*flags, *tuning, "--against", "engine.py", "--profile"))
    assert [(r["runtime"], r["parameters"], r["verified_against"]) for r in report["cases"]] == [
        ("onnxruntime", {"allow_spinning": 1}, "engine"),
        ("engine", {}, "onnxruntime"),
        ("onnxruntime", {"allow_spinning": 0}, "engine"),
    ]
    assert report["cases"][0]["profile"] and report["runtimes"][0]["version"]
    refused = run_cli(*farm.backend(*flags, "--against", "openvino@new"), expect=4)
    assert "no environment 'new' (it has old)" in " ".join(refused.stderr.split())


def test_another_runtime_is_searched_confirmed_and_gated_on_a_farm(farm, sandbox):
    (sandbox / "pausing.py").write_text(PAUSING_ENGINE)
    save_model(unary_model(), sandbox / "bare.onnx")
    farm.start("--allow-plugins", "--env", f"old={sys.executable}")
    command = farm.backend("--cases", "bare.onnx", "--repeat", 3, "--runtime", "pausing.py")
    report = run_json(*command, "--parameter", "pause=default,0,15,16", "--search", "halving")
    assert [row["status"] for row in report["cases"]] == ["completed"] * 2 + ["pruned"] * 2
    tuning = report["tuning_comparison"]
    assert (tuning["selected_parameters"], tuning["verdict"]) == ({"pause": 0}, "faster")

    gate = ("--against", "pausing.py@old,pause=1", "--fail-on-regression", 5)
    (case,) = run_json(*command, *gate, expect=1)["build_comparison"]["cases"]
    assert case["regression"] and case["ratio"] > 1.5


def test_a_plugin_runs_only_on_workers_that_allow_it(farm, sandbox):
    run_cli("plugin", "new", "my.domain.Copy", ".")
    model = unary_model()
    model.graph.node[0].domain, model.graph.node[0].op_type = "my.domain", "Copy"
    model.opset_import.add(domain="my.domain", version=1)
    save_model(model, sandbox / "copying.onnx")
    command = farm.backend("--cases", "copying.onnx", "--plugin", "copy.cpp")
    farm.start()
    assert "--allow-plugins" in run_cli(*command, expect=4).stderr
    farm.start("--allow-plugins")
    (row,) = run_json(*command)["cases"]
    assert (row["status"], row["plugin_nodes"]) == ("completed", 1)
