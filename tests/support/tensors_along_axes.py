"""Seeded tensors for operators that work along axes."""

import numpy as np
import pytest

# Just below, at and above the vector widths and the unrolled steps.
LENGTHS = (1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 63, 64, 65, 130)
TOLERANCES = {
    "float64": {"rtol": 1e-10, "atol": 1e-12},
    "float32": {"rtol": 2e-5, "atol": 3e-6},
    "float16": {"rtol": 2e-3, "atol": 1e-4},
    "bfloat16": {"rtol": 1.6e-2, "atol": 1e-4},
}
FLOATS = ("float32", "float32", "float32", "float64", "float16", "bfloat16")


def seeds(count):
    return pytest.mark.parametrize("seed", range(count))


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def random_shape(rng, least_rank=1, most_rank=4, most_elements=6000):
    while True:
        shape = tuple(pick(rng, LENGTHS) for _ in range(rng.integers(least_rank, most_rank + 1)))
        if np.prod(shape) <= most_elements:
            return shape


def random_axis(rng, rank):
    return int(rng.integers(-rank, rank))


def random_axes(rng, rank):
    axes = rng.permutation(rank)[: rng.integers(1, rank + 1)]
    return [int(axis - rank * rng.integers(2)) for axis in axes]


def random_values(rng, shape, dtype="float32", low=-2, high=2):
    return np.asarray(rng.uniform(low, high, shape)).astype(dtype)


def with_special_values(rng, x, share=0.05):
    specials = rng.choice([np.nan, np.inf, -np.inf, -np.inf, 0.0, -0.0], x.shape)
    return np.where(rng.random(x.shape) < share, specials.astype(x.dtype), x)


def tolerance(dtype):
    return TOLERANCES.get(np.dtype(dtype).name, {"rtol": 0, "atol": 0})


def in_double(function, *arrays):
    """What `function` gives without rounding on the way, in the type of the first array."""
    with np.errstate(all="ignore"):
        return np.asarray(function(*(a.astype(np.float64) for a in arrays))).astype(arrays[0].dtype)
