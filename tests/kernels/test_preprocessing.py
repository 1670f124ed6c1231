"""The operators around an exported predictor, and whole scikit-learn pipelines."""

import numpy as np
import pytest
from skl2onnx import to_onnx
from skl2onnx.common.data_types import StringTensorType
from sklearn import datasets, ensemble, impute, linear_model, pipeline, preprocessing, svm
from sklearn.feature_extraction.text import TfidfVectorizer

from support.kernels import check_model, check_node, run_node
from support.random_tensors import ints

ML = {"domain": "ai.onnx.ml"}
ML_PEER = {"expected": "onnxruntime", **ML}
CONTRIB = {"expected": "onnxruntime", "domain": "com.microsoft"}


def texts(*values):
    return np.array(values, object)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
@pytest.mark.parametrize("shape", [(21,), (30, 21), (0, 21)])
def test_numbers_are_scaled_normalised_and_joined(dtype, shape):
    rng = np.random.default_rng(0)
    x = rng.uniform(-9, 9, shape).astype(dtype)
    x[3:4] = 0
    for count in (1, 21):
        scaler = {"offset": rng.random(count).tolist(), "scale": rng.random(count).tolist()}
        check_node("Scaler", {"x": x}, scaler, **ML_PEER)
    for norm in ("MAX", "L1", "L2"):
        check_node("Normalizer", {"x": x}, {"norm": norm}, **ML_PEER)
    if x.size:
        widths = {"inputdimensions": [4, 21, 25]}
        check_node("FeatureVectorizer", {"a": x, "b": x, "c": x}, widths, **ML_PEER)


@pytest.mark.parametrize(
    ("x", "attributes"),
    [
        (np.float32([[1, np.nan], [np.nan, 0]]), {"imputed_value_floats": [5.0, 6.0]}),
        (
            np.float32([[1, np.nan] * 9, [np.nan, 0] * 9]),
            {"imputed_value_floats": [5.0], "replaced_value_float": np.nan},
        ),
        (ints([[1, -1], [-1, 0]]), {"imputed_value_int64s": [5, 6], "replaced_value_int64": -1}),
    ],
)
def test_missing_values_are_imputed(x, attributes):
    check_node("Imputer", {"x": x}, {"replaced_value_float": 0.0} | attributes, **ML_PEER)


@pytest.mark.parametrize("x", [ints([[7, 3], [4, -2]]), np.float32([7.9, 3]), texts("é", "?", "a")])
def test_categories_are_encoded_and_mapped(x):
    numbers, words = {"cats_int64s": [3, -2, 7]}, {"cats_strings": ["a", "", "é"]}
    check_node("OneHotEncoder", {"x": x}, words if x.dtype == object else numbers, **ML_PEER)
    if x.dtype != np.float32:
        defaults = {"default_int64": 99, "default_string": "other"}
        check_node("CategoryMapper", {"x": x}, numbers | words | defaults, **ML_PEER)


def test_an_unknown_category_raises_unless_zeros_are_allowed():
    with pytest.raises(ValueError, match="no known category"):
        run_node("OneHotEncoder", {"x": ints([1])}, {"cats_int64s": [2], "zeros": 0}, **ML)


@pytest.mark.parametrize("cast_to", ["TO_FLOAT", "TO_STRING", "TO_INT64"])
@pytest.mark.parametrize("form", [{}, {"map_form": "SPARSE", "max_map": 5}])
def test_a_map_is_cast(form, cast_to):
    x = {3: 1.5, 0: -2.25, 9: 4.0}
    check_node("CastMap", {"x": x}, {"cast_to": cast_to, **form}, **ML_PEER)


def test_maps_of_strings_which_onnxruntime_cannot_be_fed_are_read_too():
    x = {"x": {3: "15", 0: "-2"}}
    check_node("CastMap", x, {"cast_to": "TO_INT64"}, expected=[ints([[-2, 15]])], **ML)
    check_node(
        "DictVectorizer", x, {"int64_vocabulary": [1, 3]}, expected=[texts(["", "15"])], **ML
    )


def test_maps_become_vectors_and_back():
    vocabulary = {"string_vocabulary": ["b", "c", "a", "b"]}
    check_node("DictVectorizer", {"x": {"a": 1.5, "b": 2.5, "z": 3.0}}, vocabulary, **ML_PEER)
    for x in (np.float32([1, 2]), np.float32([[1, 2], [3, 4], [5, 6]])):
        check_node("ZipMap", {"x": x}, {"classlabels_int64s": [9, 4]}, **ML_PEER)
        check_node("ZipMap", {"x": x}, {"classlabels_strings": ["é", "a"]}, **ML_PEER)


@pytest.mark.parametrize("mark", [0, 1])
@pytest.mark.parametrize(
    "attributes",
    [
        {"tokenexp": "[a-zA-Z0-9_]+"},
        {"tokenexp": r"\b\w\w+\b"},
        {"tokenexp": "a|ab|é+", "mincharnum": 2},
        {"tokenexp": "^.|x*"},
        {"tokenexp": "."},
        {"separators": [""]},
        {"separators": [" ", "[,.]+"]},
        {"separators": [" "], "mincharnum": 3},
    ],
)
def test_texts_are_tokenised_as_in_onnxruntime(attributes, mark):
    x = texts(["A cab, ab. x_1", "éé café  a "], ["", " ,xx"])
    attributes = {"mark": mark, "mincharnum": 1, "pad_value": "#"} | attributes
    check_node("Tokenizer", {"x": x}, attributes, **CONTRIB)


@pytest.mark.parametrize(
    "x", [ints([-1, 2**40]), np.float32([[0.5]]), texts("", "a", "abc", "abcd", "caféine")]
)
def test_values_hash_as_in_onnxruntime(x):
    check_node("MurmurHash3", {"x": x}, {"seed": 42, "positive": int(x.ndim == 1)}, **CONTRIB)


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean"])
@pytest.mark.parametrize(("width", "dtype"), [(3, np.float32), (32, np.float32), (37, np.float64)])
def test_distances_agree_with_onnxruntime(metric, width, dtype):
    a, b = (np.random.default_rng(rows).random((rows, width), dtype) for rows in (5, 9))
    check_node("CDist", {"a": a, "b": b}, {"metric": metric}, atol=1e-5, **CONTRIB)


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "classifier",
    [
        ensemble.RandomForestClassifier(7, max_depth=4, random_state=0),
        ensemble.GradientBoostingClassifier(n_estimators=5, random_state=0),
        linear_model.LogisticRegression(),
        svm.SVC(),
    ],
    ids=lambda each: type(each).__name__,
)
def test_an_exported_pipeline_gives_onnxruntimes_labels_and_scores(classifier, classes):
    x, y = datasets.load_wine(return_X_y=True)
    x = x.astype(np.float32)
    x[::7, 2] = np.nan
    steps = impute.SimpleImputer(), preprocessing.StandardScaler(), classifier
    fitted = pipeline.make_pipeline(*steps).fit(x, np.array(["red", "rosé", "white"])[y % classes])
    model = to_onnx(fitted, x[:1], target_opset=18)
    check_model(model, {"X": x}, expected="onnxruntime", atol=1e-5)


def test_an_exported_text_vectoriser_gives_scikit_learns_features():
    documents = texts("The first text.", "And the 2nd, longer text!", "Third third")
    fitted = TfidfVectorizer(ngram_range=(1, 2)).fit(documents)
    model = to_onnx(fitted, initial_types=[("X", StringTensorType([None]))], target_opset=18)
    expected = [fitted.transform(documents).toarray().astype(np.float32)]
    check_model(model, {"X": documents}, expected=expected)
