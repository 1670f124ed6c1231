"""Operators on strings and tokens."""

import re
from typing import Any

import numpy as np

from onnx_light.cases.builtin.declare import NodeCase, node
from onnx_light.cases.builtin.inputs import Input

__all__ = ["CASES"]

_WORDS = ("The", "a", "of", "kernel", "Tensor", "café", "runs", "FAST", "on", "x86", "vectors")
_STOPWORDS = ["the", "a", "of"]
_PATTERN = r"([A-Z][a-z]+|the|a) [a-z0-9 ]*(s|on|[0-9]{2})"
_TOKENS = 32


def _phrases(count: int, length: int) -> Input:
    def draw(rng: np.random.Generator) -> np.ndarray:
        choices = rng.integers(0, len(_WORDS), (count, length)).tolist()
        return np.array([" ".join(_WORDS[i] for i in row) for row in choices], object)

    return draw


def _split(texts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    pieces = np.array([text.split() for text in texts], object)
    return pieces, np.full(len(texts), pieces.shape[1], np.int64)


def _normalized(texts: np.ndarray) -> np.ndarray:
    kept = [text.upper() for text in texts if text.lower() not in _STOPWORDS]
    return np.array(kept or [""], object)


def _gram_counts(tokens: np.ndarray) -> np.ndarray:
    """Of every token, and of every pair with at most one token between."""
    pairs = [_TOKENS * (1 + tokens[:, :-step]) + tokens[:, step:] for step in (1, 2)]
    grams = np.concatenate([tokens, *pairs], axis=1)
    return np.array([np.bincount(row, minlength=_TOKENS * (1 + _TOKENS)) for row in grams], "f")


def _tf_idf(rows: int, length: int, dtype: str = "", **options: Any) -> NodeCase:
    def typed(tokens: np.ndarray) -> np.ndarray:
        return tokens.astype(str).astype(object) if dtype == "STRING" else tokens

    def pool() -> list[Any]:
        pairs = np.indices((_TOKENS, _TOKENS)).transpose(1, 2, 0)
        return list(typed(np.append(np.arange(_TOKENS), pairs)))

    attributes = {
        "mode": "TF",
        "min_gram_length": 1,
        "max_gram_length": 2,
        "max_skip_count": 1,
        "ngram_counts": [0, _TOKENS],
        "ngram_indexes": range(_TOKENS * (1 + _TOKENS)),
        "pool_strings" if dtype == "STRING" else "pool_int64s": pool,
    }
    return node(
        "TfIdfVectorizer",
        {"X": lambda rng: typed(rng.integers(0, _TOKENS, (rows, length)))},
        attributes,
        oracle=lambda tokens: _gram_counts(tokens.astype(np.int64)),
        dtype=dtype,
        **options,
    )


def _on_strings(count: int, **options: Any) -> list[NodeCase]:
    return [
        node(
            "StringConcat",
            {"X": _phrases(count, 2), "Y": _phrases(count, 1)},
            oracle=np.add,
            **options,
        ),
        node("StringSplit", {"X": _phrases(count, 3)}, outputs=2, oracle=_split, **options),
        node(
            "StringNormalizer",
            {"X": _phrases(count, 1)},
            {"case_change_action": "UPPER", "stopwords": _STOPWORDS, "locale": "C.UTF-8"},
            oracle=_normalized,
            **options,
        ),
        node(
            "RegexFullMatch",
            {"X": _phrases(count, 3)},
            {"pattern": _PATTERN},
            oracle=lambda texts: np.array([bool(re.fullmatch(_PATTERN, t)) for t in texts]),
            **options,
        ),
    ]


CASES = [
    *_on_strings(24),
    *_on_strings(16384, benchmark=True),
    _tf_idf(2, 9),
    _tf_idf(256, 512, benchmark=True),
    _tf_idf(64, 256, "STRING", benchmark=True),
]
