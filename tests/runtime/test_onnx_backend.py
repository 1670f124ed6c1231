import unittest
import warnings
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

from onnx_light import onnx_backend
from onnx_light.cases.builtin.models import node_model
from onnx_light.cases.corpus import FULL_CORPUS_FLOOR
from onnx_light.cases.known_failures import read_known_failures
from onnx_light.errors import UnsupportedError

X = np.float32([1, -2])
KNOWN_FAILURES = Path(__file__).resolve().parents[1] / "known-failures.txt"
# The runner takes len() of each tensor in a sequence, which raises for this case's scalar whatever
# a backend returns. `backend --source node` verifies it.
BEYOND_THE_RUNNER = {"test_loop16_seq_none"}


def run_suite(suite):
    tests = unittest.defaultTestLoader.loadTestsFromTestCase(suite)
    by_name = {test.id().split(".")[-1].removesuffix("_cpu"): test for test in tests}
    known = read_known_failures(KNOWN_FAILURES, {name: name for name in by_name})
    excused = {name for entry in known for name in entry.cases} | BEYOND_THE_RUNNER
    passed, failures = 0, {}
    for name in by_name.keys() - excused:
        if name.endswith("_cuda"):
            continue
        try:
            by_name[name].debug()
            passed += 1
        except (UnsupportedError, unittest.SkipTest):
            pass
        except Exception as error:
            failures[name] = str(error)[:300]
    return passed, failures


def test_onnxs_own_backend_test_passes_for_all_that_is_supported():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Generating the cases overflows on purpose.
        from onnx.backend.test import BackendTest

        suites = BackendTest(onnx_backend, __name__).test_cases
    for kind, floor in (("Node", FULL_CORPUS_FLOOR), ("Simple", 15)):
        passed, failures = run_suite(suites[f"OnnxBackend{kind}ModelTest"])
        assert not failures
        assert passed >= floor


@pytest.mark.parametrize("inputs", [[X], (X,), X, {"x": X}])
def test_inputs_come_by_position_or_by_name(inputs):
    outputs = onnx_backend.run_model(node_model("Neg", {"x": X}), inputs, threads=1)
    assert outputs[0].tolist() == outputs["y"].tolist() == [-1, 2]


def test_a_wrong_number_of_inputs_is_refused():
    with pytest.raises(ValueError, match=r"takes the inputs \['x'\], but got 2"):
        onnx_backend.run_model(node_model("Neg", {"x": X}), [X, X])


def test_a_single_node_runs_at_the_newest_or_the_given_opset():
    newest = helper.make_node("Clip", ["x", "", "high"], ["y"])
    assert onnx_backend.run_node(newest, [X, np.float32(0)])[0].tolist() == [0, -2]
    old = helper.make_node("Clip", ["x"], ["y"], min=0.0)
    assert onnx_backend.run_node(old, [X], opset_version=7)[0].tolist() == [1, 0]


def test_another_device_or_a_missing_kernel_is_not_compatible():
    assert onnx_backend.is_compatible(node_model("Neg", {"x": X}))
    assert not onnx_backend.is_compatible(node_model("Neg", {"x": X}), "CUDA")
    assert not onnx_backend.is_compatible(node_model("Not", {"x": X}))
