"""Users' cases and the tripwire, through the real command."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import onnx
import pytest
from onnx import helper

from support.cli import parse_strictly, run_cli, run_json
from support.own_cases import (
    FLOAT,
    floats,
    make_model,
    save_model,
    unary_model,
    weighted_model,
    write_abs_case,
)

pytestmark = pytest.mark.usefixtures("sandbox")
QUICK = "backend", "--repeat", 2, "--warmup", 1, "--timeout", 30


def by_name(report):
    return {row["name"]: row for row in report["cases"]}


def save_unsupported(path):
    model = unary_model("Teleport")
    model.graph.node[0].domain = "com.example"
    model.opset_import.append(helper.make_opsetid("com.example", 1))
    save_model(model, path)


def test_an_empty_or_all_filtered_corpus_is_not_green():
    Path("empty").mkdir()
    assert "holds 0 cases" in run_cli("backend", "--cases", "empty", expect=3).stderr
    write_abs_case(Path("corpus/test_one"))
    filtered = run_cli("backend", "--cases", "corpus", "--exclude", "test", expect=3)
    assert "drops all 1" in filtered.stderr


def test_a_truncated_corpus_trips_the_wire_before_and_after_the_run():
    for name in "a", "b":
        write_abs_case(Path("corpus", name))
    command = *QUICK, "--cases", "corpus", "--min-cases"
    assert "2 cases were selected, below the floor of 3" in run_cli(*command, 3, expect=3).stderr
    Path("corpus/b/model.onnx").write_bytes(b"")
    assert run_json(*command, 2, expect=3)["counts"] == {"completed": 1, "error": 1}


def test_a_corpus_that_all_timed_out_or_has_no_kernel_is_not_green():
    write_abs_case(Path("slow"))
    endless = "--repeat", 10**6, "--warmup", 10**9, "--max-repeat-time", 600, "--timeout", 0.05
    timed_out = run_json("backend", "--cases", "slow", *endless, expect=3)
    assert timed_out["counts"] == {"timeout": 1}
    assert "--timeout" in " ".join(timed_out["problems"])

    save_unsupported(Path("strange.onnx"))
    Path("known.txt").write_text("strange  # being known does not make it complete")
    report = run_json(*QUICK, "--cases", "strange.onnx", "--known-failures", "known.txt", expect=3)
    assert report["counts"] == {"unsupported": 1}
    assert (report["cases"][0]["tag"], report["exit_code"]) == ("com.example", 3)


def test_known_failures_keep_a_strict_job_green_and_show_in_junit():
    write_abs_case(Path("corpus/right"))
    write_abs_case(Path("corpus/wrong"), expected=(1, 2, 4))
    save_unsupported(Path("corpus/strange.onnx"))
    command = *QUICK, "--cases", "corpus", "--strict", "--known-failures", "known.txt"

    def junit():
        cases = ElementTree.parse("junit.xml").iter("testcase")
        return {case.get("name"): case for case in cases}

    Path("known.txt").write_text("^wrong$  # off by one\n")
    run_cli(*command, "-o", "junit.xml", expect=1)
    assert junit()["strange"].find("failure") is not None

    Path("known.txt").write_text("^wrong$  # off by one\nstrange  # no kernel\nright  # mended\n")
    report = run_json(*command, "-o", "junit.xml")
    assert by_name(report)["wrong"]["status"] == "mismatch"
    assert any("right" in warning and "stale" in warning.lower() for warning in report["warnings"])
    assert "off by one" in junit()["wrong"].find("skipped").get("message")
    assert not [c for c in junit().values() for part in c if part.tag in ("failure", "error")]


@pytest.mark.parametrize("mode", ["test", "benchmark"])
def test_bad_cases_are_rows_and_the_rest_run(mode):
    root = Path("my cases")
    write_abs_case(root / "café crème", model_name="net.onnx")
    (write_abs_case(root / "corrupt") / "test_data_set_0/output_0.pb").write_bytes(b"\xff")
    save_model(weighted_model(floats(1, 2)), root / "external.onnx", "weights")
    save_model(unary_model(shape=["n", "m"]), root / "symbolic.onnx")
    save_model(unary_model(shape=[2**40]), root / "huge input.onnx")
    # Four terabytes, from two inputs of four megabytes.
    sides = {"a": (FLOAT, [2**20, 1]), "b": (FLOAT, [1, 2**20])}
    outer_sum = make_model(
        [helper.make_node("Add", ["a", "b"], ["y"])], sides, {"y": (FLOAT, None)}
    )
    save_model(outer_sum, root / "huge output.onnx")

    shown = run_cli(*QUICK, "--cases", root, "--mode", mode, "--dim", "n=4", "--json", expect=1)
    report = parse_strictly(shown.stdout)
    rows = by_name(report)
    assert {name: (row["status"], row["verified"]) for name, row in rows.items()} == {
        "café crème": ("completed", True),
        "corrupt": ("error", None),
        "external": ("completed", None),
        "symbolic": ("completed", None),
        "huge input": ("error", None),
        "huge output": ("error", None),
    }
    assert "corrupt/test_data_set_0/output_0.pb" in rows["corrupt"]["error"]
    assert "memory" in rows["huge input"]["error"] and "memory" in rows["huge output"]["error"]
    assert rows["symbolic"]["input_shapes"] == [{"x": [4, 1]}]
    assert "default to 1: m." in shown.stderr


def test_own_models_are_tuned_on_equal_inputs():
    save_model(unary_model(shape=["n"]), Path("bare.onnx"))
    write_abs_case(Path("folder"))
    report = run_json(
        *(*QUICK, "--cases", "bare.onnx", "--cases", "folder", "--dim", "n=50000", "--no-confirm"),
        *("--kernel", "Abs", "--dtype", "FLOAT", "--impl", "portable"),
        *("--parameter", "parallel.minimum_elements=default,1000"),
    )
    assert report["counts"] == {"completed": 4}
    assert len({row["case_hash"] for row in report["cases"]}) == 2
    assert report["tuning_comparison"]["cases_using_kernel"] == 2


def test_saved_models_are_whole_distinct_and_read_back():
    for folder, weight in ("old", 1), ("new", 2):
        save_model(weighted_model(floats(weight)), Path(folder, "net.onnx"), "weights")
    first = run_json(
        *(*QUICK, "--cases", "old", "--cases", "new", "--source", "node"),
        *("--regex", "^net|^test_not_2d$", "--save-models", "saved"),
    )
    assert set(by_name(first)) == {"net@old", "net@new", "test_not_2d"}
    for name, weight in ("net@old", 1), ("net@new", 2):
        (weights,) = onnx.load(f"saved/{name}.onnx").graph.initializer
        assert np.array_equal(onnx.numpy_helper.to_array(weights), [weight])
    again = by_name(run_json(*QUICK, "--cases", "saved"))
    for name, row in by_name(first).items():
        assert (again[name]["status"], again[name]["input_shapes"]) == (
            "completed",
            row["input_shapes"],
        )
