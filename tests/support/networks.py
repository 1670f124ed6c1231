"""Real networks, and runtimes that get them wrong on purpose."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import onnx
from huggingface_hub import hf_hub_download
from onnx import numpy_helper

from onnx_light import Evaluator
from onnx_light.cases.builtin.families.networks import load_network
from onnx_light.cases.case import Case, DataSet
from onnx_light.verification.oracle import open_oracle


def ours(model):
    evaluator = Evaluator(model, 1)
    return lambda feeds: evaluator.run(None, feeds)


def case_of(model, feeds, expected=None):
    """With onnxruntime's outputs as the expected ones, as users make them."""
    expected = open_oracle(model)(feeds) if expected is None else expected
    return Case("model", model, [DataSet(feeds, expected)], tolerance=None)


def parsed(text, opset=18, **weights):
    imports = f'["": {opset}, "ai.onnx.ml": 3]'
    model = onnx.parser.parse_model(f"<ir_version: 8, opset_import: {imports}> {text}")
    model.graph.initializer.extend(numpy_helper.from_array(w, n) for n, w in weights.items())
    for index, node in enumerate(model.graph.node):
        node.name = f"{node.op_type.lower()}{index}"
    return model


@cache
def minilm(file="model"):
    model = onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}.onnx"))
    ids = np.random.default_rng(0).integers(1000, 20000, (1, 24))
    feeds = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    return case_of(model, feeds)


def minilm_float16():
    from onnxruntime.transformers.float16 import convert_float_to_float16

    model = convert_float_to_float16(minilm().model, keep_io_types=True)
    return case_of(model, minilm().data_sets[0].inputs)


@cache
def squeezenet():
    """Its only output is the logits."""
    model, feeds = load_network("squeezenet")
    del model.graph.output[0]
    model.graph.node.pop()
    return case_of(onnx.version_converter.convert_version(model, 13), feeds)


@cache
def squeezenet_qdq():
    from onnxruntime.quantization import CalibrationDataReader, quantize_static

    (data,) = squeezenet().data_sets
    batches = iter([data.inputs])
    reader = type("Reader", (CalibrationDataReader,), {"get_next": lambda _: next(batches, None)})
    with tempfile.TemporaryDirectory() as folder:
        onnx.save(squeezenet().model, source := Path(folder, "float.onnx"))
        quantize_static(source, target := Path(folder, "qdq.onnx"), reader(), per_channel=True)
        return case_of(onnx.load(target), data.inputs)


def misreading(name, change):
    """Our runtime, but it takes `change(w)` for the weight `name`, in whichever model has it."""

    def open_model(model):
        copy = onnx.ModelProto()
        copy.CopyFrom(model)
        for tensor in copy.graph.initializer:
            if tensor.name == name:
                right = numpy_helper.to_array(tensor)
                tensor.CopyFrom(
                    numpy_helper.from_array(np.asarray(change(right), right.dtype), name)
                )
        return ours(copy)

    return open_model
