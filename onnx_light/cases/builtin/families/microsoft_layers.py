"""com.microsoft's float normalisations, activations and fused products."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from onnx_light.cases.builtin.declare import NodeCase, node, sized
from onnx_light.cases.builtin.inputs import integers, uniform
from onnx_light.cases.builtin.oracles import gelu, gelu_tanh, sigmoid

__all__ = ["CASES"]

_Inputs = Callable[[int, int], Mapping[str, Any]]


def _both(
    op_type: str,
    inputs: _Inputs,
    oracle: Callable[..., Any],
    attributes: Mapping[str, Any] | None = None,
    usual: tuple[int, int] = (512, 768),
    **options: Any,
) -> list[NodeCase]:
    """A test case and a benchmark case. `inputs` gets the numbers of rows and of columns."""
    options = {"domain": "com.microsoft", "oracle": oracle, "rtol": 1e-4, "atol": 2e-5, **options}

    def case(rows: int, columns: int, benchmark: bool = True) -> NodeCase:
        return node(op_type, inputs(rows, columns), attributes, benchmark=benchmark, **options)

    return [case(7, 20, benchmark=False), sized(case, rows=usual[0], columns=usual[1])]


def _layout(*kinds: str) -> _Inputs:
    """Each input is a whole "matrix", one "row" or one "column"."""

    def inputs(m: int, n: int) -> dict[str, Any]:
        shapes = {"matrix": (1, m, n), "row": (n,), "column": (1, m, 1)}
        return {f"x{i}": uniform(*shapes[kind], low=-2, high=2) for i, kind in enumerate(kinds)}

    return inputs


def _rms(x: np.ndarray, scale: np.ndarray, epsilon: float = 1e-5) -> np.ndarray:
    return np.asarray(x / np.sqrt((x * x).mean(-1, keepdims=True) + epsilon) * scale)


def _layer(x: np.ndarray, scale: np.ndarray, bias: np.ndarray) -> np.ndarray:
    return np.asarray(_rms(x - x.mean(-1, keepdims=True), scale, 1e-12) + bias)


def _weights(*shape: int, depth: int) -> Any:
    return uniform(*shape, low=-(depth**-0.5), high=depth**-0.5)


def _embeddings(tokens: int, width: int) -> dict[str, Any]:
    return {
        "input_ids": integers(1, tokens, dtype="INT32", high=1000),
        "segment_ids": integers(1, tokens, dtype="INT32", high=2),
        **{name: uniform(rows, width) for name, rows in {"w": 1000, "p": tokens, "s": 2}.items()},
        "gamma": uniform(width),
        "beta": uniform(width),
    }


def _embed(ids: np.ndarray, kinds: np.ndarray, *tables: np.ndarray) -> tuple[np.ndarray, ...]:
    words, positions, segments, gamma, beta = tables
    return _layer(words[ids] + positions + segments[kinds], gamma, beta), np.zeros(1, np.int32)


def _pictures(side: int, channels: int) -> dict[str, Any]:
    x, z = (uniform(1, channels, side, side) for _ in range(2))
    w = _weights(channels, channels, 3, 3, depth=9 * channels)
    return {"x": x, "w": w, "b": uniform(channels), "z": z}


def _conv(x: np.ndarray, w: np.ndarray, b: np.ndarray, z: np.ndarray) -> np.ndarray:
    padded = np.pad(x[0], [(0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))
    y = np.tensordot(w, windows, ((1, 2, 3), (0, 3, 4)))
    return np.asarray(np.maximum(y + b[:, None, None] + z, 0))


def _experts(tokens: int, width: int) -> dict[str, Any]:
    def router(rng: np.random.Generator) -> np.ndarray:
        return rng.permuted(np.tile(np.arange(4, dtype=np.float32), (tokens, 1)), axis=1)

    first, second = (_weights(4, width, width, depth=width) for _ in range(2))
    return {"x": uniform(tokens, width), "router": router, "w1": first, "b1": None, "w2": second}


def _mix(x: np.ndarray, router: np.ndarray, w1: np.ndarray, _: None, w2: np.ndarray) -> np.ndarray:
    shares = np.exp(router) / np.exp(router).sum(1, keepdims=True) * (router >= 2)
    each = np.maximum(x @ w1.swapaxes(1, 2), 0) @ w2.swapaxes(1, 2)
    return np.asarray((each * shares.T[..., None]).sum(0))


CASES = [
    *_both("SimplifiedLayerNormalization", _layout("matrix", "row"), _rms, domain=""),
    *_both(
        "SkipLayerNormalization",
        _layout("matrix", "matrix", "row", "row", "row"),
        lambda x, skip, gamma, beta, bias: _layer(x + skip + bias, gamma, beta),
    ),
    *_both(
        "SkipSimplifiedLayerNormalization",
        _layout("matrix", "matrix", "row"),
        lambda x, skip, gamma: (_rms(x + skip, gamma, 1e-12), x + skip),
        outputs=["y", "", "", "sum"],
    ),
    *_both("EmbedLayerNormalization", _embeddings, _embed, outputs=2, constants="wps"),
    *_both("Gelu", _layout("matrix"), gelu, variant="microsoft"),
    *_both("BiasGelu", _layout("matrix", "row"), lambda x, bias: gelu(x + bias)),
    *_both("FastGelu", _layout("matrix", "row"), lambda x, bias: gelu_tanh(x + bias)),
    *_both("QuickGelu", _layout("matrix"), lambda x: x * sigmoid(1.702 * x)),
    *_both("GatedAdd", _layout("matrix", "matrix", "column"), lambda x, y, gate: x + y * gate),
    *_both(
        "GatedRMSNorm",
        _layout("matrix", "row", "matrix"),
        lambda x, scale, gate: _rms(x, scale) * gate * sigmoid(gate),
    ),
    *_both(
        "LinearAttentionGate",
        _layout("matrix", "row", "row", "matrix"),
        lambda a, bias, scale, b: (scale * np.log1p(np.exp(a + bias)), sigmoid(b)),
        usual=(512, 32),
        outputs=2,
    ),
    *(
        case
        for op_type in ("FusedMatMul", "TransposeMatMul")
        for case in _both(
            op_type,
            lambda m, k: {"a": uniform(12, m, k), "b": _weights(12, m, k, depth=k)},
            lambda a, b: 0.125 * a @ b.swapaxes(1, 2),
            {"transB": 1, "alpha": 0.125},
            usual=(128, 64),
        )
    ),
    *_both(
        "FusedGemm",
        lambda m, n: {"a": uniform(m, n), "b": _weights(n, n, depth=n), "c": uniform(n)},
        lambda a, b, c: np.tanh(a @ b.T + c),
        {"transB": 1, "activation": "Tanh"},
        usual=(128, 768),
        constants="bc",
    ),
    *_both(
        "FusedConv",
        _pictures,
        _conv,
        {"pads": [1] * 4, "activation": "Relu"},
        usual=(28, 128),
        constants="wb",
    ),
    *_both("MoE", _experts, _mix, {"k": 2}, usual=(128, 512), constants=("w1", "w2")),
]
