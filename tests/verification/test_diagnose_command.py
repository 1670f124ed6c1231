import numpy as np
import onnx
import pytest

from support.cli import run_cli, run_json
from support.networks import parsed

pytestmark = pytest.mark.usefixtures("sandbox")

# onnxruntime, except that it takes every Sigmoid for a Tanh, or hangs on it.
ADAPTER = """
import time, onnx, onnxruntime

def version(): return "1"
def options(): return {"hang": [0, 1]}

class Session:
    def __init__(self, session): self.run = lambda feeds: session.run(None, feeds)

def open(model, threads, options):
    model = onnx.load(model)
    for node in model.graph.node:
        if node.op_type == "Sigmoid":
            node.op_type = "Tanh"
            time.sleep(600 * options.get("hang", 0))
    return Session(onnxruntime.InferenceSession(model.SerializeToString()))
"""


@pytest.fixture(autouse=True)
def files(sandbox):
    text = "g (float[n,4] x) => (float[n,4] y) { a = MatMul(x, w)  b = Sigmoid(a)  y = Neg(b) }"
    onnx.save(parsed(text, w=np.eye(4, dtype=np.float32)), "net.onnx")
    (sandbox / "wrong.py").write_text(ADAPTER)


def test_agreement_exits_0_for_a_model_and_for_a_builtin_case():
    assert run_json("diagnose", "net.onnx", "--dim", "n=3")["first_wrong_node"] is None
    assert run_cli("diagnose", "test_cc_abs").stdout.startswith("No wrong node")


def test_the_saved_case_fails_on_the_wrong_runtime_only(sandbox):
    found = run_json("diagnose", "net.onnx", "--runtime", "wrong.py", "--save", "bug", expect=1)
    node = found["first_wrong_node"]
    assert (node["name"], node["op_type"]) == ("sigmoid1", "Sigmoid") and node["output_error"] > 0.1
    assert len(onnx.load(sandbox / "bug" / "model.onnx").graph.node) == 1
    report = run_json(
        "backend", "--cases", "bug", "--against", "wrong.py", "--rounds", 1, expect=None
    )
    assert [row["status"] for row in report["cases"]] == ["completed", "mismatch"]
    assert "already holds" in run_cli("diagnose", "net.onnx", "--save", "bug", expect=2).stderr


def test_a_folder_with_other_files_gets_a_new_one_inside(sandbox):
    said = run_cli("diagnose", "net.onnx", "--against", "wrong.py", "--save", ".", expect=1).stdout
    assert said.startswith("First wrong node: Sigmoid 'sigmoid1'.")
    assert (sandbox / "wrong_node_1" / "model.onnx").exists() and "wrong_node_1" in said


def test_a_runtime_that_gives_too_few_outputs_is_blamed_and_not_its_peer(sandbox):
    (sandbox / "few.py").write_text(ADAPTER.replace("feeds)\n", "feeds)[:1]\n"))
    found = run_json("diagnose", "net.onnx", "--runtime", "few.py", expect=1)
    assert found["first_wrong_node"]["op_type"] == "Sigmoid"


def test_a_runtime_that_hangs_is_stopped():
    hanging = ("--runtime", "wrong.py,hang=1", "--timeout", 1)
    assert "Raise --timeout" in run_cli("diagnose", "net.onnx", *hanging, expect=1).stderr


def test_several_cases_are_refused():
    assert "2 cases" in run_cli("diagnose", "net.onnx", "--dim", "n=1,2", expect=2).stderr
