"""The nine image classifiers that ship in the onnx package, with seeded weights.

As shipped, all weights are equal, and so are all 1,000 outputs: that would hide almost any fault.
"""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from onnx_light.cases.builtin.classifiers import classify
from onnx_light.cases.builtin.declare import ModelCase
from onnx_light.cases.builtin.inputs import Uniform, uniform
from onnx_light.cases.case import Value

__all__ = ["CASES", "NETWORKS", "load_network"]

_FOLDER = Path(onnx.__file__).parent / "backend" / "test" / "data" / "light"

_OPERATORS = {
    "bvlc_alexnet": "Dropout Gemm LRN Reshape Softmax",
    "densenet121": "Add AveragePool BatchNormalization Concat GlobalAveragePool Mul Unsqueeze",
    "inception_v1": "AveragePool Concat Dropout Gemm LRN Reshape Softmax",
    "inception_v2": "Add AveragePool BatchNormalization Concat Gemm Mul Reshape Softmax Unsqueeze",
    "resnet50": "AveragePool BatchNormalization Gemm Reshape Softmax Sum",
    "shufflenet": "AveragePool BatchNormalization Concat Gemm Reshape Softmax Sum Transpose",
    "squeezenet": "Concat Dropout GlobalAveragePool Softmax",
    "vgg19": "Dropout Gemm Reshape Softmax",
    "zfnet512": "Gemm LRN Reshape Softmax",
}
_IN_ALL = "Conv MaxPool Relu"
# A slow machine does not set these up and sample them five times within the default timeout.
_BIG = ("bvlc_alexnet", "densenet121", "inception_v2", "resnet50", "vgg19", "zfnet512")
_SCALE, _VARIANCE = ("BatchNormalization", 1), ("BatchNormalization", 4)

NETWORKS = tuple(_OPERATORS)


def load_network(
    name: str, rng: np.random.Generator | None = None
) -> tuple[onnx.ModelProto, dict[str, Value]]:
    """The model, which also gives the logits if it ends in a Softmax, and an image."""
    rng = rng or np.random.default_rng(0)
    model = onnx.load(_FOLDER / f"light_{name}.onnx")
    graph = model.graph
    # Before IR version 4, the initialisers had to be listed as inputs too.
    constants = {each.name for each in graph.initializer}
    (image,) = (each for each in graph.input if each.name not in constants)
    del graph.input[:]
    graph.input.append(image)
    model.ir_version = max(model.ir_version, 4)
    _seed_weights(graph, rng)
    if graph.node[-1].op_type == "Softmax":
        graph.output.append(helper.make_value_info(graph.node[-1].input[0], graph.output[0].type))
    shape = [dim.dim_value for dim in image.type.tensor_type.shape.dim]
    return model, {image.name: uniform(*shape, low=-2, high=2)(rng)}


def _seed_weights(graph: onnx.GraphProto, rng: np.random.Generator) -> None:
    shipped = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
    shapes = {name: value.shape for name, value in shipped.items() if value.dtype.kind == "f"}
    for node in [node for node in graph.node if node.op_type == "ConstantOfShape"]:
        shapes[node.output[0]] = tuple(shipped[node.input[0]].tolist())
        graph.node.remove(node)
    readers = {name: (node, i) for node in graph.node for i, name in enumerate(node.input)}
    del graph.initializer[:]
    for name, (node, index) in readers.items():
        if name in shapes:
            reader = readers[node.output[0]][0].op_type if node.output[0] in readers else ""
            shipped[name] = _weights(shapes[name], (node.op_type, index), reader)(rng)
        if name in shipped:
            # In place: appending would copy hundreds of megabytes once more.
            value = shipped.pop(name)
            element_type = helper.np_dtype_to_tensor_dtype(value.dtype)
            tensor = graph.initializer.add(name=name, dims=value.shape, data_type=element_type)
            tensor.raw_data = value.tobytes()


def _weights(shape: tuple[int, ...], role: tuple[str, int], next_operator: str) -> Uniform:
    """Ranges that keep the signal near its size through a hundred layers."""
    if role == _SCALE and next_operator in ("Conv", "Sum"):
        return uniform(*shape, low=0.2, high=0.6)
    if role in (_SCALE, _VARIANCE) or (role[0], next_operator) == ("Unsqueeze", "Mul"):
        return uniform(*shape, low=0.5, high=1.5)
    outputs = next((size for size in shape if size > 1), 1)
    bound = math.sqrt(5 * outputs / math.prod(shape)) if len(shape) > 1 else 0.05
    return uniform(*shape, low=-bound, high=bound)


@dataclass(frozen=True, kw_only=True)
class _Network(ModelCase):
    def _expect(
        self, model: onnx.ModelProto, values: dict[str, Value], feeds: dict[str, Value]
    ) -> list[Value]:
        return classify(model, feeds)


def _case(name: str) -> ModelCase:
    return _Network(
        name=f"test_cc_light_{name}{'_big' * (name in _BIG)}_benchmark",
        benchmark=True,
        operators=tuple(sorted(f"{_IN_ALL} {_OPERATORS[name]}".split())),
        build=lambda rng: load_network(name, rng),
        own_scale=True,
    )


CASES = [_case(name) for name in NETWORKS if (_FOLDER / f"light_{name}.onnx").exists()]
