"""Files that bend the specification, and that onnxruntime runs."""

from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper, parser

from onnx_light import Evaluator
from onnx_light.errors import UnsupportedError
from support.graphs import parse

onnxruntime = pytest.importorskip("onnxruntime")

X = np.random.default_rng(0).standard_normal((2, 3, 4, 5), np.float32)
HEAD = "g (float[2, 3, 4, 5] x) => (float[] y)"


def agrees_with_onnxruntime(model, x=X):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    (got,), (wanted,) = (each.run(None, {"x": x}) for each in (Evaluator(model, 1), session))
    np.testing.assert_allclose(got, wanted, atol=2e-5, strict=True)


def test_nodes_may_come_in_any_order_also_around_and_within_a_branch():
    nodes = """y = If(c) <then_branch = a () => (float[] q) { q = Neg(p)  p = Mul(h, h) },
                          else_branch = b () => (float[] r) { r = Abs(x) }>
               h = Exp(x)  c = Constant<value = bool {1}>()"""
    (y,) = Evaluator(parse(f"{HEAD} {{ {nodes} }}")).run(None, {"x": X})
    np.testing.assert_allclose(y, -np.exp(2 * X), rtol=1e-5)


def test_a_cycle_is_refused():
    with pytest.raises(ValueError, match="depends on its own output"):
        Evaluator(parse(f"{HEAD} {{ y = Add(x, a)  a = Neg(y) }}"))


def test_the_default_domain_may_be_spelt_out():
    model = parse(f"{HEAD} {{ a = Softmax(x)  y = Relu(a) }}")
    model.opset_import[0].domain = model.graph.node[0].domain = "ai.onnx"
    agrees_with_onnxruntime(model)


def test_a_domain_need_not_be_imported():
    text = f"{HEAD} {{ a = com.microsoft.Gelu(x)  y = ai.onnx.ml.Binarizer<threshold = 0.5>(a) }}"
    agrees_with_onnxruntime(parser.parse_model('<ir_version: 8, opset_import: ["": 17]>' + text))


def test_a_size_of_minus_one_is_open_and_stale_shapes_are_ignored():
    model = parse("g (float[1, 3, 4, 5] x) => (float[7] y) { a = Squeeze(x)  y = Softmax(a) }")
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = -1
    model.graph.value_info.append(helper.make_tensor_value_info("a", 1, [9, 9]))
    for x in (X, X[:1]):
        powers = np.exp(x.squeeze())
        (y,) = Evaluator(model).run(None, {"x": x})
        np.testing.assert_allclose(y, powers / powers.sum(-1, keepdims=True), rtol=1e-5)


def test_stft_takes_a_signal_without_its_last_axis():
    text = """g (float[2, 60] x) => (float[] y) <int64 step = {4}, int64 size = {16}> {
        y = STFT(x, step, , size) }"""
    agrees_with_onnxruntime(parse(text, 17), X.reshape(2, 60))


@pytest.mark.parametrize(
    ("node", "opset"),
    [
        ("LayerNormalization<epsilon = 0.1>(x, row)", 11),
        ("Affine<alpha = 2.0, beta = -1.0>(x)", 8),
        ("Crop<border = [1, 0, 2, 1]>(x)", 8),
        ("Crop<border = [1, 1, 0, 0], scale = [2, 3]>(x)", 8),
        ("DynamicSlice(x, starts, ends)", 9),
        ("ImageScaler<scale = 0.5, bias = [1.0, 2.0, 3.0]>(x)", 8),
        ("MeanVarianceNormalization(x)", 8),
        ("MeanVarianceNormalization<across_channels = 1, normalize_variance = 0>(x)", 8),
        ("ParametricSoftplus<alpha = 2.0, beta = 0.5>(x)", 8),
        ("Reshape<shape = [0, -1]>(x)", 4),
        ("Scale<scale = 3.0>(x)", 8),
        ("ScaledTanh<alpha = 2.0, beta = 0.5>(x)", 8),
        ("ThresholdedRelu<alpha = 0.3>(x)", 8),
    ],
)
def test_an_operator_that_its_opset_lacks(node, opset):
    constants = "<float[5] row = {1, 2, 3, 4, 5}, int64[2] starts = {0, 1}, int64[2] ends = {1, 9}>"
    agrees_with_onnxruntime(parse(f"{HEAD} {constants} {{ y = {node} }}", opset))


def test_every_missing_operator_is_named_once():
    nodes = """a = local.First(x)  b = local.First(x)  n = Not(x)  c = IsNaN(x)  y = If(c) <
        then_branch = t () => (float[] p) { p = local.Second(a) },
        else_branch = e () => (float[] q) { q = Abs(b) }>"""
    with pytest.raises(UnsupportedError) as raised:
        Evaluator(parse(f"{HEAD} {{ {nodes} }}"))
    named = [part.split()[0] for part in str(raised.value).split("; ")]
    assert named == ["local.First", "Not", "local.Second"]


def test_external_weights_stay_mapped_only_if_they_are_read_as_they_are(tmp_path):
    text = "g (int64[1] x) => (float[] y) { a = Gather(table, x)  y = MatMul(a, packed) }"
    model, weights = parse(text), np.arange(128 * 128, dtype=np.float32).reshape(128, 128) % 7
    model.graph.initializer.extend(numpy_helper.from_array(weights, n) for n in ("table", "packed"))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, all_tensors_to_one_file=False)

    def mapped():
        lines = Path("/proc/self/maps").read_text().splitlines()
        return {line.rpartition("/")[2] for line in lines if str(tmp_path) in line}

    evaluator = Evaluator(tmp_path / "m.onnx")
    assert np.array_equal(evaluator.run(None, {"x": [3]})[0], weights[3:4] @ weights)
    assert mapped() == {"table"}
    del evaluator
    assert not mapped()
