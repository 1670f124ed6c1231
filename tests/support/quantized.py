"""Shared by the tests of quantised operators."""

import numpy as np
import pytest

CONTRIB = {"domain": "com.microsoft", "opset": 1}
EXACT = {"rtol": 0, "atol": 0}


@pytest.fixture(params=["on", "off"])
def dot_products(request, monkeypatch):
    """Runs a test with the CPU's dot-product instructions, if it has them, and without."""
    monkeypatch.setenv("ONNX_LIGHT_DOT_PRODUCTS", request.param)


def any_bytes(rng, shape, dtype="uint8"):
    limits = np.iinfo(dtype)
    return np.asarray(rng.integers(limits.min, limits.max, shape, dtype, endpoint=True))


def reals(rng, shape=(), low=-1.0, high=1.0, dtype="float32"):
    return np.asarray(rng.uniform(low, high, shape), dtype)


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]
