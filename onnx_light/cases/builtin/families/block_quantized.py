"""The com.microsoft operators whose weights are quantised in blocks."""

from functools import partial
from typing import Any

import numpy as np

from onnx_light.cases.builtin.declare import NodeCase, node
from onnx_light.cases.builtin.inputs import Input, integers, uniform

__all__ = ["CASES", "nbits_product"]

_BLOCK = 32
_FP4_MAGNITUDES = np.array([0, 0.0625, 8, 12, 4, 6, 2, 3]) / 12
_FP4 = np.concatenate([_FP4_MAGNITUDES, -_FP4_MAGNITUDES])


def _bytes(*shape: int) -> Input:
    return integers(*shape, dtype="UINT8", high=256)


def _unpack(packed: np.ndarray, bits: int) -> np.ndarray:
    fields = packed[..., None] >> np.arange(0, 8, bits, dtype=np.uint8) & (1 << bits) - 1
    return fields.reshape(len(packed), -1).astype(np.float32)


def _in_int8_steps(a: np.ndarray, block: int) -> np.ndarray:
    padded = np.pad(a, [(0, 0)] * (a.ndim - 1) + [(0, -a.shape[-1] % block)])
    blocks = padded.reshape(-1, block).astype(np.float32)
    largest = np.abs(blocks).max(axis=1, keepdims=True)
    codes = np.rint(blocks * (np.float32(127) / np.where(largest, largest, 1)))
    return np.asarray((codes * (largest / 127)).reshape(padded.shape)[..., : a.shape[-1]])


def nbits_product(
    attributes: dict[str, int],
    a: np.ndarray,
    b: np.ndarray,
    scales: np.ndarray,
    zeros: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    bias: np.ndarray | None = None,
) -> np.ndarray:
    """What MatMulNBits gives, with the activations in 8 bits at accuracy level 4."""
    n, k, bits, block = (attributes[name] for name in ("N", "K", "bits", "block_size"))
    group = np.arange(k) // block if groups is None else groups
    weights = _unpack(b, bits)[:, :k]
    if zeros is None:
        weights -= 1 << (bits - 1)
    else:
        weights -= (_unpack(zeros, bits) if zeros.dtype == np.uint8 else zeros)[:, group]
    weights *= scales.reshape(n, -1)[:, group]
    rounds = attributes.get("accuracy_level") == 4 and groups is None
    y = (_in_int8_steps(a, block) if rounds else a.astype(np.float32)) @ weights.T
    return np.asarray(y if bias is None else y + bias, a.dtype)


def _nbits(m: int, n: int, k: int, level: int, zeros: bool = False, **options: Any) -> NodeCase:
    blocks = -(-k // _BLOCK)
    attributes = {"N": n, "K": k, "bits": 4, "block_size": _BLOCK, "accuracy_level": level}
    weights = {
        "B": _bytes(n, blocks, _BLOCK // 2),
        "scales": uniform(n, blocks, low=0.002, high=0.01),
    } | ({"zero_points": _bytes(n, -(-blocks // 2))} if zeros else {})
    return node(
        "MatMulNBits",
        {"A": uniform(m, k), **weights},
        attributes,
        domain="com.microsoft",
        constants=tuple(weights),
        oracle=partial(nbits_product, attributes),
        atol=1e-5,
        **options,
    )


def _gathered(data: np.ndarray, indices: np.ndarray, scales: np.ndarray) -> np.ndarray:
    return (_unpack(data[indices], 4) - 8) * scales[indices].repeat(_BLOCK, axis=1)


def _gather(rows: int, width: int, count: int, **options: Any) -> NodeCase:
    return node(
        "GatherBlockQuantized",
        {
            "data": _bytes(rows, width // 2),
            "indices": integers(count, low=-rows, high=rows),
            "scales": uniform(rows, width // _BLOCK),
        },
        {"bits": 4, "block_size": _BLOCK},
        domain="com.microsoft",
        constants=("data", "scales"),
        oracle=_gathered,
        **options,
    )


def _fp4_product(a: np.ndarray, b: np.ndarray, largest: np.ndarray) -> np.ndarray:
    values = _FP4.astype(np.float32)[np.stack([b >> 4, b & 15], axis=1)].reshape(-1, _BLOCK)
    return np.asarray(a @ (values * largest[:, None]).reshape(-1, a.shape[-1]).T)


def _bnb4(m: int, n: int, k: int, **options: Any) -> NodeCase:
    return node(
        "MatMulBnb4",
        {
            "A": uniform(m, k),
            "B": _bytes(n * k // 2),
            "absmax": uniform(n * k // _BLOCK, low=0.02, high=0.1),
        },
        {"N": n, "K": k, "block_size": _BLOCK, "quant_type": 0},
        domain="com.microsoft",
        constants=("B", "absmax"),
        oracle=_fp4_product,
        atol=1e-5,
        **options,
    )


CASES = [
    _nbits(9, 37, 70, 0, zeros=True),
    _nbits(3, 37, 70, 4, variant="int8"),
    _gather(5, 64, 3),
    _bnb4(3, 8, 20),
    _nbits(128, 1024, 1024, 0, benchmark=True),
    _nbits(1, 2048, 2048, 0, variant="row", benchmark=True),
    _nbits(128, 1024, 1024, 4, variant="int8", benchmark=True),
    _nbits(1, 2048, 2048, 4, variant="int8_row", benchmark=True),
    _gather(4096, 1024, 512, benchmark=True),
    _bnb4(128, 1024, 1024, benchmark=True),
]
