from pathlib import Path

import numpy as np
import onnx
import pytest

from onnx_light.cases.case import Case, DataSet
from onnx_light.cases.loading import load_case
from onnx_light.cases.saving import model_file_name, serialize_model
from onnx_light.cases.seeded.dimensions import symbolic_dimensions
from onnx_light.cases.seeded.inputs import seeded_inputs
from onnx_light.cases.selection import select_cases
from onnx_light.cases.shapes import input_shapes
from onnx_light.records.run import CaseQuery
from support.own_cases import INT64, unary_model


@pytest.mark.parametrize("source", ["builtin", "node"])
def test_every_saved_model_passes_the_full_check_and_reads_back(source):
    for ref in select_cases(CaseQuery(source=source)).cases:
        case = load_case(ref)
        saved = serialize_model(case)
        # onnxruntime puts this operator in ONNX's own domain, where the checker refuses it.
        if "SimplifiedLayerNormalization" not in ref.operators:
            onnx.checker.check_model(saved, full_check=True)
        model = onnx.ModelProto.FromString(saved)
        assert model.graph.name == ref.name
        again = Case(ref.name, model, [DataSet(seeded_inputs(model, {}, ref.name, 0), None)])
        if not symbolic_dimensions(model.graph):
            assert input_shapes(again)[0] == input_shapes(case)[0], ref.name


def saved_with(x, shape):
    case = Case("case", unary_model("Identity", shape, INT64), [DataSet({"x": x}, None)])
    return onnx.ModelProto.FromString(serialize_model(case))


def test_small_inputs_are_kept_unless_dim_asks_for_another_size():
    model = saved_with(np.array([7, -3]), ["n"])
    assert seeded_inputs(model, {"n": 2}, "", 0)["x"].tolist() == [7, -3]
    assert seeded_inputs(model, {"n": 5}, "", 0)["x"].shape == (5,)


def test_large_integer_inputs_keep_their_range():
    model = saved_with(np.arange(5000) % 3 + 10, [5000])
    assert model.ByteSize() < 500
    assert set(seeded_inputs(model, {}, "", 0)["x"]) == {10, 11, 12}


def test_hints_of_version_1_still_read():
    model = unary_model("Identity", [2], INT64)
    hints = Path(__file__).with_name("samples").joinpath("input-hints-v1.json").read_text()
    onnx.helper.set_model_props(model, {"onnx_light.inputs": hints})
    assert seeded_inputs(model, {}, "", 0)["x"].tolist() == [7, -3]


def test_file_names_are_safe_and_distinct():
    assert model_file_name("mon café@v2") == "mon café@v2.onnx"
    names = ["a/b", "a_b", "a\\b", "../a", "..", "", "é" * 300, "é" * 301]
    files = set(map(model_file_name, names))
    assert len(files) == len(names)
    assert all("/" not in f and not f.startswith(".") and len(f.encode()) <= 255 for f in files)


def test_an_ignored_label_does_not_widen_the_range_of_labels():
    case = load_case(
        *select_cases(CaseQuery(regex="^test_nllloss_.*_negative_ii$", exclude="_NCd1_")).cases
    )
    assert case.data_sets[0].inputs["target"].min() < 0
    model = onnx.ModelProto.FromString(serialize_model(case))
    assert set(seeded_inputs(model, {}, "", 0)["target"].flat) == set(range(5))
