"""What the rule at a model's own scale allows, and what it does not."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from onnx_light.cases.case import Case, DataSet, Tolerance
from onnx_light.verification import Side, judge, verdict
from onnx_light.verification.oracle import open_oracle
from support.networks import case_of, ours, parsed

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(50, 16)).astype(np.float32)
W = RANDOM.normal(size=(16, 16)).astype(np.float32)
DENSE = parsed("g (float[50,16] x) => (float[50,16] y) { y = MatMul(x, w) }", w=W)
COPY = parsed("g (float[n] x) => (float[n] y) { y = Identity(x) }")


def never_opened(model):
    raise AssertionError("nothing had to be run")


def judged(got, wanted):
    return judge(case_of(COPY, {"x": np.float32([0.3])}, [wanted]), [[got]], ours)


@pytest.mark.parametrize("size", [1e-20, 1.0, 1e20])
def test_the_rule_is_the_same_at_every_magnitude(size):
    right = (X @ W * size).astype(np.float32)
    case = case_of(DENSE, {"x": X * np.float32(size)}, [right])
    near = judge(case, [[right + np.float32(1e-5 * size)]], never_opened)
    assert near.verified and 1e-6 < near.output_error < 1e-5
    assert judge(case, [[right * np.float32(1.001)]], ours).verified is False


def test_a_tolerance_of_the_cases_own_stays_element_wise():
    case = replace(case_of(DENSE, {"x": X}), tolerance=Tolerance(rtol=0, atol=1e-7))
    assert judge(case, [[X @ W + np.float32(1e-5)]], never_opened).verified is False


@pytest.mark.parametrize(
    ("off_by", "rtol", "verified"), [(1e-5, 1e-6, False), (1e-2, 2e-2, True), (1e-2, 5e-3, False)]
)
def test_a_tolerance_holds_against_a_peer_too(off_by, rtol, verified):
    case = Case("model", DENSE, [DataSet({"x": X}, None)], Tolerance(rtol, atol=0))
    peer = Side("peer", [[X @ W]], never_opened)
    result = judge(case, [[X @ W * np.float32(1 + off_by)]], never_opened, peer)
    assert (result.verified, result.against) == (verified, "peer")


@pytest.mark.parametrize(
    ("y", "verified"), [([], None), ([np.nan, np.nan], None), ([np.nan, 0], True)]
)
def test_runtimes_that_agree_only_on_empty_or_nan_outputs_prove_nothing(y, verified):
    y = np.float32(y)
    case = case_of(COPY, {"x": y}, [y])
    assert judge(case, [[y]], never_opened, Side("peer", [[y]], never_opened)).verified is verified
    assert judge(case, [[y]], never_opened).verified


@pytest.mark.parametrize("mask", [-1e4, -1e9, np.finfo(np.float32).min, -np.inf])
def test_masked_logits_do_not_hide_the_others(mask):
    assert judged(np.float32([mask, 1, 2]), np.float32([mask, 1, 2.000001])).verified
    assert judged(np.float32([mask, 1, 2]), np.float32([mask, 1, 2.1])).verified is False


@pytest.mark.parametrize(
    ("got", "wanted", "said"),
    [
        (np.float32([1, 2]), np.float32([[1, 2]]), "got shape [2], expected shape [1, 2]"),
        (np.float64([1]), np.float32([1]), "got type float64, expected type float32"),
        (np.float32([1, np.inf]), np.float32([1, -np.inf]), "at [1] got inf, expected -inf"),
        (np.float32([0, 1e-3]), np.float32([0, 0]), "at [1] got 0.001"),
        (np.int64([10**9 + 1]), np.int64([10**9]), "1 of 1 elements differ"),
        (np.array(["a"], object), np.array([b"b"], object), "got 'a', expected 'b'"),
        ([{"a": 0.5, "b": 0.5}], [{"b": 0.4, "a": 0.5}], "at [0]['b'] got 0.5, expected 0.4"),
        ([{"a": 0.5}], [{"c": 0.5}], "the key 'a'"),
        ([], [np.float32([1])], "a sequence of 0"),
        (None, np.float32([1]), "an empty optional"),
    ],
)
def test_a_difference_is_located(got, wanted, said):
    result = judged(got, wanted)
    assert result.verified is False and said in result.message


def test_the_wrong_data_set_is_named_and_a_missing_one_is_not_called_verified():
    right = DataSet({"x": X}, [X @ W])
    case = replace(case_of(DENSE, {"x": X}), data_sets=[right, right])
    assert judge(case, [[X @ W], [-X @ W]], ours).message.startswith("Data set 1")
    partly = replace(case, data_sets=[right, DataSet({"x": X}, None)])
    assert judge(partly, [[X @ W], [-X @ W]], ours).verified is None


def test_a_label_may_differ_at_a_near_tie_and_nowhere_else():
    w = W.copy()
    w[:, 1] = np.nextafter(w[:, 0], np.float32(9))
    text = """g (float[50,16] x) => (int64[50] label) {
        scores = MatMul(x, w)  label = ArgMax<axis = 1, keepdims = 0>(scores) }"""
    case = case_of(parsed(text, w=w), {"x": X})
    (labels,) = case.data_sets[0].expected
    tied = labels < 2
    assert tied.any()
    assert judge(case, [[np.where(tied, 1 - labels, labels)]], ours).verified
    labels = labels.copy()
    labels[np.flatnonzero(~tied)[0]] = 0
    assert judge(case, [[labels]], ours).verified is False


def test_a_tied_vote_of_trees_may_go_either_way():
    text = """g (float[1,1] x) => (int64[1] label, float[1,3] p) {
        label, p = ai.onnx.ml.TreeEnsembleClassifier<classlabels_int64s = [0, 1, 2],
            nodes_treeids = [0], nodes_nodeids = [0], nodes_modes = ["LEAF"], nodes_values = [0.0],
            nodes_featureids = [0], nodes_truenodeids = [0], nodes_falsenodeids = [0],
            class_treeids = [0, 0, 0], class_nodeids = [0, 0, 0], class_ids = [0, 1, 2],
            class_weights = [0.4, 0.4, 0.2]>(x) }"""
    case = case_of(parsed(text), {"x": np.float32([[1]])})
    scores = case.data_sets[0].expected[1]
    assert judge(case, [[np.int64([1]), scores]], ours).verified
    assert judge(case, [[np.int64([2]), scores]], ours).verified is False


CHAOTIC = parsed(
    """g (float[50,16] x) => (float[50,16] y) <float gain = {1000000.0}> {
        h = MatMul(x, w)  angle = Mul(h, gain)  y = Sin(angle) }""",
    w=W,
)


def chaotic_case():
    exact = np.sin(X.astype(np.float64) @ W * 1e6).astype(np.float32)
    return case_of(CHAOTIC, {"x": X}, [exact])


def test_an_ill_conditioned_model_is_settled_node_by_node():
    case = chaotic_case()
    result = judge(case, [ours(CHAOTIC)({"x": X})], ours)
    assert result.verified and result.output_error > 0.1 and "node by node" in result.message

    def with_cosine(model):
        model = type(model).FromString(model.SerializeToString())
        for node in model.graph.node:
            node.op_type = node.op_type.replace("Sin", "Cos")
        return ours(model)

    result = judge(case, [with_cosine(CHAOTIC)({"x": X})], with_cosine)
    assert result.verified is False and "Sin 'sin2'" in result.message


def test_a_chaotic_output_beyond_its_noise_is_neither_a_mismatch_nor_verified():
    (y,) = ours(CHAOTIC)({"x": X})
    result = judge(chaotic_case(), [[y * 100]], ours)
    assert result.verified is None and "realistic inputs" in result.message


def test_without_an_oracle_an_ill_conditioned_model_is_not_called_verified(monkeypatch):
    monkeypatch.setattr(verdict, "has_oracle", lambda: False)
    result = judge(chaotic_case(), [ours(CHAOTIC)({"x": X})], ours)
    assert result.verified is None and "Install onnxruntime" in result.message


def test_only_the_random_outputs_of_a_model_are_unverifiable():
    model = parsed("""g (float[50,16] x) => (float[50,16] noise, float[50,16] y) {
        noise = RandomNormalLike(x)  y = Relu(x) }""")
    case = case_of(model, {"x": X})
    peer = Side("onnxruntime", [case.data_sets[0].expected], open_oracle)
    noise, y = ours(model)({"x": X})
    for reference in (None, peer):
        result = judge(case, [[noise, y]], ours, reference)
        assert result.verified is None and "changes from run to run" in result.message
        assert judge(case, [[noise, y + 1]], ours, reference).verified is False


def test_a_runtime_that_computes_in_less_precision_cannot_excuse_itself():
    def in_float16(model):
        run = ours(model)
        return lambda feeds: [y.astype(np.float16).astype(y.dtype) for y in run(feeds)]

    case = case_of(DENSE, {"x": X})
    assert judge(case, [in_float16(DENSE)({"x": X})], in_float16).verified is False


@pytest.mark.parametrize("has_oracle", [True, False])
def test_a_runtime_that_varies_on_a_plain_model_cannot_excuse_itself(has_oracle, monkeypatch):
    monkeypatch.setattr(verdict, "has_oracle", lambda: has_oracle)
    draws = itertools.count(1)

    def racy(model):
        run = ours(model)
        return lambda feeds: [y + np.float32(next(draws) % 7 * 0.01) for y in run(feeds)]

    case = case_of(DENSE, {"x": X})
    assert judge(case, [racy(DENSE)({"x": X})], racy).verified is False


def saturating(model):
    """Adds neighbouring products in 16 bits, as onnxruntime does without VNNI."""
    if all(node.op_type != "MatMulInteger" for node in model.graph.node):
        return ours(model)
    clipped = type(model).FromString(model.SerializeToString())
    for index, node in reversed(list(enumerate(clipped.graph.node))):
        if node.op_type == "MatMulInteger":
            limit = parsed(
                "g () => () { limit = Constant<value = int32 {3000}>() y = Min(s, limit) }"
            )
            limit.graph.node[1].output[0], node.output[0] = node.output[0], "s"
            for offset, extra in enumerate(limit.graph.node, 1):
                clipped.graph.node.insert(index + offset, extra)
    return ours(clipped)


def test_a_peers_saturating_sums_are_blamed_on_nobody_but_ours_would_be():
    model = parsed(
        """g (float[50,16] x) => (float[50,16] y) {
            q, scale, zero = DynamicQuantizeLinear(x)  sums = MatMulInteger(q, w, zero)
            wide = Cast<to = 1>(sums)  y = Mul(wide, scale) }""",
        w=(W * 40).clip(-127, 127).astype(np.int8),
    )
    case, feeds = case_of(model, {"x": X}), {"x": X}
    exact = Side("native", [ours(model)(feeds)], ours)
    clipped = Side("peer", [saturating(model)(feeds)], saturating)
    assert judge(case, exact.outputs, ours, clipped).verified
    excused = judge(case, clipped.outputs, saturating, exact, may_saturate=True)
    assert excused.verified is None and "saturate" in excused.message
    assert judge(case, clipped.outputs, saturating, exact).verified is False
