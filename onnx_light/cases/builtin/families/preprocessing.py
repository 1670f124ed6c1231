"""What exported scikit-learn pipelines do before and after their predictor."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from onnx_light.cases.builtin.declare import NodeCase, node
from onnx_light.cases.builtin.inputs import integers, uniform

__all__ = ["CASES"]

_ml: Callable[..., NodeCase] = partial(node, domain="ai.onnx.ml")
_CATEGORIES = 24
_NAMES = [f"class {number}" for number in range(_CATEGORIES)]


def _on_numbers(rows: int, columns: int, **options: Any) -> list[NodeCase]:
    x = uniform(rows, columns)
    steps = np.linspace(0.5, 2, columns, dtype=np.float32)

    def with_gaps(rng: np.random.Generator) -> np.ndarray:
        return np.where(rng.random((rows, columns)) < 0.1, np.float32("nan"), x(rng))

    return [
        _ml(
            "Scaler",
            {"X": x},
            {"offset": steps.tolist(), "scale": steps[::-1].tolist()},
            oracle=lambda x: (x - steps) * steps[::-1],
            **options,
        ),
        _ml(
            "Normalizer",
            {"X": x},
            {"norm": "L2"},
            oracle=lambda x: x / np.linalg.norm(x, axis=1, keepdims=True),
            **options,
        ),
        _ml(
            "Imputer",
            {"X": with_gaps},
            {"imputed_value_floats": steps.tolist(), "replaced_value_float": float("nan")},
            oracle=lambda x: np.where(np.isnan(x), steps, x),
            **options,
        ),
        *(
            _ml(
                "Imputer",
                {"X": integers(rows, columns, dtype=dtype, high=9)},
                {"imputed_value_int64s": [5]},
                oracle=lambda x: np.where(x == 0, 5, x),
                dtype=dtype,
                **options,
            )
            for dtype in ("INT32", "INT64")
        ),
        _ml(
            "FeatureVectorizer",
            {"A": x, "B": uniform(rows, 3)},
            {"inputdimensions": [columns, 3]},
            oracle=lambda a, b: np.hstack([a, b]),
            **options,
        ),
    ]


def _murmur3(words: np.ndarray) -> np.ndarray:
    def rotated(value: np.ndarray, bits: int) -> np.ndarray:
        return value << bits | value >> (32 - bits)

    mixed = rotated(words.view(np.uint32) * 0xCC9E2D51, 15) * 0x1B873593
    mixed = (rotated(mixed, 13) * 5 + 0xE6546B64) ^ words.itemsize
    mixed = (mixed ^ mixed >> 16) * 0x85EBCA6B
    mixed = (mixed ^ mixed >> 13) * 0xC2B2AE35
    return mixed ^ mixed >> 16


def _words(texts: np.ndarray) -> np.ndarray:
    rows = [re.findall("[a-z0-9]+", text) for text in texts]
    width = max(map(len, rows))
    return np.array([row + ["#"] * (width - len(row)) for row in rows], object)


def _on_categories(count: int, **options: Any) -> list[NodeCase]:
    numbers = integers(count, high=_CATEGORIES + 2)
    known = range(_CATEGORIES)

    def sentences(rng: np.random.Generator) -> np.ndarray:
        chosen = (rng.choice(_NAMES, rng.integers(1, 6)) for _ in range(count // 8 + 1))
        return np.array([", ".join(names) for names in chosen], object)

    return [
        _ml(
            "OneHotEncoder",
            {"X": numbers},
            {"cats_int64s": known},
            oracle=lambda x: (x[:, None] == known).astype(np.float32),
            **options,
        ),
        _ml(
            "CategoryMapper",
            {"X": numbers},
            {"cats_int64s": known, "cats_strings": _NAMES, "default_string": "?"},
            oracle=lambda x: np.array([*_NAMES, "?"], object)[np.minimum(x, _CATEGORIES)],
            **options,
        ),
        node(
            "MurmurHash3",
            {"X": integers(4 * count, dtype="INT32", low=-(2**31), high=2**31 - 1)},
            domain="com.microsoft",
            oracle=_murmur3,
            **options,
        ),
        node(
            "Tokenizer",
            {"X": sentences},
            {"tokenexp": "[a-z0-9]+", "mark": 0, "mincharnum": 1, "pad_value": "#"},
            domain="com.microsoft",
            oracle=_words,
            **options,
        ),
    ]


def _on_maps(size: int, **options: Any) -> list[NodeCase]:
    def entries(rng: np.random.Generator) -> dict[int, float]:
        keys = rng.permutation(2 * size)[:size].tolist()
        return dict(zip(keys, rng.random(size, np.float32).tolist(), strict=True))

    def spread(given: dict[int, float]) -> np.ndarray:
        return np.array([[given.get(key, 0) for key in range(2 * size)]], np.float32)

    return [
        _ml(
            "ZipMap",
            {"X": uniform(size, _CATEGORIES)},
            {"classlabels_strings": _NAMES},
            oracle=lambda x: [dict(zip(_NAMES, row, strict=True)) for row in x.tolist()],
            **options,
        ),
        _ml(
            "DictVectorizer",
            {"X": entries},
            {"int64_vocabulary": range(2 * size)},
            oracle=spread,
            **options,
        ),
        _ml(
            "CastMap",
            {"X": entries},
            {"map_form": "SPARSE", "max_map": 2 * size},
            oracle=spread,
            **options,
        ),
    ]


CASES = [
    *_on_numbers(3, 19),
    *_on_numbers(8192, 64, benchmark=True),
    *_on_categories(30),
    *_on_categories(32768, benchmark=True),
    *_on_maps(5),
    *_on_maps(256, benchmark=True),
]
