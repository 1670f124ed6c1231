"""Matrix products and determinants."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from onnx_light.cases.builtin.declare import NodeCase, node, sized
from onnx_light.cases.builtin.inputs import Uniform, integers, uniform

__all__ = ["CASES"]


def _sums_of(k: int) -> dict[str, Any]:
    """Tolerances for sums of k products of values below 1, added in float in any order.

    Each addition rounds a partial sum of about sqrt(k) / 3, and the errors add up as a random walk.
    A single product left out is an error of about 0.25.
    """
    return {"rtol": 1e-4, "atol": 4e-7 * max(k, 8)}


def _mnk(declare: Callable[..., NodeCase], m: int, n: int, k: int) -> NodeCase:
    """[M, K] times [K, N]."""
    return sized(lambda **dims: declare(m=dims["M"], n=dims["N"], k=dims["K"]), M=m, N=n, K=k)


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


def _plain_matmul(m: int, n: int, k: int) -> NodeCase:
    return _matmul("", (m, k), (k, n))


def _batched_matmul(batch: int, **dims: int) -> NodeCase:
    return _matmul("batched", (batch, dims["M"], dims["K"]), (batch, dims["K"], dims["N"]))


def _typed_matmul(dtype: str, rtol: float, atol: float, m: int, n: int, k: int) -> NodeCase:
    """`atol` is for 384 terms, and grows with their number as in `_sums_of`."""
    atol *= max(1, k / 384)

    def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return (a.astype(np.float64) @ b.astype(np.float64)).astype(a.dtype)

    inputs = {"a": uniform(m, k, dtype=dtype), "b": uniform(k, n, dtype=dtype)}
    return node("MatMul", inputs, benchmark=True, dtype=dtype, oracle=product, rtol=rtol, atol=atol)


def _bytes(*shape: int, dtype: str = "UINT8") -> Uniform:
    low = 0 if dtype == "UINT8" else -128
    return integers(*shape, dtype=dtype, low=low, high=low + 256)


def _exact_sums(a: np.ndarray, b: np.ndarray, a_zero: np.ndarray, b_zero: np.ndarray) -> np.ndarray:
    return ((a.astype(np.float64) - a_zero) @ (b.astype(np.float64) - b_zero)).astype(np.int32)


def _integer(variant: str, m: int, n: int, k: int, b_type: str, **options: Any) -> NodeCase:
    inputs = {
        "a": _bytes(m, k),
        "b": _bytes(k, n, dtype=b_type),
        "a_zero_point": np.uint8(121),
        "b_zero_point": np.uint8(130) if b_type == "UINT8" else np.int8(0),
    }
    return node("MatMulInteger", inputs, variant=variant, oracle=_exact_sums, **options)


def _quantized(m: int, n: int, k: int, **options: Any) -> NodeCase:
    """The scales are powers of two, so that every runtime must round alike."""

    def oracle(*values: np.ndarray) -> np.ndarray:
        a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero = values
        scaled = _exact_sums(a, b, a_zero, b_zero) * (a_scale * b_scale / y_scale)
        return np.clip(np.rint(scaled) + y_zero, 0, 255).astype(np.uint8)

    inputs = {
        "a": _bytes(m, k),
        "a_scale": 2.0**-6,
        "a_zero_point": np.uint8(128),
        "b": _bytes(k, n),
        "b_scale": 2.0**-7,
        "b_zero_point": np.uint8(127),
        "y_scale": 0.25,
        "y_zero_point": np.uint8(125),
    }
    return node("QLinearMatMul", inputs, oracle=oracle, **options)


def _einsum(
    variant: str, equation: str, *shapes: tuple[int, ...], k: int, **options: Any
) -> NodeCase:
    return node(
        "Einsum",
        {f"x{i}": uniform(*shape) for i, shape in enumerate(shapes)},
        {"equation": equation},
        variant=variant,
        oracle=lambda *values: np.einsum(equation, *values, optimize=True),
        **_sums_of(k),
        **options,
    )


def _det(count: int, n: int, **options: Any) -> NodeCase:
    def matrices(rng: np.random.Generator) -> np.ndarray:
        """Well conditioned, with their rows out of order so that pivoting matters."""
        near_identity = np.eye(n, dtype=np.float32) + uniform(count, n, n)(rng) / n
        return np.ascontiguousarray(near_identity[:, rng.permutation(n)])

    return node("Det", {"x": matrices}, rtol=1e-4, **options)


def _grouped(tokens: int, groups: int, k: int, n: int, **options: Any) -> NodeCase:
    def oracle(x: np.ndarray, w: np.ndarray, chosen: np.ndarray, bias: np.ndarray) -> np.ndarray:
        return (x @ w)[chosen, np.arange(tokens)[:, None]] + bias[chosen]

    inputs = {
        "input": uniform(tokens, k),
        "weights": uniform(groups, k, n),
        "group_indices": integers(tokens, 2, high=groups),
        "bias": uniform(groups, n),
    }
    return node("GroupedMatMul", inputs, oracle=oracle, **_sums_of(k), **options)


CASES = [
    node("Gemm", {"a": uniform(7, 9), "b": uniform(9, 19), "c": uniform(19)}, **_sums_of(9)),
    node(
        "Gemm",
        {"a": uniform(9, 7), "b": uniform(19, 9), "c": uniform(7, 1)},
        {"transA": 1, "transB": 1, "alpha": 0.5, "beta": -2.0},
        variant="transposed",
        **_sums_of(9),
    ),
    _mnk(partial(_gemm, ""), 512, 512, 512),
    _gemm("small", 64, 64, 64),
    _gemm("odd", 509, 383, 257),
    _mnk(partial(_gemm, "transposed_a", flip="a"), 512, 512, 512),
    _mnk(partial(_gemm, "transposed_b", flip="b"), 512, 512, 512),
    _gemm("one_row", 1, 1024, 1024),
    _gemm("few_rows", 8, 1000, 2048, flip="b"),
    _mnk(partial(_gemm, "weights", flip="b", constants=("b", "c")), 128, 1536, 384),
    _gemm("", 1536, 1536, 1536, big=True),
    node("MatMul", {"a": uniform(2, 1, 7, 9), "b": uniform(3, 9, 19)}, **_sums_of(9)),
    _mnk(_plain_matmul, 512, 512, 512),
    _matmul("odd", (251, 509), (509, 387)),
    sized(_batched_matmul, batch=24, M=128, N=128, K=64),
    _matmul("tiny_batched", (4096, 8, 8), (4096, 8, 8)),
    _matmul("vector", (1024, 1024), (1024,)),
    _matmul("few_rows", (4, 1024), (1024, 1024)),
    _matmul("weights", (2, 64, 384), (384, 1536), constants=("b",)),
    _matmul("", (1536, 1536), (1536, 1536), big=True),
    _mnk(partial(_typed_matmul, "FLOAT16", rtol=1e-3, atol=2e-4), 384, 384, 384),
    _mnk(partial(_typed_matmul, "DOUBLE", rtol=1e-12, atol=1e-12), 384, 384, 384),
    _integer("", 7, 19, 9, "INT8"),
    _mnk(partial(_integer, "", b_type="UINT8", benchmark=True), 512, 512, 512),
    _mnk(partial(_integer, "signed", b_type="INT8", benchmark=True), 512, 512, 512),
    _mnk(
        partial(_integer, "weights", b_type="INT8", benchmark=True, constants=["b"]), 128, 1536, 384
    ),
    _integer("one_row", 1, 1024, 1024, "INT8", benchmark=True, constants=("b",)),
    _quantized(7, 19, 9),
    _mnk(partial(_quantized, benchmark=True), 512, 512, 512),
    _einsum("", "...ii,ij,k->...kj", (2, 4, 4), (4, 5), (3,), k=4),
    _einsum("", "bhqk,bkhd->bqhd", (4, 8, 128, 128), (4, 128, 8, 64), k=128, benchmark=True),
    _einsum("matrices", "ik,jk->ij", (384, 512), (384, 512), k=512, benchmark=True),
    _det(3, 5),
    _det(1024, 16, benchmark=True),
    _det(16, 96, variant="large", benchmark=True),
    _grouped(5, 3, 9, 7),
    _grouped(256, 8, 256, 512, benchmark=True),
]
