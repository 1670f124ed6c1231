"""The classifiers and regressors of ai.onnx.ml, over their attributes."""

import numpy as np
import pytest

from support.kernels import check_node, run_node
from support.random_tensors import pick, seeds

ML = {"domain": "ai.onnx.ml"}
AS_ONNXRUNTIME = {"expected": "onnxruntime", "atol": 2e-5, **ML}
MODES = [f"BRANCH_{mode}" for mode in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")]
TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC")


def reals(rng, *shape):
    return rng.normal(size=shape).astype(np.float32).ravel().tolist()


def labels(rng, count, integer_name):
    if rng.random() < 0.5:
        return {"classlabels_strings": [f"é{i}" for i in range(count)]}
    return {integer_name: list(range(count))}


def numbered_forest(rng, prefix, targets, votes_each, modes=MODES, weights=reals):
    nodes, votes = [], []

    def grow(tree, number, depth):
        """Returns the next free number."""
        entry = [tree, number, "LEAF", 0, 0]
        nodes.append(entry)
        if depth == 0 or rng.random() < 0.2:
            votes.extend((tree, number, t) for t in rng.permutation(targets)[:votes_each].tolist())
            return number + 1
        second = grow(tree, number + 1, depth - 1)
        entry[2:] = str(rng.choice(modes)), number + 1, second
        return grow(tree, second, depth - 1)

    for tree in range(pick(rng, 1, 7, 19)):
        grow(tree, 0, 5)
    names = ("treeids", "nodeids", "modes", "truenodeids", "falsenodeids")
    return {
        **{f"nodes_{name}": list(column) for name, *column in zip(names, *nodes, strict=True)},
        **{
            f"{prefix}_{name}": list(column)
            for name, *column in zip(("treeids", "nodeids", "ids"), *votes, strict=True)
        },
        f"{prefix}_weights": weights(rng, len(votes)),
        "nodes_featureids": rng.integers(0, 4, len(nodes)).tolist(),
        "nodes_values": rng.integers(1, 5, len(nodes)).astype(float).tolist(),
        "nodes_missing_value_tracks_true": rng.integers(0, 2, len(nodes)).tolist(),
    }


def rows(rng, dtype=np.float32):
    odd = [np.nan, np.inf, -np.inf] if dtype != np.int64 and rng.random() < 0.5 else []
    return {"x": rng.choice([1, 2, 3, 4, *odd], (pick(rng, 1, 13, 150), 5)).astype(dtype)}


@seeds(24)
def test_a_tree_regressor_agrees_with_onnxruntime(seed):
    rng = np.random.default_rng(seed)
    targets = pick(rng, 1, 3, 13)
    modes = pick(rng, MODES, MODES[:4], MODES[:1])
    votes_each = pick(rng, 1, 2, 13)
    attributes = numbered_forest(rng, "target", targets, votes_each, modes) | {
        "n_targets": targets,
        "aggregate_function": ("SUM", "AVERAGE", "MIN", "MAX")[seed % 4],
        "post_transform": pick(rng, *TRANSFORMS) if targets > 1 else "NONE",
    }
    # onnxruntime forgets the base value of a target that no leaf voted for.
    if votes_each >= targets:
        attributes["base_values"] = reals(rng, targets)
    inputs = rows(rng, pick(rng, np.float32, np.float64))
    check_node("TreeEnsembleRegressor", inputs, attributes, opset=3, **AS_ONNXRUNTIME)


@seeds(12)
def test_a_tree_classifier_agrees_with_onnxruntime(seed):
    rng = np.random.default_rng(seed)
    classes = pick(rng, 3, 10)
    attributes = numbered_forest(rng, "class", classes, pick(rng, 1, classes)) | {
        **labels(rng, classes, "classlabels_int64s"),
        "base_values": reals(rng, classes),
        "post_transform": pick(rng, *TRANSFORMS, "SOFTMAX_ZERO"),
    }
    inputs = rows(rng, pick(rng, np.float32, np.int64))
    check_node("TreeEnsembleClassifier", inputs, attributes, opset=3, outputs=2, **AS_ONNXRUNTIME)


@pytest.mark.parametrize("base", [{}, {"base_values": [0.125]}])
@pytest.mark.parametrize(
    ("weights", "transform"),
    [
        (lambda rng, count: (rng.random(count) / 8).tolist(), "NONE"),
        (reals, "NONE"),
        (reals, "LOGISTIC"),
    ],
)
def test_one_score_stands_for_two_classes(weights, transform, base):
    rng = np.random.default_rng(1)
    attributes = numbered_forest(rng, "class", 1, 1, weights=weights) | base
    attributes |= {"classlabels_int64s": [7, 9], "post_transform": transform}
    inputs = {"x": rng.integers(1, 5, (40, 4)).astype(np.float32)}
    check_node("TreeEnsembleClassifier", inputs, attributes, opset=3, outputs=2, **AS_ONNXRUNTIME)


STUMP = {
    "n_targets": 1,
    "nodes_treeids": [5, 5, 5],
    "nodes_nodeids": [0, 8, 3],
    "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
    "nodes_featureids": [0, 0, 0],
    "nodes_truenodeids": [8, 0, 0],
    "nodes_falsenodeids": [3, 0, 0],
    "nodes_values_as_tensor": np.zeros(3),
    "target_treeids": [5, 5],
    "target_nodeids": [8, 3],
    "target_ids": [0, 0],
    "target_weights": [1.0, 0.0],
}
COMPARISONS = (np.less_equal, np.less, np.greater_equal, np.greater, np.equal, np.not_equal)


@pytest.mark.parametrize("split", [0.1, 0.0, 1.0, 1e300, -np.inf, np.inf, np.nan])
@pytest.mark.parametrize(("mode", "compare"), list(zip(MODES, COMPARISONS, strict=True)))
def test_a_float_feature_is_compared_with_the_exact_double_split(mode, compare, split):
    x = np.float32([0.1, np.nextafter(np.float32(0.1), 0), 0, -0.0, 1, 3e38, np.inf, -np.inf])
    attributes = STUMP | {
        "nodes_modes": [mode, "LEAF", "LEAF"],
        "nodes_values_as_tensor": np.float64([split, 0, 0]),
    }
    expected = [compare(x.astype(np.float64), split).astype(np.float32)[:, None]]
    check_node(
        "TreeEnsembleRegressor", {"x": x[:, None]}, attributes, opset=3, expected=expected, **ML
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"nodes_truenodeids": [0, 0, 0]}, "cycle"),
        ({"nodes_truenodeids": [4, 0, 0]}, "does not exist"),
        ({"nodes_nodeids": [0, 8, 8]}, "two nodes 8"),
        ({"nodes_featureids": [1, 0, 0]}, "or wider"),
        ({"nodes_featureids": [0]}, "must have 3 entries"),
        ({"nodes_modes": ["BRANCH", "LEAF", "LEAF"]}, "no mode"),
        ({"target_ids": [0, 1]}, "no target 1"),
        ({"base_values": [1.0, 2.0]}, "base_values"),
    ],
)
def test_a_malformed_numbered_tree_raises(change, message):
    with pytest.raises(ValueError, match=message):
        run_node("TreeEnsembleRegressor", {"x": np.float32([[1]])}, STUMP | change, opset=3, **ML)


def features(rng, width):
    return {"x": rng.normal(size=(pick(rng, 1, 7, 200), width)).astype(np.float32)}


@seeds(10)
def test_linear_models_agree_with_onnxruntime(seed):
    rng = np.random.default_rng(seed)
    width, targets = pick(rng, 1, 5, 70), pick(rng, 2, 3, 21)
    weights = {
        "coefficients": reals(rng, targets, width),
        "intercepts": reals(rng, targets),
        "post_transform": pick(rng, *TRANSFORMS),
    }
    inputs = features(rng, width)
    check_node("LinearRegressor", inputs, weights | {"targets": targets}, **AS_ONNXRUNTIME)
    classes = labels(rng, targets, "classlabels_ints")
    check_node("LinearClassifier", inputs, weights | classes, outputs=2, **AS_ONNXRUNTIME)


def test_one_row_of_coefficients_is_the_second_classs_margin():
    attributes = {"coefficients": [2.0], "intercepts": [1.0], "classlabels_ints": [4, 6]}
    inputs = {"x": np.float32([[-1], [1]])}
    expected = [np.int64([4, 6]), np.float32([[1, -1], [-3, 3]])]
    check_node("LinearClassifier", inputs, attributes, outputs=2, expected=expected, **ML)


@seeds(16)
def test_support_vector_machines_agree_with_onnxruntime(seed):
    rng = np.random.default_rng(seed)
    width, classes = pick(rng, 3, 20), pick(rng, 2, 3, 5)
    counts = rng.integers(1, 40, classes).tolist()
    pairs, total = classes * (classes - 1) // 2, sum(counts)
    machine = {
        "kernel_type": ("LINEAR", "POLY", "RBF", "SIGMOID")[seed % 4],
        "kernel_params": [0.05, 0.5, pick(rng, 2.0, 3.0, 5.0)],
        "support_vectors": reals(rng, total, width),
    }
    inputs, loose = features(rng, width), AS_ONNXRUNTIME | {"atol": 2e-4}
    regressor = {"n_supports": total, "coefficients": reals(rng, total), "rho": [0.5]}
    check_node("SVMRegressor", inputs, machine | regressor | {"one_class": seed // 12}, **loose)
    classifier = {
        **labels(rng, classes, "classlabels_ints"),
        "vectors_per_class": counts,
        "coefficients": reals(rng, classes - 1, total),
        "rho": reals(rng, pairs),
    }
    if rng.random() < 0.5:
        classifier |= {"prob_a": [-0.1] * pairs, "prob_b": reals(rng, pairs)}
    check_node("SVMClassifier", inputs, machine | classifier, outputs=2, **loose)


def test_machines_without_support_vectors_are_linear():
    rng = np.random.default_rng(0)
    inputs = {"x": rng.normal(size=(9, 4)).astype(np.float32)}
    common = {"rho": [0.5], "kernel_params": [0.0, 0.0, 0.0]}
    regressor = common | {"coefficients": reals(rng, 4), "n_supports": 0}
    check_node("SVMRegressor", inputs, regressor, **AS_ONNXRUNTIME)
    classifier = common | {"coefficients": reals(rng, 3, 4), "classlabels_ints": [0, 1, 2]}
    check_node("SVMClassifier", inputs, classifier, outputs=2, **AS_ONNXRUNTIME)


@pytest.mark.parametrize(
    ("op_type", "attributes", "message"),
    [
        ("LinearRegressor", {"coefficients": [1.0] * 3}, "for 3 features"),
        ("LinearRegressor", {"coefficients": [1.0] * 3, "targets": 2}, "equal rows"),
        (
            "SVMRegressor",
            {"support_vectors": [1.0] * 4, "n_supports": 2, "rho": [0.0]},
            "2 entries",
        ),
        ("SVMRegressor", {"coefficients": [1.0] * 2}, "rho"),
    ],
)
def test_weights_that_do_not_fit_raise(op_type, attributes, message):
    with pytest.raises(ValueError, match=message):
        run_node(op_type, {"x": np.float32([[1, 2]])}, attributes, **ML)
