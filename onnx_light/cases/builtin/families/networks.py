"""The nine image classifiers that ship in the onnx package, read from where it is installed."""

from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from onnx_light.cases.builtin.declare import ModelCase
from onnx_light.cases.case import Value

__all__ = ["CASES", "NETWORKS", "load_network", "shipped_output"]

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
_IN_ALL = "ConstantOfShape Conv MaxPool Relu"
# A slow machine does not set these up and sample them five times within the default timeout.
_BIG = ("bvlc_alexnet", "densenet121", "inception_v2", "resnet50", "vgg19", "zfnet512")

NETWORKS = tuple(_OPERATORS)


def load_network(name: str) -> tuple[onnx.ModelProto, dict[str, Value]]:
    """The model, and the input for which onnx ships its output: a ramp from 0 to 1."""
    model = onnx.load(_FOLDER / f"light_{name}.onnx")
    # Before IR version 4, the initialisers had to be listed as inputs too.
    constants = {each.name for each in model.graph.initializer}
    (image,) = (each for each in model.graph.input if each.name not in constants)
    del model.graph.input[:]
    model.graph.input.append(image)
    model.ir_version = max(model.ir_version, 4)
    shape = [dim.dim_value for dim in image.type.tensor_type.shape.dim]
    ramp = np.arange(np.prod(shape)).reshape(shape) / np.prod(shape)
    return model, {image.name: ramp.astype(np.float32)}


def shipped_output(name: str) -> np.ndarray:
    return numpy_helper.to_array(onnx.load_tensor(_FOLDER / f"light_{name}_output_0.pb"))


def _case(name: str) -> ModelCase:
    return ModelCase(
        name=f"test_cc_light_{name}{'_big' * (name in _BIG)}_benchmark",
        benchmark=True,
        operators=tuple(sorted(f"{_IN_ALL} {_OPERATORS[name]}".split())),
        build=lambda _: load_network(name),
        oracle=lambda _: shipped_output(name),
    )


CASES = [_case(name) for name in NETWORKS if (_FOLDER / f"light_{name}.onnx").exists()]
