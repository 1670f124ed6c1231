import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator

from onnx_light.cases.layout import CaseError
from onnx_light.cases.loading import load_case
from onnx_light.cases.seeded.inputs import seeded_inputs
from onnx_light.cases.selection import select_cases
from onnx_light.records.run import CaseQuery
from support.own_cases import FLOAT, INT64, make_model, unary_model

CONFIGURED = (
    "acosh|affine_grid|batchnorm|center_crop_pad|constantofshape|constant_pad|cumsum|div|expand|"
    "gather|gathernd|log|lstm|mod|nllloss|onehot|pow|range|reduce_sum|reshape|resize_upsample|"
    "reversesequence|rotary_embedding|scatter|scatternd|slice|split|sqrt|squeeze|tile|top_k|"
    "unsqueeze"
)


def test_inputs_follow_from_the_name_and_the_seed():
    def made(name, seed):
        return seeded_inputs(unary_model(shape=[50]), {}, name, seed)["x"].tobytes()

    assert made("a", 0) == made("a", 0)
    assert len({made("a", 0), made("a", 1), made("b", 0)}) == 3


def test_node_models_without_their_data_run_to_finite_outputs_of_the_declared_shape():
    query = CaseQuery(
        source="node",
        regex=f"^test_({CONFIGURED})(_|$)",
        exclude="expanded|not_larger|not_smaller|^test_scatter_with",
    )
    refs = select_cases(query).cases
    assert len(refs) > 200
    for ref in refs:
        case = load_case(ref)
        output = ReferenceEvaluator(case.model).run(None, seeded_inputs(case.model, {}, "x", 0))[0]
        expected = case.data_sets[0].expected[0]
        if isinstance(expected, np.ndarray):
            assert output.shape == expected.shape, ref.name
            assert output.dtype.kind != "f" or np.isfinite(output).all(), ref.name


def test_token_ids_cover_the_smallest_table_they_reach_and_masks_hide_nothing():
    nodes = [
        helper.make_node("Cast", ["ids"], ["wide"], to=INT64),
        helper.make_node("Flatten", ["wide"], ["flat"]),
        helper.make_node("Gather", ["large", "flat"], ["a"]),
        helper.make_node("Transpose", ["small"], ["table"]),
        helper.make_node("Gather", ["table", "ids"], ["b"]),
    ]
    shape = ["batch", 500]
    model = make_model(
        nodes,
        {"ids": (TensorProto.INT32, shape), "attention_mask": (INT64, shape)},
        {"a": (FLOAT, None), "b": (FLOAT, None)},
        {"large": np.zeros((90, 4), np.float32), "small": np.zeros((4, 30), np.float32)},
    )
    inputs = seeded_inputs(model, {"batch": 2}, "bert", 0)
    assert set(inputs["ids"].flat) == set(range(30))
    assert inputs["attention_mask"].shape == (2, 500) and inputs["attention_mask"].all()


def test_a_shape_input_is_valid_where_the_output_shape_is_unknown():
    node = helper.make_node("Reshape", ["x", "shape"], ["y"])
    model = make_model(
        [node], {"x": (FLOAT, ["n", 3]), "shape": (INT64, [3])}, {"y": (FLOAT, None)}
    )
    assert ReferenceEvaluator(model).run(None, seeded_inputs(model, {"n": 7}, "", 0))[0].size == 21


@pytest.mark.parametrize("element_type", sorted(helper.get_all_tensor_dtypes()))
def test_every_element_type_can_be_made(element_type):
    x = seeded_inputs(unary_model("Identity", [8, 8], element_type), {}, "", 0)["x"]
    assert (x.dtype, x.shape) == (helper.tensor_dtype_to_np_dtype(element_type), (8, 8))
    assert len(set(x.ravel().tolist())) > 1


def test_absurd_inputs_are_refused_before_they_are_allocated():
    with pytest.raises(CaseError, match=r"MiB of memory \('x' has the shape \[1000000000000, 9\]"):
        seeded_inputs(unary_model(shape=["n", 9]), {"n": 10**12}, "", 0)
