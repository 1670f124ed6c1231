"""A case's data is read as it was meant, or refused by name."""

import shutil

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from onnx_light.cases.discovery import discover_cases
from onnx_light.cases.layout import CaseError, case_files
from onnx_light.cases.loading import load_case
from onnx_light.cases.saving import serialize_model
from onnx_light.cases.seeded.hints import read_hints
from onnx_light.cases.seeded.inputs import seeded_inputs
from support.own_cases import floats, unary_model, write_abs_case, write_case

OUTPUT = "test_data_set_0/output_0.pb"


def load(folder):
    (ref,) = discover_cases([str(folder)])
    return load_case(ref)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (OUTPUT, "test_data_set_0/output0.pb"),
        (OUTPUT, "test_data_set_0/output_0 (1).pb"),
        (OUTPUT, "test_data_set_0/output_0.pb.bak"),
        (OUTPUT, "test_data_set_0/y.npy"),
        (OUTPUT, "test_data_set_0/expected/output_0.pb"),
        (OUTPUT, "output_0.pb"),
        (OUTPUT, "expected/output_0.pb"),
        ("test_data_set_0", "test_data_0"),
        ("test_data_set_0", "test_data_set"),
        ("test_data_set_0", "samples"),
        (OUTPUT, "test_data_set_0/golden/output_0.pb"),
    ],
)
def test_misplaced_data_is_refused_by_name_and_would_travel_to_a_farm(tmp_path, old, new):
    folder = write_abs_case(tmp_path / "case")
    (folder / new).parent.mkdir(exist_ok=True)
    (folder / old).rename(folder / new)
    with pytest.raises(CaseError, match="looks like the case's data") as refusal:
        load(tmp_path)
    assert str(folder / new) in str(refusal.value)
    assert any(path.is_file() and path.is_relative_to(folder / new) for path in case_files(folder))


@pytest.mark.parametrize("name", ["data.json.txt", "data.json ", "test_data_set_0/data.json"])
def test_a_misplaced_tolerance_is_refused_but_other_notes_are_not(tmp_path, name):
    write_abs_case(tmp_path)
    (tmp_path / name).write_text('{"source": "camera"}')
    assert load(tmp_path).tolerance is None
    (tmp_path / name).write_text('{"rtol": 1e-9}')
    with pytest.raises(CaseError, match=f"{name} looks like the case's data"):
        load(tmp_path)


def test_notes_and_the_model_zoos_copies_are_left_alone(tmp_path):
    write_abs_case(tmp_path)
    for name in "test_data_0.npz", "test_data_set_0/input.png", "README.md":
        (tmp_path / name).write_text("")
    assert load(tmp_path).data_sets[0].expected


def test_all_data_sets_have_outputs_or_none_has(tmp_path):
    write_abs_case(tmp_path)
    shutil.copytree(tmp_path / "test_data_set_0", tmp_path / "test_data_set_1")
    (tmp_path / OUTPUT).unlink()
    with pytest.raises(CaseError, match=f"{OUTPUT} is missing, though test_data_set_1 has"):
        load(tmp_path)


def test_only_a_tolerance_file_asks_for_an_element_wise_check(tmp_path):
    write_abs_case(tmp_path)
    assert load(tmp_path).tolerance is None
    (tmp_path / "Data.JSON").write_text('{"RTOL": 0.5, "url": "x"}')
    shutil.rmtree(tmp_path / "test_data_set_0")
    assert load(tmp_path).tolerance == (0.5, 1e-7)
    (tmp_path / "Data.JSON").write_text('{"rel_tol": 0.5}')
    with pytest.raises(CaseError, match="'rel_tol', which is neither"):
        load(tmp_path)


def test_bfloat16_that_was_stored_as_its_bits_is_read_as_declared(tmp_path):
    x = np.array([1.5, -2], ml_dtypes.bfloat16)
    bits = [x.view(np.uint16)]
    write_case(tmp_path, unary_model("Identity", [2], TensorProto.BFLOAT16), (bits, bits))
    (data,) = load(tmp_path).data_sets
    for value in data.inputs["x"], data.expected[0]:
        np.testing.assert_array_equal(value, x, strict=True)


def test_labels_and_a_sequence_of_maps_are_read_with_text_keys(tmp_path):
    model = unary_model()
    scores = helper.make_map_type_proto(TensorProto.STRING, model.graph.input[0].type)
    del model.graph.output[:]
    model.graph.output.append(helper.make_tensor_value_info("label", TensorProto.STRING, [1]))
    model.graph.output.append(helper.make_value_info("p", helper.make_sequence_type_proto(scores)))
    write_case(tmp_path, model, ([floats(1, 2, 3)], [np.array(["été"], object)]))
    maps = numpy_helper.from_list([{"été": 0.75}], "p")
    (tmp_path / "test_data_set_0/output_1.pb").write_bytes(maps.SerializeToString())
    label, probabilities = load(tmp_path).data_sets[0].expected
    assert (label.tolist(), probabilities) == (["été"], [{"été": 0.75}])
    assert probabilities[0]["été"].dtype == np.float32


def test_a_saved_model_keeps_a_users_shapes_and_none_of_their_data(tmp_path):
    model = onnx.parser.parse_model("""<ir_version: 9, opset_import: ["": 18]>
        g (float[n] salary, int64[2] shape, int64[300] ids, int64[1] both) => (y, z, w) {
        y = Reshape(salary, shape)  z = Add(ids, both)  w = Expand(salary, both) }""")
    salary = floats(1, 2, 3, 4, 5, 6) * 1234.5
    inputs = [salary, np.array([3, 2]), np.arange(300) + 777_000, np.array([6])]
    saved = serialize_model(load(write_case(tmp_path, model, (inputs, []))))
    again = onnx.ModelProto.FromString(saved)
    hints = read_hints(again)
    assert (list(hints.values), hints.ranges, hints.dims) == (["shape"], {}, {"n": 6})
    feeds = seeded_inputs(again, {}, "", 0)
    assert (feeds["salary"].shape, feeds["shape"].tolist()) == ((6,), [3, 2])
