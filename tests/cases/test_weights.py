import mmap
import os
import random

import numpy as np
import onnx
import pytest
from google.protobuf.message import DecodeError
from onnx import helper, numpy_helper

import onnx_light
from onnx_light.cases.case import Case
from onnx_light.cases.folders import read_case
from onnx_light.cases.identity import case_hash
from onnx_light.cases.layout import CaseError
from onnx_light.cases.protos import read_model
from onnx_light.cases.skimming import skim
from onnx_light.cases.weights import tensor_array, with_data_inside

WEIGHTS = np.arange(4096, dtype=np.float32)


def saved(folder, *arrays):
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 21]> g (float[4096] x) => (float[4096] y)'
        "{ y = Add(x, w0) }"
    )
    for index, array in enumerate(arrays):
        model.graph.initializer.append(numpy_helper.from_array(array, f"w{index}"))
    folder.mkdir(exist_ok=True)
    options = {"save_as_external_data": True, "location": "data", "size_threshold": 0}
    onnx.save(with_data_inside(model), folder / "m.onnx", **options)
    return model, folder / "m.onnx"


def test_large_weights_are_mapped_and_hash_as_if_they_were_inside(tmp_path):
    packed = (np.arange(10_001) % 16).astype(
        helper.tensor_dtype_to_np_dtype(onnx.TensorProto.UINT4)
    )
    arrays = WEIGHTS, packed, WEIGHTS + 1, np.ones(2, np.int64)
    whole, path = saved(tmp_path / "50% é", *arrays)
    model = read_model(path)
    assert model.ByteSize() < 2000
    found = [tensor_array(tensor) for tensor in model.graph.initializer]
    for array, wanted in zip(found, arrays, strict=True):
        assert array.flags.aligned
        np.testing.assert_array_equal(array, wanted, strict=True)
    assert isinstance(found[0].base.base.obj, mmap.mmap)
    assert with_data_inside(model) == whole
    assert case_hash(Case("", model, [])) == case_hash(Case("", whole, []))


def test_weights_inside_a_large_file_are_read_only_when_needed_and_never_mapped(tmp_path):
    whole, _ = saved(tmp_path, WEIGHTS, np.ones(300_000, np.float32), np.ones(9000, np.uint8))
    whole.graph.initializer[1].data_location = onnx.TensorProto.DEFAULT
    whole.graph.initializer.append(numpy_helper.from_array(np.array(["a"] * 5000, object), "s"))
    onnx.save(whole, path := tmp_path / "whole.onnx")
    model = read_model(path)
    assert model.ByteSize() < 20_000
    assert with_data_inside(model) == whole
    assert case_hash(Case("", model, [])) == case_hash(Case("", whole, []))
    evaluator = onnx_light.Evaluator(path, 1)
    path.write_bytes(b"exported again")
    np.testing.assert_array_equal(evaluator.run(None, {"x": WEIGHTS})[0], 2 * WEIGHTS)
    with pytest.raises(CaseError, match="changed while its model was in use"):
        tensor_array(model.graph.initializer[0])


def test_skimming_a_damaged_file_agrees_with_parsing_it(tmp_path):
    data, rng = saved(tmp_path, WEIGHTS[:9], WEIGHTS[:2])[0].SerializeToString(), random.Random(0)
    for _ in range(500):
        damaged = bytearray(data[: rng.choice([len(data), rng.randrange(1, len(data))])])
        damaged[rng.randrange(len(damaged))] = rng.randrange(256)
        try:
            model, left_out = skim(bytes(damaged), 16)
        except (ValueError, DecodeError):
            continue
        for index, (offset, length) in left_out.items():
            model.graph.initializer[index].raw_data = bytes(damaged[offset : offset + length])
        assert model == onnx.ModelProto.FromString(bytes(damaged))


def test_a_model_over_2_gib_is_read_without_its_weights(tmp_path):
    _, path = saved(tmp_path, WEIGHTS)
    model = onnx.load(path, load_external_data=False)
    table = model.graph.initializer.add(name="table", dims=[2**20, 1024], data_type=1)
    table.data_location = table.EXTERNAL
    table.external_data.add(key="location", value="data")
    os.truncate(tmp_path / "data", 2**32)
    path.write_bytes(model.SerializeToString())
    case = read_case("large", path, {})
    assert tensor_array(case.model.graph.initializer[1])[-1, -1] == 0
    with pytest.raises(CaseError, match="too much for one ONNX file"):
        with_data_inside(case.model)


def test_a_basepath_that_a_model_brings_leads_nowhere(tmp_path):
    _, path = saved(tmp_path / "private", WEIGHTS)
    model = onnx.load(path, load_external_data=False)
    model.graph.initializer[0].external_data.add(key="basepath", value=str(path.parent))
    with pytest.raises(ValueError, match="in another file"):
        tensor_array(model.graph.initializer[0])
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    (tmp_path / "data").write_bytes((-WEIGHTS).tobytes())
    assert tensor_array(read_model(tmp_path / "m.onnx").graph.initializer[0])[1] == -1


def test_evaluator_follows_the_links_of_a_download_cache(tmp_path):
    _, path = saved(tmp_path / "blobs", WEIGHTS)
    (tmp_path / "snapshot").mkdir()
    (tmp_path / "snapshot/model.onnx").symlink_to(path)
    (tmp_path / "snapshot/data").symlink_to((path.parent / "data").rename(path.parent / "5f"))
    (y,) = onnx_light.Evaluator(tmp_path / "snapshot/model.onnx", 1).run(None, {"x": WEIGHTS})
    np.testing.assert_array_equal(y, 2 * WEIGHTS)
