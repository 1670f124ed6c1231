"""Matrix products and determinants."""

from typing import Any

import numpy as np

from onnx_light.cases.builtin.declare import NodeCase, node
from onnx_light.cases.builtin.inputs import uniform

__all__ = ["CASES"]


def _sums_of(k: int) -> dict[str, Any]:
    """Tolerances for sums of k products of values below 1, added in float in any order.

    Each addition rounds a partial sum of about sqrt(k) / 3, and the errors add up as a random walk.
    A single product left out is an error of about 0.25.
    """
    return {"rtol": 1e-4, "atol": 4e-7 * max(k, 8)}


def _gemm(variant: str, m: int, n: int, k: int, *, flip: str = "", **options: Any) -> NodeCase:
    """`flip` names the operands that are stored transposed."""
    inputs = {
        "a": uniform(k, m) if "a" in flip else uniform(m, k),
        "b": uniform(n, k) if "b" in flip else uniform(k, n),
        "c": uniform(n),
    }
    attributes = {f"trans{operand.upper()}": 1 for operand in flip}
    return node(
        "Gemm", inputs, attributes, variant=variant, benchmark=True, **_sums_of(k), **options
    )


def _matmul(variant: str, a: tuple[int, ...], b: tuple[int, ...], **options: Any) -> NodeCase:
    inputs = {"a": uniform(*a), "b": uniform(*b)}
    return node("MatMul", inputs, variant=variant, benchmark=True, **_sums_of(a[-1]), **options)


def _typed_matmul(dtype: str, rtol: float, atol: float) -> NodeCase:
    def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return (a.astype(np.float64) @ b.astype(np.float64)).astype(a.dtype)

    inputs = {"a": uniform(384, 384, dtype=dtype), "b": uniform(384, 384, dtype=dtype)}
    return node("MatMul", inputs, benchmark=True, dtype=dtype, oracle=product, rtol=rtol, atol=atol)


CASES = [
    node("Gemm", {"a": uniform(7, 9), "b": uniform(9, 19), "c": uniform(19)}, **_sums_of(9)),
    node(
        "Gemm",
        {"a": uniform(9, 7), "b": uniform(19, 9), "c": uniform(7, 1)},
        {"transA": 1, "transB": 1, "alpha": 0.5, "beta": -2.0},
        variant="transposed",
        **_sums_of(9),
    ),
    _gemm("", 512, 512, 512),
    _gemm("small", 64, 64, 64),
    _gemm("odd", 509, 383, 257),
    _gemm("transposed_a", 512, 512, 512, flip="a"),
    _gemm("transposed_b", 512, 512, 512, flip="b"),
    _gemm("one_row", 1, 1024, 1024),
    _gemm("few_rows", 8, 1000, 2048, flip="b"),
    _gemm("weights", 128, 1536, 384, flip="b", constants=("b", "c")),
    _gemm("", 1536, 1536, 1536, big=True),
    node("MatMul", {"a": uniform(2, 1, 7, 9), "b": uniform(3, 9, 19)}, **_sums_of(9)),
    _matmul("", (512, 512), (512, 512)),
    _matmul("odd", (251, 509), (509, 387)),
    _matmul("batched", (24, 128, 64), (24, 64, 128)),
    _matmul("tiny_batched", (4096, 8, 8), (4096, 8, 8)),
    _matmul("vector", (1024, 1024), (1024,)),
    _matmul("few_rows", (4, 1024), (1024, 1024)),
    _matmul("weights", (2, 64, 384), (384, 1536), constants=("b",)),
    _matmul("", (1536, 1536), (1536, 1536), big=True),
    _typed_matmul("FLOAT16", rtol=1e-3, atol=2e-4),
    _typed_matmul("DOUBLE", rtol=1e-12, atol=1e-12),
]
