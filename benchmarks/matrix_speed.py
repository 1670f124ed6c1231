"""Matrix products and attention on shapes that no built-in case has, and the encoder's memory."""

import time
from collections.abc import Iterator
from statistics import median
from typing import Any

import numpy as np

from onnx_light import run_backend
from onnx_light.adapters import native, onnxruntime
from onnx_light.cases.builtin.models import node_model
from onnx_light.runtime.portable import portable

THREADS = (1, 2)
ROUNDS = 5
SECONDS_PER_ROUND = 0.015
SPEED_TARGET, MEMORY_TARGET = 0.9, 1.5

# m, n and k: near the square case, skinny in each direction, and small.
PRODUCTS = [
    (500, 500, 500),
    (513, 511, 515),
    (1000, 300, 200),
    (1, 2000, 777),
    (7, 1000, 900),
    (16, 768, 768),
    (32, 1024, 1024),
    (2000, 3, 500),
    (2000, 10, 500),
    (600, 600, 16),
    (97, 101, 103),
]
# Batch, heads, tokens and head size.
ATTENTIONS = [(1, 12, 197, 64), (4, 8, 64, 32), (1, 4, 600, 128)]

Work = tuple[str, str, dict[str, np.ndarray], dict[str, Any], str]


def workloads() -> Iterator[Work]:
    """A label, the operator, its inputs and attributes, and the inputs that are constants."""
    rng = np.random.default_rng(0)

    def floats(*shape: int) -> np.ndarray:
        return rng.standard_normal(shape, np.float32)

    for m, n, k in PRODUCTS:
        label, a = f"{m}x{n}x{k}", floats(m, k)
        yield label, "MatMul", {"a": a, "b": floats(k, n)}, {}, ""
        yield f"{label} constant B", "MatMul", {"a": a, "b": floats(k, n)}, {}, "b"
        yield f"{label} transB", "Gemm", {"a": a, "b": floats(n, k)}, {"transB": 1}, ""
    for m, n, k in PRODUCTS[1:6]:
        for dtype, low, high in [("uint8", 0, 256), ("int8", -64, 64), ("int8", -128, 128)]:
            a, b = rng.integers(0, 256, (m, k), "uint8"), rng.integers(low, high, (k, n), dtype)
            yield f"{m}x{n}x{k} B in [{low}, {high})", "MatMulInteger", {"a": a, "b": b}, {}, ""
    for shape in ATTENTIONS:
        yield "x".join(map(str, shape)), "Attention", {n: floats(*shape) for n in "qkv"}, {}, ""


def latency(runtime: Any, feeds: dict[str, np.ndarray]) -> float:
    samples: list[float] = []
    while len(samples) < 4 or sum(samples) < SECONDS_PER_ROUND:
        start = time.perf_counter()
        runtime.run(feeds)
        samples.append(time.perf_counter() - start)
    return median(samples[1:])


def compare(work: Work) -> str:
    label, op_type, inputs, attributes, constants = work
    opset = 23 if op_type == "Attention" else None
    model = node_model(op_type, inputs, attributes, constants=tuple(constants), opset=opset)
    feeds = {each.name: inputs[each.name] for each in model.graph.input}
    file = portable(model, feeds).SerializeToString()
    ours = native.open(model, 1, {}).run(feeds)[0]
    theirs = onnxruntime.open(file, 1, {}).run(feeds)[0]
    # A session lives only while it is timed, because its idle threads spin.
    ratios = [
        median(
            latency(onnxruntime.open(file, n, {}), feeds)
            / latency(native.open(model, n, {}), feeds)
            for _ in range(ROUNDS)
        )
        for n in THREADS
    ]
    notes = ["below target"] * (min(ratios) < SPEED_TARGET)
    notes += ["results differ"] * (not np.allclose(ours, theirs, rtol=1e-5, atol=1e-3))
    return f"{op_type:14}{label:34}{''.join(f'{r:7.2f}' for r in ratios)}  {', '.join(notes)}"


def main() -> None:
    print(f"onnxruntime's time / ours at {THREADS} threads; the target is {SPEED_TARGET}")
    for work in workloads():
        print(compare(work), flush=True)
    report = run_backend(
        "^test_cc_transformer_encoder", mode="benchmark", against="onnxruntime", timeout=20
    )
    peaks = {row["runtime"]: row["peak_rss_bytes"] / 1e6 for row in report["cases"]}
    print(
        f"Encoder's peak memory: {peaks['native']:.0f} MB, "
        f"{peaks['native'] / peaks['onnxruntime']:.2f} of onnxruntime's; at most {MEMORY_TARGET}"
    )


if __name__ == "__main__":
    main()
