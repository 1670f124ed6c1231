import numpy as np
import pytest
from onnx import TensorProto, helper

from onnx_light.errors import UnsupportedError
from onnx_light.runtime.plan import Plan

X = np.arange(-13, 14, dtype=np.float32).reshape(3, 3, 3)
ROW = np.float32([1, 2, 4])


def run(op_type, opset, *inputs, **attributes):
    feeds = {f"x{index}": np.asarray(x) for index, x in enumerate(inputs)}
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feeds.items()
    ]
    node = helper.make_node(op_type, list(feeds), ["y"], **attributes)
    result = helper.make_tensor_value_info("y", TensorProto.UNDEFINED, None)
    graph = helper.make_graph([node], "graph", declared, [result])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])
    return Plan(model, threads=1).run(feeds)[0]


@pytest.mark.parametrize(
    ("axis", "shape"), [({}, (3,)), ({"axis": 0}, (3, 1, 1)), ({"axis": 1}, (3, 1))]
)
def test_opset_6_broadcasts_from_the_given_axis(axis, shape):
    np.testing.assert_array_equal(
        run("Sub", 6, X, ROW, broadcast=1, **axis), X - ROW.reshape(shape)
    )


def test_opset_6_has_one_slope_per_channel():
    np.testing.assert_array_equal(run("PRelu", 6, X, ROW), np.where(X < 0, X * ROW[:, None], X))


def test_opset_6_gemm_keeps_its_other_attributes():
    y = run("Gemm", 6, X[0], X[1], ROW, broadcast=1, transB=1)
    np.testing.assert_array_equal(y, X[0] @ X[1].T + ROW)


def test_opset_6_normalises_only_in_test_mode():
    inputs = X, ROW, ROW, ROW, ROW * ROW
    np.testing.assert_allclose(run("BatchNormalization", 6, *inputs, is_test=1), X, atol=1e-3)
    with pytest.raises(UnsupportedError, match="opset 6"):
        run("BatchNormalization", 6, *inputs)


def test_a_function_body_is_not_run_on_a_type_that_its_operator_forbids():
    with pytest.raises(UnsupportedError, match=r"Range .* UINT8"):
        run("Range", 21, *np.uint8([1, 9, 2]))
