"""TopK, Unique and NonMaxSuppression."""

from typing import Any

import numpy as np

from onnx_light.cases.builtin.declare import NodeCase, node
from onnx_light.cases.builtin.inputs import Input, integers, uniform

__all__ = ["CASES"]


def _top_k(x: np.ndarray, k: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    indices = np.argsort(-x, kind="stable")[:, : k[0]]
    return np.take_along_axis(x, indices, 1), indices


def _top_k_benchmark(variant: str, rows: int, length: int, k: int) -> NodeCase:
    inputs = {"x": uniform(rows, length), "k": [k]}
    options: dict[str, Any] = {"outputs": 2, "oracle": _top_k, "rtol": 0, "atol": 0}
    return node("TopK", inputs, variant=variant, benchmark=True, **options)


def _detections(count: int, classes: int, limit: int) -> dict[str, Input]:
    def boxes(rng: np.random.Generator) -> np.ndarray:
        corners = rng.integers(0, 100, (1, count, 2))
        return np.dstack([corners, corners + rng.integers(10, 40, corners.shape)]).astype("f4")

    return {
        "boxes": boxes,
        "scores": uniform(1, classes, count, low=0),
        "max_output_boxes_per_class": [limit],
        "iou_threshold": [0.25],
        "score_threshold": [0.25],
    }


def _suppress(
    boxes: np.ndarray, scores: np.ndarray, limit: np.ndarray, iou: np.ndarray, floor: np.ndarray
) -> np.ndarray:
    """For one batch of ordered corners. onnx's reference takes seconds at this size."""
    low, high = boxes[0, :, :2], boxes[0, :, 2:]
    areas = (high - low).prod(1)
    selected = []
    for label, row in enumerate(scores[0]):
        left = np.argsort(-row, kind="stable")[: np.count_nonzero(row > floor)]
        for _ in range(limit[0]):
            if not len(left):
                break
            best, left = left[0], left[1:]
            selected.append((0, label, best))
            sides = np.minimum(high[left], high[best]) - np.maximum(low[left], low[best])
            shared = np.maximum(sides[:, 0], 0) * np.maximum(sides[:, 1], 0)
            left = left[shared / (areas[left] + areas[best] - shared) <= iou]
    return np.array(selected, np.int64)


CASES = [
    node("TopK", {"x": uniform(3, 40), "k": [3]}, outputs=2),
    node(
        "TopK",
        {"x": integers(9, 4, high=4), "k": [5]},
        {"axis": 0, "largest": 0},
        variant="smallest",
        outputs=2,
    ),
    _top_k_benchmark("", 512, 2048, 10),
    _top_k_benchmark("k100", 16, 50257, 100),
    _top_k_benchmark("short_rows", 16384, 64, 4),
    node("Unique", {"x": integers(4, 9, high=12)}, outputs=4),
    node(
        "Unique", {"x": integers(2, 9, high=2)}, {"axis": 1, "sorted": 0}, variant="axis", outputs=4
    ),
    node("Unique", {"x": integers(131072, high=5000)}, benchmark=True, outputs=4),
    node(
        "Unique",
        {"x": uniform(65536)},
        variant="distinct",
        benchmark=True,
        outputs=4,
        rtol=0,
        atol=0,
    ),
    node("NonMaxSuppression", _detections(30, 2, 8)),
    node("NonMaxSuppression", _detections(2000, 16, 50), benchmark=True, oracle=_suppress),
]
