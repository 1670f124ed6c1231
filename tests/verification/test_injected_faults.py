"""On real networks, every injected fault is caught and no correct result fails."""

import numpy as np
import pytest

from onnx_light.verification import Side, judge
from onnx_light.verification.oracle import ORACLES
from support.networks import minilm, minilm_float16, misreading, ours, squeezenet, squeezenet_qdq

FLOAT32 = {"minilm": minilm, "squeezenet": squeezenet}
INT8 = {"minilm": lambda: minilm("model_quantized"), "squeezenet": squeezenet_qdq}


def verdict_on(case, open_model, damage=lambda y: y):
    (y,) = open_model(case.model)(case.data_sets[0].inputs)
    return judge(case, [[damage(y.copy())]], open_model)


@pytest.mark.parametrize(
    "make",
    [*FLOAT32.values(), *INT8.values(), minilm_float16],
    ids=["minilm", "squeezenet", "minilm-int8", "squeezenet-qdq", "minilm-fp16"],
)
def test_a_correct_network_is_verified(make):
    verdict = verdict_on(make(), ours)
    assert (verdict.verified, verdict.against) == (True, "expected"), verdict.message


@pytest.mark.parametrize("network", INT8)
def test_two_correct_runtimes_of_a_quantised_network_agree(network):
    case, literal = INT8[network](), ORACLES[-1]
    feeds = case.data_sets[0].inputs
    reference = Side("peer", [literal(case.model)(feeds)], literal)
    verdict = judge(case, [ours(case.model)(feeds)], ours, reference)
    assert verdict.verified, verdict.message


def tail_element(y):
    y.flat[-1] += 0.1 * np.sqrt(np.mean(y * y))
    return y


def swapped_rows(y):
    y[0, [2, 3]] = y[0, [3, 2]]
    return y


def one_nan(y):
    y.flat[y.size // 2] = np.nan
    return y


@pytest.mark.parametrize("network", FLOAT32)
@pytest.mark.parametrize(
    ("damage", "said"),
    [
        (tail_element, "of its RMS"),
        (lambda y: y * np.float32(1.003), "RMS error is 0.003"),
        (swapped_rows, "of its RMS"),
        (one_nan, "NaN"),
    ],
    ids=["tail", "scale", "rows", "nan"],
)
def test_a_damaged_float32_output_is_caught(network, damage, said):
    verdict = verdict_on(FLOAT32[network](), ours, damage)
    assert verdict.verified is False
    assert said in verdict.message and "diagnose" in verdict.message


def middle_weight(case, op_type, position):
    weights = {each.name for each in case.model.graph.initializer}
    names = [
        node.input[position]
        for node in case.model.graph.node
        if node.op_type == op_type
        and position < len(node.input)
        and node.input[position] in weights
    ]
    return names[len(names) // 2]


@pytest.mark.parametrize(
    ("network", "place"), [("minilm", ("Add", 0)), ("squeezenet", ("Conv", 2))]
)
def test_a_dropped_bias_is_caught(network, place):
    case = FLOAT32[network]()
    verdict = verdict_on(case, misreading(middle_weight(case, *place), np.zeros_like))
    assert verdict.verified is False


def off_by_one(zero_point):
    return zero_point + np.where(zero_point > 0, -1, 1)


@pytest.mark.parametrize(
    ("network", "place", "change"),
    [
        ("minilm", ("MatMulInteger", 3), off_by_one),
        ("minilm", ("DequantizeLinear", 1), lambda scale: scale * 1.01),
        ("squeezenet", ("QuantizeLinear", 2), off_by_one),
        ("squeezenet", ("QuantizeLinear", 1), lambda scale: scale * 1.01),
    ],
    ids=["dynamic-zero-point", "dynamic-scale", "qdq-zero-point", "qdq-scale"],
)
def test_a_wrong_zero_point_or_scale_is_caught_though_it_drowns_in_the_noise(
    network, place, change
):
    case = INT8[network]()
    verdict = verdict_on(case, misreading(middle_weight(case, *place), change))
    assert verdict.verified is False
