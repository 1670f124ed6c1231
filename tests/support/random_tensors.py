"""Seeded shapes and tensors, for testing the operators that move data."""

import numpy as np
import pytest

from onnx_light.cases.builtin.inputs import numpy_type, uniform

# One type of each size, and strings.
MOVED_TYPES = ("FLOAT", "UINT8", "FLOAT16", "INT64", "COMPLEX128", "STRING")


def seeds(count):
    return pytest.mark.parametrize("seed", range(count))


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def ints(values):
    return np.array(values, np.int64)


def random_shape(rng, lowest_rank=0, highest_rank=5, *, empty=True, most=6000):
    """Mostly short axes, with some that are longer than a vector or a tile."""
    lengths = (1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 16, 17, 33, 70, 131)
    while True:
        rank = rng.integers(lowest_rank, highest_rank + 1)
        shape = [pick(rng, *lengths) for _ in range(rank)]
        if empty and shape and rng.random() < 0.07:
            shape[rng.integers(rank)] = 0
        if np.prod([max(length, 1) for length in shape]) <= most:
            return tuple(shape)


def random_tensor(rng, shape, dtype=None):
    dtype = dtype or pick(rng, *MOVED_TYPES)
    if dtype == "STRING":
        texts = [f"{n}" * (n % 9) for n in rng.integers(0, 1000, int(np.prod(shape))).tolist()]
        return np.array(texts, object).reshape(shape)
    if dtype == "COMPLEX128":
        return np.asarray(rng.random(shape) + 1j * rng.random(shape), numpy_type(dtype))
    return uniform(*shape, dtype=dtype, low=-100, high=100)(rng)


def random_like(rng, shape, tensor):
    name = next(name for name in MOVED_TYPES if numpy_type(name) == tensor.dtype)
    return random_tensor(rng, shape, name)


def random_axis(rng, rank):
    return int(rng.integers(-rank, rank))


def random_indices(rng, shape, extent):
    return np.asarray(rng.integers(-extent, extent, shape), pick(rng, np.int32, np.int64))


def with_extent(shape, axis, extent):
    changed = list(shape)
    changed[axis] = int(extent)
    return tuple(changed)
