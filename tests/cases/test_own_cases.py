import os
import shutil

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from onnx_light.cases.axes import parse_dims
from onnx_light.cases.layout import CaseError
from onnx_light.cases.loading import load_case
from onnx_light.cases.selection import select_cases
from onnx_light.errors import TooFewCasesError, UsageError
from onnx_light.records.run import CaseQuery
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


def select(*paths, dims=(), **query):
    return select_cases(CaseQuery(paths=tuple(map(str, paths)), dims=parse_dims(dims), **query))


def names(*paths, **query):
    return [case.name for case in select(*paths, **query).cases]


def load(path, **query):
    (ref,) = select(path, **query).cases
    return load_case(ref)


def test_cases_are_found_among_stray_files_and_links(tmp_path):
    write_abs_case(tmp_path / "mon café", model_name="Réseau.ONNX")
    write_abs_case(tmp_path / "group" / "deeper")
    save_model(unary_model(), tmp_path / "bare.v2.onnx")
    save_model(unary_model(), tmp_path / "export" / "model.onnx")
    for stray in "README", "._bare.onnx", "mon café/._x.onnx", "mon café/test_data_set_0/a.txt":
        (tmp_path / stray).write_text("stray")
    (tmp_path / "group" / "loop").symlink_to(tmp_path)
    cases = select(tmp_path, tmp_path / "mon café", mode="benchmark").cases
    assert [case.name for case in cases] == ["bare.v2", "export", "deeper", "mon café"]
    assert names(tmp_path / "export" / "model.onnx") == ["model"]
    assert all(load_case(case).model.graph.node[0].op_type == "Abs" for case in cases)


def test_a_name_that_is_not_unicode_still_loads(tmp_path):
    write_abs_case(tmp_path / os.fsdecode(b"caf\xe9\n"))
    assert load(tmp_path).name == "caf\ufffd\ufffd"


def test_equal_names_are_told_apart_by_their_folders(tmp_path):
    for folder in "old/x", "new/x", "a/same/y", "b/same/y", "mine/test_cc_abs":
        write_abs_case(tmp_path / folder)
    assert names(tmp_path, regex="^[xy]") == ["y@a.same", "y@b.same", "x@new", "x@old"]
    both = names(tmp_path, source="builtin", regex="^test_cc_abs(@|$)")
    assert both == ["test_cc_abs", "test_cc_abs@mine"]
    save_model(unary_model(), tmp_path / "old" / "x.onnx")
    assert len(set(names(tmp_path / "old"))) == 2


def test_a_missing_path_is_bad_usage_and_an_empty_one_trips_the_wire(tmp_path):
    good = write_abs_case(tmp_path / "good")
    (tmp_path / "empty").mkdir()
    with pytest.raises(UsageError, match="does not exist"):
        select(tmp_path / "absent")
    with pytest.raises(UsageError, match="neither a folder nor"):
        select(good / "test_data_set_0" / "input_0.pb")
    with pytest.raises(TooFewCasesError, match="holds 0 cases"):
        select(good, tmp_path / "empty")


def test_data_sets_come_in_numeric_order_with_their_tolerances(tmp_path):
    data_sets = [([floats(n)], [floats(n)]) for n in range(12)]
    write_case(tmp_path, unary_model(shape=[1]), *data_sets)
    (tmp_path / "data.json").write_text('{"RTOL": "0.25", "url": "x"}', "utf-8-sig")
    case = load(tmp_path)
    assert [data_set.inputs["x"][0] for data_set in case.data_sets] == list(range(12))
    assert case.tolerance == (0.25, 1e-7)


def test_an_initialiser_listed_as_an_input_needs_no_file_but_may_have_one(tmp_path):
    model = weighted_model(floats(5))
    model.graph.input.insert(0, helper.make_tensor_value_info("w", FLOAT, [1]))
    named = [numpy_helper.from_array(floats(v), name) for name, v in (("x", 1), ("w", 2))]
    write_case(tmp_path, model, ([floats(1)], []), ([floats(2), floats(1)], []), (named, []))
    data_sets = load(tmp_path).data_sets
    assert [d.inputs for d in data_sets] == [{"x": 1}, {"w": 2, "x": 1}, {"w": 2, "x": 1}]
    assert data_sets[0].expected is None


def tensor_bytes(array):
    return numpy_helper.from_array(array).SerializeToString()


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("model.onnx", None),
        ("model.onnx", b""),
        ("model.onnx", unary_model().SerializeToString()[:40]),
        ("data.json", b"{"),
        ("data.json", b'{"rtol": -1}'),
        ("test_data_set_0/input_0.pb", None),
        ("test_data_set_0/input_0.pb", b""),
        ("test_data_set_0/input_0.pb", tensor_bytes(floats(1, 2, 3))[:-2]),
        ("test_data_set_0/input_0.pb", tensor_bytes(floats(1, 2))),
        ("test_data_set_0/input_0.pb", tensor_bytes(np.ones(3))),
        ("test_data_set_0/input_1.pb", tensor_bytes(floats(1))),
        ("test_data_set_0/output_0.pb", onnx.TensorProto(dims=[2**50], data_type=22)),
        ("test_data_set_0/output_1.pb", tensor_bytes(floats(1))),
    ],
)
def test_a_corrupt_case_is_selected_and_then_names_its_file(tmp_path, file, content):
    path = write_abs_case(tmp_path) / file
    path.unlink(missing_ok=True)
    if content is not None:
        path.write_bytes(content if isinstance(content, bytes) else content.SerializeToString())
    (ref,) = select(tmp_path).cases
    with pytest.raises(CaseError) as failure:
        load_case(ref)
    assert str(path) in str(failure.value)


def test_external_data_is_brought_inside_the_model(tmp_path):
    path = save_model(weighted_model(floats(1, 2, 3)), tmp_path / "m.onnx", "poids é.bin")
    (weights,) = load(path).model.graph.initializer
    assert numpy_helper.to_array(weights).tolist() == [1, 2, 3]
    os.truncate(tmp_path / "poids é.bin", 8)
    with pytest.raises(CaseError, match=r"poids é\.bin has 8 bytes"):
        load(path)


@pytest.mark.parametrize("location", ["../private", "sub/../../private", "{absolute}", "link"])
@pytest.mark.parametrize("place", ["initialiser", "branch", "input file"])
def test_external_data_cannot_point_outside_the_folder(tmp_path, location, place):
    (tmp_path / "private").write_bytes(floats(1, 2, 3).tobytes())
    tensor = onnx.TensorProto(name="w", dims=[3], data_type=FLOAT, data_location="EXTERNAL")
    tensor.external_data.add(key="location", value=location.format(absolute=tmp_path / "private"))
    model = unary_model()
    if place == "initialiser":
        model.graph.initializer.append(tensor)
    elif place == "branch":
        body = helper.make_graph(
            [helper.make_node("Constant", [], ["w"], value=tensor)], "", [], []
        )
        model.graph.node.append(helper.make_node("If", ["c"], ["z"], then_branch=body))
    inputs = [tensor if place == "input file" else floats(1, 2, 3)]
    folder = write_case(tmp_path / "case", model, (inputs, []))
    for holder in folder, folder / "test_data_set_0":
        (holder / "link").symlink_to(tmp_path / "private")
    with pytest.raises(CaseError, match="outside its folder"):
        load(folder)


def test_dimensions_come_from_dim_and_defaulted_ones_are_named(tmp_path):
    path = save_model(unary_model(shape=["batch", "past + 1", None, 2]), tmp_path / "m.onnx")
    selection = select(path, dims=(" past = 4",))
    assert "default to 1: batch, x:2." in selection.warnings[0]
    assert load_case(selection.cases[0]).data_sets[0].inputs["x"].shape == (1, 5, 1, 2)
    assert not select(path, dims=("past=0", "batch=2", "x:2=3")).warnings
    for dims, words in [
        (["bacth=2"], "Did you mean batch"),
        (["batch"], "NAME=N"),
        (["batch=-1"], "NAME=N"),
        (["batch=1", "batch=2"], "Keep one"),
    ]:
        with pytest.raises(UsageError, match=words):
            select(path, dims=tuple(dims))


def test_several_models_beside_data_sets_are_not_guessed_between(tmp_path):
    write_abs_case(tmp_path, model_name="a.onnx")
    shutil.copy(tmp_path / "a.onnx", tmp_path / "b.onnx")
    with pytest.raises(CaseError, match=r"a\.onnx, b\.onnx"):
        load(tmp_path)


def test_a_graph_of_several_nodes_is_a_model(tmp_path):
    nodes = [helper.make_node("Neg", ["x"], ["t"]), helper.make_node("Abs", ["t"], ["y"])]
    save_model(make_model(nodes, {"x": (FLOAT, [1])}, {"y": (FLOAT, [1])}), tmp_path / "m.onnx")
    (ref,) = select(tmp_path).cases
    assert (ref.kind, ref.operators) == ("model", ("Abs", "Neg"))
