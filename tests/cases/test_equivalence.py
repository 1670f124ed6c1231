import os
import shutil
import subprocess
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from onnx import helper, numpy_helper

from onnx_light.cases.corpus import equivalence
from onnx_light.cases.corpus.equivalence import compare_corpora
from onnx_light.cases.corpus.ulp import special_values_differ, ulp_distance
from onnx_light.errors import UsageError
from support.cli import parse_strictly, run_cli, run_json
from support.needs import missing
from support.own_cases import (
    FLOAT,
    floats,
    make_model,
    save_model,
    unary_model,
    weighted_model,
    write_abs_case,
    write_case,
)

TYPES = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64]
CLASSES = "identical", "ulp", "different", "missing", "extra"


def step(array, units):
    return (array.view(f"i{array.itemsize}") + units).view(array.dtype)


@pytest.mark.parametrize("dtype", TYPES)
def test_ulp_distance_counts_representable_numbers(dtype):
    def distance(a, b):
        return int(ulp_distance(np.array(a, dtype), np.array(b, dtype)))

    limits = ml_dtypes.finfo(dtype)
    tiny, largest = limits.smallest_subnormal, limits.max
    assert distance(0.0, -0.0) == 0
    assert distance(1, 1 + float(limits.eps)) == distance(-1 - float(limits.eps), -1) == 1
    assert distance(tiny, -tiny) == 2
    assert distance(1, 2) == 2**limits.nmant
    assert distance(-largest, largest) == 2 * int(np.array(largest).view(f"u{limits.bits // 8}"))
    assert distance(np.nan, -np.nan) == 0


@pytest.mark.parametrize("dtype", TYPES)
def test_adjacent_bits_do_not_make_special_values_close(dtype):
    infinity = np.array([np.inf], dtype)
    assert special_values_differ(step(infinity, -1), infinity).all()
    assert special_values_differ(infinity, step(infinity, 1)).all()
    assert special_values_differ(infinity, -infinity).all()
    assert not special_values_differ(infinity, infinity).any()


def classify(tmp_path, ours, theirs, model=None):
    for side, value in ("a", ours), ("b", theirs):
        write_case(tmp_path / side / "case", model or unary_model(), ([floats(1)], [value]))
    return only_class(tmp_path)


def only_class(tmp_path):
    result = compare_corpora(tmp_path / "a", tmp_path / "b", 4)
    (name,) = [name for name in CLASSES if getattr(result, name)]
    assert result.exit_code == (name == "different")
    return f"{name}: {result.reasons.get('case')}"


@pytest.mark.parametrize(
    ("ours", "theirs", "verdict", "words"),
    [
        (floats(1, np.nan), floats(1, np.nan), "identical", ""),
        (step(floats(1), 4), floats(1), "ulp", "4 ULP"),
        (step(floats(1), 5), floats(1), "different", "5 ULP"),
        (floats(0), floats(-0.0), "ulp", "sign of a zero"),
        (floats(1), helper.make_tensor("", FLOAT, [1], [1]), "ulp", "encoded differently"),
        (step(floats(1, 1), 1).view("F"), floats(1, 1).view("F"), "ulp", "1 ULP"),
        (step(floats(np.inf), -1), floats(np.inf), "different", "against inf"),
        (step(floats(np.inf), 1), floats(np.inf), "different", "nan against inf"),
        (np.array([2**60]), np.array([2**60 + 1]), "different", "elements differ"),
        (floats(1), np.ones(1), "different", "type"),
        (floats(1), floats(1).reshape(()), "different", "shape"),
        (floats(1), numpy_helper.from_array(floats(1), "z"), "different", "name"),
        (*(np.array([x], ml_dtypes.float8_e5m2) for x in (1, 1.25)), "different", "differ"),
    ],
)
def test_a_changed_value_is_classed_with_its_reason(tmp_path, ours, theirs, verdict, words):
    outcome = classify(tmp_path, ours, theirs)
    assert outcome.startswith(verdict) and words in outcome


def test_the_band_reaches_into_sequences(tmp_path):
    sequence = helper.make_sequence_type_proto(helper.make_tensor_type_proto(FLOAT, None))
    model = make_model([], {"x": (FLOAT, [1])}, {"y": sequence})
    values = [numpy_helper.from_list([floats(1), step(floats(2), units)]) for units in (0, 2)]
    assert classify(tmp_path, *values, model).startswith("ulp: test_data_set_0/output_0.pb: item 1")


@pytest.mark.parametrize(
    ("file", "content", "words"),
    [
        ("model.onnx", unary_model("Neg").SerializeToString(), "op_type ('Neg' against 'Abs')"),
        ("model.onnx", b"\x08", "not a whole ONNX model"),
        ("data.json", b'{"rtol": 1}', "rtol"),
        ("test_data_set_0/input_1.pb", b"", "input_1.pb is only in"),
        ("test_data_set_0/output_0.pb", b"\xff", "not a valid tensor"),
    ],
)
def test_a_changed_file_is_different(tmp_path, file, content, words):
    write_abs_case(tmp_path / "b" / "case")
    (write_abs_case(tmp_path / "a" / "case") / file).write_bytes(content)
    outcome = only_class(tmp_path)
    assert outcome.startswith("different") and words in outcome


def test_changed_external_data_is_a_changed_model(tmp_path):
    for side, weight in ("a", 1), ("b", 2):
        save_model(weighted_model(floats(weight)), tmp_path / side / "case/model.onnx", "weights")
    assert "external data" in only_class(tmp_path)


def test_the_command_lists_each_class_and_known_failures_excuse_them(sandbox):
    for name in "same", "close", "wrong", "gone":
        write_abs_case(sandbox / "b" / name)
    for name, last in ("same", 3), ("close", 3.0000002), ("wrong", 4), ("new", 3):
        write_abs_case(sandbox / "a" / name, (1, 2, last))
    (sandbox / "a" / "__pycache__").mkdir()
    result = run_json("corpus", "compare", "a", "b", expect=1)
    assert [result[name] for name in CLASSES] == [["same"], ["close"], ["wrong"], ["gone"], ["new"]]

    Path("known.txt").write_text("wrong|gone|new  # on purpose\nsame  # mended since\n")
    shown = run_cli("corpus", "compare", "a", "b", "--known-failures", "known.txt")
    assert "known: on purpose" in shown.stdout
    assert "'same' is stale" in shown.stderr


def test_the_proof_retires_only_after_the_named_paths_are_checked(tmp_path, monkeypatch):
    monkeypatch.setattr(equivalence, "package_folder", lambda name: tmp_path / name)
    good = write_abs_case(tmp_path / "a" / "case").parent
    (empty := tmp_path / "empty").mkdir()
    for a, b in (empty, None), (tmp_path / "absent", None), (good, empty), (good, empty / "absent"):
        with pytest.raises(UsageError, match=r"is empty|does not exist"):
            compare_corpora(a, b, 4)
    retired = compare_corpora(good, None, 4)
    assert (retired.retired, retired.exit_code, retired.identical) == (True, 0, [])

    shutil.copytree(good, tmp_path / "onnx/backend/test/data/node")
    assert compare_corpora(good, None, 4).identical == ["case"]


def test_we_write_what_onnx_1_22_shipped(sandbox):
    if not os.environ.get("ONNX_LIGHT_PROOF_PYTHON"):
        missing("onnx 1.22.0: export ONNX_LIGHT_PROOF_PYTHON=$(scripts/prove-corpus --setup)")
    proof = subprocess.run(
        [Path(__file__).parents[2] / "scripts" / "prove-corpus", "--json"],
        env=os.environ | {"PYTHON": sys.executable},
        capture_output=True,
        text=True,
    )
    assert proof.returncode == 0, proof.stderr
    result = parse_strictly(proof.stdout)
    assert sum(len(result[name]) for name in CLASSES) == 1765
    assert len(result["identical"]) >= 1740
    assert set(result["different"]) <= {"test_image_decoder_decode_jpeg2k_rgb"}
