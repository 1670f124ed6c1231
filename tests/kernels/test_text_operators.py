import itertools

import numpy as np
import pytest

from onnx_light.errors import UnsupportedError
from support.kernels import check_node, run_node
from support.random_tensors import pick, random_shape, random_tensor, seeds

ATOMS = (
    *("a", "b", "É", ".", r"\.", r"\x61", r"\n", r"\w", r"\W", r"\d", r"\s", "[^a]", "[]a-c]"),
    *(r"[\d\n-]", "[[:upper:]é]", "[[:^alpha:]]", r"\Qa.\E", "{", "(?:)"),
)
ASSERTIONS = ("^", "$", r"\b", r"\A", r"\z")
REPETITIONS = ("", "", "", "*", "+", "?", "*?", "{2}", "{0,2}", "{1,}")


def strings(values):
    return np.array(values, object)


def random_pattern(rng, depth=2):
    def piece():
        if rng.random() < 0.12:
            return pick(rng, *ASSERTIONS)
        if depth and rng.random() < 0.35:
            opening = pick(rng, "(", "(?:", "(?i:", "(?s:", "(?m:", "((?i)")
            return f"{opening}{random_pattern(rng, depth - 1)}){pick(rng, *REPETITIONS)}"
        return pick(rng, *ATOMS) + pick(rng, *REPETITIONS)

    branches = range(pick(rng, 1, 1, 2, 3))
    return "|".join("".join(piece() for _ in range(rng.integers(1, 4))) for _ in branches)


@seeds(80)
def test_random_patterns_match_what_re2_matches(seed):
    texts = ["".join(each) for n in range(4) for each in itertools.product("abAé1.\n{", repeat=n)]
    attributes = {"pattern": random_pattern(np.random.default_rng(seed))}
    check_node("RegexFullMatch", {"x": strings(texts)}, attributes, expected="onnxruntime")


def test_patterns_that_defeat_backtracking_or_have_too_many_states_finish():
    (found,) = run_node("RegexFullMatch", {"x": strings(["a" * 100000])}, {"pattern": "(a*)*b"})
    assert found.tolist() == [False]
    noise = "".join(np.random.default_rng(0).choice(["a", "b"], 20000))
    texts = strings([noise + last + "b" * 20 for last in "ab"])
    (found,) = run_node("RegexFullMatch", {"x": texts}, {"pattern": "[ab]*a[ab]{20}"})
    assert found.tolist() == [True, False]


@pytest.mark.parametrize(
    "pattern",
    [
        *(
            "(a",
            "a)",
            "[a",
            "*a",
            "a**",
            "[b-a]",
            "a{3,2}",
            "a{1001}",
            r"(a)\1",
            "(?=a)",
            "(?<=a)b",
        ),
        *("\\", r"\q", r"\x{110000}", "[[:none:]]", "((a{999}){999}){999}"),
        pytest.param("(" * 5000, id="deep"),
    ],
)
def test_an_invalid_pattern_raises(pattern):
    with pytest.raises(ValueError, match="invalid pattern"):
        run_node("RegexFullMatch", {"x": strings(["a"])}, {"pattern": pattern})


def test_unicode_properties_are_unsupported():
    with pytest.raises(UnsupportedError, match="in a pattern"):
        run_node("RegexFullMatch", {"x": strings(["a"])}, {"pattern": r"\p{Greek}"})


@seeds(6)
def test_string_concat_broadcasts(seed):
    rng = np.random.default_rng(seed)
    shape = random_shape(rng, 1, most=300)
    a, b = (random_tensor(rng, [pick(rng, 1, n) for n in shape], "STRING") for _ in range(2))
    check_node("StringConcat", {"a": a, "b": b}, expected=[a + b])


@pytest.mark.parametrize("delimiter", [None, "", " ", "ab"])
@pytest.mark.parametrize("limit", [None, 0, 2])
def test_string_split_agrees_with_python(delimiter, limit):
    x = strings([["", "ab", " a\tb  c d"], ["1ab2abab3ab", "é è", "aab"]])
    attributes = {"delimiter": delimiter, "maxsplit": limit}
    check_node(
        "StringSplit", {"x": x}, {k: v for k, v in attributes.items() if v is not None}, outputs=2
    )


@pytest.mark.parametrize(
    ("attributes", "expected"),
    [
        ({}, ["the cat", "", "Ωmega"]),
        ({"case_change_action": "UPPER"}, ["THE CAT", "", "ΩMEGA"]),
        ({"case_change_action": "LOWER", "is_case_sensitive": 1}, ["été", "the cat", "", "ωmega"]),
    ],
)
def test_the_normalizer_drops_whole_stopwords_and_knows_case_beyond_ascii(attributes, expected):
    inputs = {"x": strings([["ÉTÉ", "the", "the cat", "", "Ωmega"]])}
    attributes = {**attributes, "stopwords": ["été", "the"]}
    check_node("StringNormalizer", inputs, attributes, expected=[strings([expected])])


@seeds(20)
def test_tf_idf_counts_n_grams_as_onnxruntime_does(seed):
    rng = np.random.default_rng(seed)
    grams = [rng.permutation(list(np.ndindex((3,) * n)))[: 2 * n] for n in (1, 2, 3)]
    pool, shortest = np.concatenate([each.ravel() for each in grams]), pick(rng, 1, 2, 3)
    x = rng.integers(0, 4, pick(rng, (40,), (3, 25), (2, 1)), pick(rng, np.int32, np.int64))
    attributes = {
        "mode": pick(rng, "TF", "IDF", "TFIDF"),
        "min_gram_length": shortest,
        "max_gram_length": int(rng.integers(shortest, 4)),
        "max_skip_count": pick(rng, 0, 1, 50),
        "ngram_counts": [0, 2, 10],
        "ngram_indexes": rng.permutation(12).tolist(),
        "weights": rng.random(12).tolist(),
    }
    if seed % 2:
        x, attributes["pool_strings"] = x.astype(str).astype(object), pool.astype(str).tolist()
    else:
        attributes["pool_int64s"] = pool.tolist()
    check_node("TfIdfVectorizer", {"x": x}, attributes, expected="onnxruntime")
