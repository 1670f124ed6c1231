"""Operators of ai.onnx.ml, and the optimisers."""

from statistics import NormalDist

import numpy as np
import pytest

from support.kernels import check_node, run_node
from support.random_tensors import ints, pick, seeds

ML = {"domain": "ai.onnx.ml"}
TRAINING = {"domain": "ai.onnx.preview.training"}


def random_forest(rng, trees, modes):
    nodes, leaves = [], 0

    def grow(depth):
        """Returns an index, and whether it is a leaf's."""
        nonlocal leaves
        if depth == 0 or (depth < 4 and rng.random() < 0.3):
            leaves += 1
            return leaves - 1, 1
        index = len(nodes)
        nodes.append(None)
        nodes[index] = (*grow(depth - 1), *grow(depth - 1))
        return index, 0

    roots = [grow(4)[0] for _ in range(trees)]
    links = ("nodes_truenodeids", "nodes_trueleafs", "nodes_falsenodeids", "nodes_falseleafs")
    return dict(zip(links, np.transpose(nodes).tolist(), strict=True)) | {
        "tree_roots": roots,
        "n_targets": 3,
        "nodes_modes": rng.choice(modes, len(nodes)).astype(np.uint8),
        "nodes_featureids": rng.integers(0, 4, len(nodes)).tolist(),
        "nodes_splits": rng.integers(1, 5, len(nodes)).astype(np.float32),
        "nodes_missing_value_tracks_true": rng.integers(0, 2, len(nodes)).tolist(),
        "leaf_targetids": rng.integers(0, 3, leaves).tolist(),
        "leaf_weights": rng.normal(size=leaves).astype(np.float32),
    }


def random_rows(rng, count):
    return rng.choice(np.float32([1, 2, 3, 4, np.nan]), (count, 4))


@seeds(16)
def test_forests_aggregate_and_transform_as_in_onnxruntime(seed):
    rng = np.random.default_rng(seed)
    attributes = random_forest(rng, pick(rng, 1, 5), range(6))
    attributes |= {"aggregate_function": seed % 4, "post_transform": pick(rng, 0, 3)}
    inputs = {"x": random_rows(rng, pick(rng, 1, 9, 150))}
    check_node("TreeEnsemble", inputs, attributes, expected="onnxruntime", atol=1e-5, **ML)


@seeds(3)
def test_forests_test_membership_as_the_reference_does(seed):
    rng = np.random.default_rng(seed)
    attributes = random_forest(rng, 3, [0, 6])
    sets = [[*rng.permutation(4)[:2] + 1, np.nan] for m in attributes["nodes_modes"] if m == 6]
    attributes["membership_values"] = np.float32(sets).ravel()
    check_node("TreeEnsemble", {"x": random_rows(rng, 30)}, attributes, **ML)


STUMP = {
    "tree_roots": [0],
    "n_targets": 1,
    "nodes_modes": np.uint8([0]),
    "nodes_featureids": [0],
    "nodes_truenodeids": [0],
    "nodes_trueleafs": [1],
    "nodes_splits": np.float64([0]),
    "nodes_falsenodeids": [1],
    "nodes_falseleafs": [1],
    "leaf_targetids": [0, 0],
    "leaf_weights": np.float64([1, 2]),
}
BOTH_SIDES = {"x": np.float64([[-1], [1]])}


@pytest.mark.parametrize(("transform", "scores"), [(1, [2, 1]), (2, [2, 1.5])])
def test_transform_one_is_softmax_and_two_is_logistic(transform, scores):
    """As the specification numbers them; onnxruntime has them the other way round."""
    attributes = {
        **STUMP,
        "n_targets": 2,
        "leaf_weights": np.log([2, 2]),
        "post_transform": transform,
    }
    check_node("TreeEnsemble", BOTH_SIDES, attributes, expected=[np.divide([scores] * 2, 3)], **ML)


@pytest.mark.parametrize("chances", [(1e-200, 0.5), (0.01, 0.4999), (0.7, 1 - 1e-9)])
def test_probit_inverts_the_normal_distribution(chances):
    attributes = {**STUMP, "leaf_weights": np.float64(chances), "post_transform": 4}
    expected = [np.float64([[NormalDist().inv_cdf(each)] for each in chances])]
    check_node("TreeEnsemble", BOTH_SIDES, attributes, expected=expected, rtol=1e-9, atol=0, **ML)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"nodes_trueleafs": [0]}, "cycle"),
        ({"nodes_falsenodeids": [2]}, "does not exist"),
        ({"nodes_featureids": [1]}, "or wider"),
        ({"leaf_targetids": [0, 1]}, "no target 1"),
        ({"tree_roots": [1]}, "no root 1"),
        ({"nodes_modes": np.uint8([6])}, "no set"),
    ],
)
def test_a_malformed_tree_raises(change, message):
    with pytest.raises(ValueError, match=message):
        run_node("TreeEnsemble", BOTH_SIDES, STUMP | change, **ML)


def test_a_label_key_may_be_nan_or_either_zero_and_its_last_value_wins():
    attributes = {"keys_floats": [np.nan, 0.0, 2.0, 2.0], "values_strings": list("abcd")}
    expected = [np.array(["a", "b", "d", "_Unused"], object)]
    x = np.float32([-np.nan, -0.0, 2, 3])
    check_node("LabelEncoder", {"x": x}, attributes, expected=expected, **ML)


@pytest.mark.parametrize("x", [np.array(["b", "z", "a"], object), ints([[1, 2], [-1, 0]])])
def test_the_first_label_encoder_maps_both_ways(x):
    attributes = {"classes_strings": ["a", "b"]}
    check_node("LabelEncoder", {"x": x}, attributes, opset=1, expected="onnxruntime", **ML)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
@pytest.mark.parametrize("shape", [(37,), (2, 3, 37)])
def test_features_are_extracted_and_binarized(dtype, shape):
    x = np.random.default_rng(0).uniform(-4, 4, shape).astype(dtype)
    check_node("ArrayFeatureExtractor", {"x": x, "indices": ints([[36, 0], [5, 5]])}, **ML)
    check_node("Binarizer", {"x": x}, {"threshold": 1.0}, expected=[(x > 1).astype(dtype)], **ML)


@pytest.mark.parametrize("step", [0, 7])
@pytest.mark.parametrize(
    ("op_type", "states", "attributes"),
    [
        ("Adagrad", 1, {"decay_factor": 0.2, "epsilon": 0.01}),
        ("Adam", 2, {"alpha": 0.5, "beta": 0.75, "norm_coefficient_post": 0.125}),
        ("Momentum", 1, {"alpha": 0.8, "beta": 0.3, "mode": "standard"}),
        ("Momentum", 1, {"alpha": 0.8, "beta": 0.3, "mode": "nesterov"}),
    ],
)
def test_optimisers_step_as_the_reference_does(op_type, states, attributes, step):
    rng = np.random.default_rng(step)
    inputs = {"rate": np.array(0.1), "step": ints(step)}
    inputs |= {f"x{i}": rng.random((3, 67)) for i in range(2 + states)}
    attributes = {**attributes, "norm_coefficient": 0.05}
    check_node(op_type, inputs, attributes, outputs=1 + states, **TRAINING)
