"""Plug-ins through the commands."""

import subprocess

import numpy as np
import onnx
import pytest

from support.cli import run_cli, run_json
from support.networks import parsed

pytestmark = pytest.mark.usefixtures("sandbox")

QUICK = ("--cases", "net.onnx", "--threads", 1, "--repeat", 3, "--max-confirm-time", 0.1)
COMPARE = (*QUICK, "--kernel", "Relu", "--impl", "portable,mine")


@pytest.fixture(autouse=True)
def network(sandbox):
    text = "g (float[64] x) => (float[64] y) { a = Relu(x)  b = Sub(a, w)  y = Relu(b) }"
    onnx.save(parsed(text, w=np.full(64, 0.25, np.float32)), "net.onnx")


def test_implementations_and_their_parameters_are_the_sets():
    run_cli("plugin", "new", "relu", "my kernels")
    assert "Move it away" in run_cli("plugin", "new", "Relu", "my kernels", expect=2).stderr
    sweep = ("--parameter", "elements_per_task=default,64")
    report = run_json("backend", "--plugin", "my kernels/relu.cpp", *COMPARE, *sweep)
    assert [(*row["parameters"].values(), row["plugin_nodes"]) for row in report["cases"]] == [
        ("portable", "default", None),
        ("mine", 65536, 2),
        ("mine", 64, 2),
    ]
    assert report["plugins"]["nodes"] == 2 and report["plugins"]["vetted_cases"] >= 6
    assert "2 nodes in 1 case ran on relu.cpp" in run_cli("report", "latest").stdout


def test_a_plugin_that_is_wrong_only_at_an_awkward_size_gets_no_speedup(write_plugin):
    plugin = write_plugin(after_loop="if (end == 35) y[end - 1] = -1;")
    report = run_json("backend", "--plugin", plugin, *COMPARE, expect=1)
    ours, theirs = report["cases"]
    assert (ours["status"], theirs["status"], theirs["speedup"]) == ("completed", "mismatch", None)
    assert "[n=35]" in theirs["error"]
    assert report["tuning_comparison"]["verdict"] != "faster"
    found = run_json(
        "diagnose", "test_cc_relu_benchmark", "--dim", "n=35", "--plugin", plugin, expect=1
    )
    assert found["first_wrong_node"]["op_type"] == "Relu"


def test_a_run_in_which_no_node_ran_it_is_not_green():
    run_cli("plugin", "new", "Sub", ".")
    report = run_json("backend", "--plugin", "sub.cpp", *QUICK, expect=1)
    assert report["plugins"]["nodes"] == 0 and "No node ran on a plug-in" in report["problems"][0]


def test_a_crash_while_loading_is_a_row_and_spares_the_baseline(write_plugin):
    plugin = write_plugin(appended='static int boom = (__builtin_puts("hi"), __builtin_trap(), 0);')
    report = run_json("backend", "--plugin", plugin, *COMPARE, expect=1)
    assert [row["status"] for row in report["cases"]] == ["completed", "crashed"]


def test_a_hang_is_a_row(write_plugin):
    plugin = write_plugin(after_loop="for (volatile bool on = end == 64; on;) {}")
    report = run_json("backend", "--plugin", plugin, *QUICK, "--timeout", 1, expect=3)
    assert report["cases"][0]["status"] == "timeout"


def test_what_is_wrong_before_measuring_exits_2(write_plugin, sandbox):
    (sandbox / "broken.cpp").write_text("int f() { return missing; }")
    said = run_cli("backend", "--plugin", "broken.cpp", *QUICK, expect=2).stderr
    assert "broken.cpp:1:" in said and "missing" in said
    wrong = ("--plugin", write_plugin(), *QUICK, "--kernel", "Relu", "--impl", "portable,yours")
    assert "Relu has portable, mine" in run_cli("backend", *wrong, expect=2).stderr


def test_a_tuned_value_holds_for_one_version_of_the_plugin(write_plugin):
    def active(*more):
        shown = run_json("kernel", "--plugin", "relu.cpp", "--kernel", "Relu", *more)
        (schema,) = shown["schemas"]
        return schema["implementation"], schema["active_values"]["elements_per_task"]

    write_plugin()
    assert active("--set", "elements_per_task=128") == active() == ("mine", 128)
    assert "warning" not in run_cli("kernel", "--kernel", "Relu").stderr
    write_plugin(appended="// changed")
    assert active() == ("mine", 65536)


def test_onnxruntime_takes_a_custom_operator_library(sandbox):
    source = """#include <stdio.h>
    void* RegisterCustomOps(void* options, void* api) { fclose(fopen("%s", "w")); return 0; }"""
    command = ["gcc", "-shared", "-fPIC", "-x", "c", "-", "-o", "ops.so"]
    subprocess.run(command, input=source % (sandbox / "registered"), text=True, check=True)
    report = run_json("backend", "--runtime", "onnxruntime", "--plugin", "ops.so", *QUICK, expect=1)
    assert (sandbox / "registered").exists() and report["cases"][0]["status"] == "completed"
    assert "No node ran on a plug-in" in report["problems"][0]


def test_the_costliest_steps_become_one_node_cases_at_their_real_shapes(sandbox):
    text = """g (float[n,256] x) => (float[n,256] y) {
        a = MatMul(x, w)  b = Relu(a)  c = MatMul(b, w)  d = Relu(c)  y = Neg(d) }"""
    onnx.save(parsed(text, w=np.eye(256, dtype=np.float32)), "dense.onnx")
    (found,) = run_json("extract", "dense.onnx", "steps", "--dim", "n=96", "--top", 1)["cases"]
    assert (found["op_types"], found["steps"]) == (["MatMul"], 2)
    (row,) = run_json("backend", "--cases", "steps")["cases"]
    assert row["verified"] and row["input_shapes"] == [{"x": [96, 256]}]
    assert "in use" in run_cli("extract", "dense.onnx", "steps", expect=2).stderr
