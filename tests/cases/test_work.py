import numpy as np
import onnx
import pytest

from onnx_light.cases.builtin import builtin_cases
from onnx_light.cases.case import Case, DataSet
from onnx_light.cases.seeded.inputs import seeded_inputs
from onnx_light.cases.work.counts import case_work
from onnx_light.cases.work.tracing import Trace

CONV = {"channels": 3, "height": 8, "width": 6, "filters": 5, "stride": 2}
CAUSAL = {"kv_heads": 2, "group": 3, "tokens": 4, "head_size": 8}


@pytest.mark.parametrize(
    ("name", "dims", "flops", "elements"),
    [
        ("gemm", {"M": 2, "N": 3, "K": 5}, 2 * 2 * 3 * 5, 10 + 15 + 3 + 6),
        ("gemm_transposed_a", {"M": 2, "N": 3, "K": 5}, 2 * 2 * 3 * 5, 10 + 15 + 3 + 6),
        ("add", {"n": 7}, 7, 3 * 7),
        ("reducesum", {"rows": 3, "columns": 4}, 12, 12 + 2 + 3),
        ("conv", CONV, 2 * (5 * 4 * 3) * 27, 144 + 5 * 27 + 5 + 60),
        ("attention_causal", CAUSAL, 2 * 6 * (1 + 2 + 3 + 4) * 16, (6 + 2 + 2 + 6) * 32),
    ],
)
def test_a_kernels_work_is_what_its_shapes_give(name, dims, flops, elements):
    case = builtin_cases()[f"test_cc_{name}_benchmark"].at(dims).materialize()
    assert case_work(case) == (flops, 4 * elements, None)


def bare(text, dims, **weights):
    model = onnx.parser.parse_model(f'<opset_import: ["": 18, "com.microsoft": 1]> g {text}')
    for name, shape in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(shape, "f"), name))
    return Case("", model, [DataSet(seeded_inputs(model, dims, "", 0), None)])


def test_a_model_is_followed_through_computed_shapes_and_onnxruntimes_operators():
    case = bare(
        """(int64[b, s] ids) => (float[b, s, 6] y) <int64[1] four = {4}> {
        y = MatMul(again, turned)
        rows = Gather(table, ids)  gelu = com.microsoft.FastGelu(rows)  size = Shape(ids)
        shape = Concat<axis=0>(size, four)  again = Reshape(gelu, shape)  turned = Neg(w) }""",
        {"b": 2, "s": 5},
        table=(1000, 4),
        w=(4, 6),
    )
    assert case_work(case) == (40 + 2 * 60 * 4, 8 * 10 + 8 + 4 * (40 + 24 + 60), 2)


def test_what_the_shapes_do_not_tell_is_unknown():
    case = bare("(float[3] x) => (float[1, n] y) { i = NonZero(x)  y = Cast<to=1>(i) }", {})
    case.data_sets[0].inputs["x"] = np.ones(1000, np.float32)
    assert case_work(case) == (None, None, None)


def test_traced_shapes_are_those_of_the_real_outputs():
    traced = 0
    for declared in builtin_cases().values():
        if not declared.benchmark and (declared.kind == "model" or declared.tag == "com.microsoft"):
            case = declared.materialize()
            (data,) = case.data_sets
            shapes = Trace(case.model, data.inputs).shapes(
                [o.name for o in case.model.graph.output]
            )
            for shape, output in zip(shapes, data.expected, strict=True):
                assert shape in (None, np.shape(output)), case.name
                traced += shape is not None
    assert traced
