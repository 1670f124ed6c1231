"""Models and case folders like those that users bring."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

FLOAT, INT64 = TensorProto.FLOAT, TensorProto.INT64


def make_model(nodes, inputs, outputs, initializers=None, opset=21):
    """`inputs` and `outputs` map a name to (element type, shape), or to a TypeProto."""

    def declare(values):
        return [
            helper.make_value_info(name, kind)
            if isinstance(kind, onnx.TypeProto)
            else helper.make_tensor_value_info(name, *kind)
            for name, kind in values.items()
        ]

    tensors = [numpy_helper.from_array(array, name) for name, array in (initializers or {}).items()]
    graph = helper.make_graph(nodes, "graph", declare(inputs), declare(outputs), tensors)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


def unary_model(operator="Abs", shape=(3,), element_type=FLOAT):
    node = helper.make_node(operator, ["x"], ["y"])
    return make_model([node], {"x": (element_type, shape)}, {"y": (element_type, shape)})


def weighted_model(weights):
    """y = x + w."""
    declared = FLOAT, weights.shape
    node = helper.make_node("Add", ["x", "w"], ["y"])
    return make_model([node], {"x": declared}, {"y": declared}, {"w": weights})


def save_model(model, path, external=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    if external:
        onnx.save(model, path, save_as_external_data=True, location=external, size_threshold=0)
    else:
        path.write_bytes(model.SerializeToString())
    return path


def write_case(folder, model, *data_sets, model_name="model.onnx"):
    """Each data set is (inputs, outputs); arrays are written without a name."""
    save_model(model, folder / model_name)
    for number, data_set in enumerate(data_sets):
        (directory := folder / f"test_data_set_{number}").mkdir()
        for role, values in zip(("input", "output"), data_set, strict=True):
            for index, value in enumerate(values):
                proto = numpy_helper.from_array(value) if isinstance(value, np.ndarray) else value
                (directory / f"{role}_{index}.pb").write_bytes(proto.SerializeToString())
    return folder


def floats(*values):
    return np.array(values, np.float32)


def write_abs_case(folder, expected=(1, 2, 3), **keywords):
    return write_case(folder, unary_model(), ([floats(-1, 2, -3)], [floats(*expected)]), **keywords)


def snapshot(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
