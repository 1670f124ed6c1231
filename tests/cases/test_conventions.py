"""Bare models as exporters write them get inputs that run."""

import numpy as np
import onnx
import pytest

from onnx_light.cases.builtin.oracles import onnxruntime_outputs
from onnx_light.cases.folders import read_case
from onnx_light.cases.seeded.inputs import seeded_inputs
from onnx_light.cases.seeded.sizes import Sizes


def parse(text, **weights):
    header = '<ir_version: 9, opset_import: ["": 17, "com.microsoft": 1]> g'
    model = onnx.parser.parse_model(f"{header} {text}")
    for name, shape in weights.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(shape, "f"), name))
    return model


def run(model, **dims):
    feeds = seeded_inputs(model, dims, "", 0)
    assert onnxruntime_outputs(model, feeds)
    return feeds


@pytest.mark.parametrize("total", ["total_sequence_length", '"past_sequence_length + 1"', "seq"])
@pytest.mark.parametrize(
    ("dims", "past", "new"),
    [({}, 1, 1), ({"seq": 5}, 0, 5), ({"past_sequence_length": 7, "seq": 2}, 7, 2)],
)
def test_a_decoders_mask_positions_and_branch_follow_its_cache(total, dims, past, new):
    model = parse(
        f"""(int64[b, seq] input_ids, int64[b, {total}] attention_mask, int64[b, seq] position_ids,
        float[b, 2, past_sequence_length, 4] past_key, bool[1] use_cache_branch)
        => (float[b, seq, 3] y) {{ y = Gather(table, position_ids) }}""",
        table=(100, 3),
    )
    feeds = run(model, **dims)
    assert feeds["past_key"].shape == (1, 2, past, 4)
    assert feeds["attention_mask"].tolist() == [[1] * (past + new)]
    assert feeds["position_ids"].tolist() == [list(range(past, past + new))]
    assert feeds["use_cache_branch"].tolist() == [past > 0]


def test_grouped_query_attention_gets_its_head_size_and_its_lengths():
    model = parse(
        """(float[b, seq, 8] x, float[b, heads, past_length, size] past_key,
        float[b, heads, past_length, size] past_value, int32[b] lasts, int32 all)
        => (float[b, seq, 64] y) { qkv = MatMul(x, w)
        y, k, v = com.microsoft.GroupQueryAttention<num_heads=4, kv_num_heads=2>(
            qkv, "", "", past_key, past_value, lasts, all) }""",
        w=(8, 128),
    )
    feeds = run(model, past_length=6)
    assert feeds["past_key"].shape == (1, 2, 6, 16)
    assert (feeds["lasts"].tolist(), feeds["all"].tolist()) == ([6], 7)
    assert Sizes(model).guessed({"past_length": 6}) == ["b", "seq"]


@pytest.mark.parametrize(
    ("dims", "body", "weights", "shape"),
    [
        ("n, c, h, w", "y = Conv(x, k)", {"k": (2, 3, 7, 7)}, (1, 3, 224, 224)),
        (
            "n, h, w, 3",
            "t = Transpose<perm=[0, 3, 1, 2]>(x)  y = Conv(t, k)",
            {"k": (2, 3, 7, 7)},
            (1, 224, 224, 3),
        ),
        (
            "n, c, h, w",
            """p = Conv<strides=[4, 4]>(x, k)  to = Constant<value_ints=[0, 2, -1]>()
            r = Reshape(p, to)  t = Transpose<perm=[0, 2, 1]>(r)  y = Add(t, positions)""",
            {"k": (2, 1, 4, 4), "positions": (1, 9, 2)},
            (1, 1, 12, 12),
        ),
        (
            "n, features, frames",
            "c = Conv<strides=[2]>(x, k)  t = Transpose<perm=[0, 2, 1]>(c)  y = Add(t, positions)",
            {"k": (4, 80, 2), "positions": (15, 4)},
            (1, 80, 30),
        ),
        ("n, 1, samples", "y = Conv(x, k)", {"k": (2, 1, 400)}, (1, 1, 16_000)),
        ("n, features", "y = Gemm<transB=1>(x, k)", {"k": (2, 9)}, (1, 9)),
    ],
)
def test_sizes_suit_the_first_layers(dims, body, weights, shape):
    model = parse(f"(float[{dims}] x) => (y) {{ {body} }}", **weights)
    assert run(model)["x"].shape == shape


def test_speech_gets_its_length_and_no_noise():
    model = parse(
        """(int64[b, phonemes] text, int64[b] text_lengths, float[3] scales, float[1] speed)
        => (y) { y = Div(scales, speed) }"""
    )
    feeds = run(model, b=2, phonemes=9)
    assert [feeds[name].tolist() for name in list(feeds)[1:]] == [[9, 9], [0, 1, 0], [1]]


def test_sizes_declared_as_minus_one_follow_the_one_that_is_given():
    model = parse(
        "(int64[-1, -1] ids, int64[-1, -1] mask) => (y) { y = Concat<axis=0>(ids, mask) }"
    )
    assert run(model, **{"ids:1": 6, "mask:0": 2})["mask"].shape == (2, 6)


def test_a_bare_model_says_what_to_do_if_its_inputs_do_not_suit(tmp_path):
    onnx.save(parse("(float[n] x) => (y) { y = Abs(x) }"), tmp_path / "m.onnx")
    advice = read_case("m", tmp_path / "m.onnx", {}).advice
    assert "set n with --dim" in advice and "data set" in advice
