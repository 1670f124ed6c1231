"""Reductions, global pooling, ArgMax and ArgMin, and cumulative operators."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from onnx_light.cases.builtin.declare import NodeCase, node, sized
from onnx_light.cases.builtin.inputs import Uniform, booleans, integers, uniform

__all__ = ["CASES"]

_Layout = tuple[tuple[int, ...], list[int]]

_MORE_LAYOUTS: dict[str, _Layout] = {
    "middle": ((64, 251, 255), [1]),
    "short_rows": ((131072, 17), [1]),
    "all": ((2047, 2049), [0, 1]),
    "channels": ((16, 64, 56, 56), [0, 2, 3]),
    "small": ((128, 384), [1]),
}

# In double, so that the comparison sees the kernel's rounding alone.
_sum = partial(np.sum, dtype=np.float64)
_REDUCTIONS: dict[str, Callable[..., Any]] = {
    "ReduceSum": _sum,
    "ReduceMean": partial(np.mean, dtype=np.float64),
    "ReduceMax": np.max,
    "ReduceMin": np.min,
    "ReduceProd": partial(np.prod, dtype=np.float64),
    "ReduceL1": lambda x, axis: _sum(np.abs(x), axis),
    "ReduceL2": lambda x, axis: np.sqrt(_sum(np.square(x), axis)),
    "ReduceSumSquare": lambda x, axis: _sum(np.square(x), axis),
    "ReduceLogSum": lambda x, axis: np.log(_sum(x, axis)),
    "ReduceLogSumExp": lambda x, axis: np.log(_sum(np.exp(x), axis)),
}
# No sum is near zero, so a relative tolerance suffices, and no product leaves float's range.
_RANGES = {"ReduceProd": (0.9, 1.1), "ReduceL1": (-2, 2), "ReduceMin": (-1, 1)}


def _operand(op_type: str, *shape: int, dtype: str = "FLOAT") -> Uniform:
    low, high = _RANGES.get(op_type, (0.5, 2))
    return uniform(*shape, dtype=dtype, low=low, high=high)


def _reduce_benchmark(
    op_type: str, variant: str, layout: _Layout, dtype: str = "", *, big: bool = False
) -> NodeCase:
    shape, axes = layout
    return node(
        op_type,
        {"data": _operand(op_type, *shape, dtype=dtype or "FLOAT"), "axes": axes},
        {"keepdims": 0},
        variant=variant,
        benchmark=True,
        big=big,
        dtype=dtype,
        oracle=lambda x, _: _REDUCTIONS[op_type](x, tuple(axes)).astype(x.dtype),
        # One element of 2048 moves a sum by more than 1e-4.
        rtol=2e-5,
    )


def _along(op_type: str, variant: str, axis: int, rows: int, columns: int) -> NodeCase:
    return _reduce_benchmark(op_type, variant, ((rows, columns), [axis]))


def _reduce_cases(op_type: str) -> Iterator[NodeCase]:
    data = _operand(op_type, 3, 4, 5)
    yield node(op_type, {"data": data, "axes": [0, -1]})
    yield node(op_type, {"data": data}, {"keepdims": 0}, variant="all_axes")
    yield node(op_type, {"data": data}, {"axes": [1]}, variant="opset11", opset=11)
    yield node(op_type, {"data": data}, {"noop_with_empty_axes": 1}, variant="no_axes")
    yield sized(partial(_along, op_type, "", 1), rows=2048, columns=2048)
    yield sized(partial(_along, op_type, "outer", 0), rows=2048, columns=2048)
    if op_type in ("ReduceSum", "ReduceMean", "ReduceMax"):
        yield from (_reduce_benchmark(op_type, *item) for item in _MORE_LAYOUTS.items())


def _pool_cases(op_type: str, reduction: str) -> Iterator[NodeCase]:
    def oracle(x: np.ndarray) -> np.ndarray:
        return _REDUCTIONS[reduction](x, (2, 3)).astype(x.dtype)[..., None, None]

    yield node(op_type, {"x": uniform(2, 3, 4, 5)})
    for variant, shape in {"": (8, 128, 64, 64), "7x7": (8, 2048, 7, 7)}.items():
        inputs = {"x": _operand(reduction, *shape)}
        yield node(op_type, inputs, variant=variant, benchmark=True, oracle=oracle, rtol=2e-5)


def _arg_cases(op_type: str) -> Iterator[NodeCase]:
    ties = {"data": integers(3, 9, 5, dtype="INT32", high=3)}
    yield node(op_type, {"data": uniform(3, 4, 5)}, {"axis": -1})
    yield node(op_type, ties, {"axis": 1, "keepdims": 0, "select_last_index": 1}, variant="last")
    along_rows = partial(node, op_type, attributes={"axis": 1}, benchmark=True)
    yield sized(
        lambda rows, columns: along_rows({"data": uniform(rows, columns)}), rows=2048, columns=2048
    )
    yield node(
        op_type, {"data": uniform(8, 21, 128, 128)}, {"axis": 1}, variant="channels", benchmark=True
    )


def _cumulative_cases(op_type: str, reduction: str) -> Iterator[NodeCase]:
    small = {"x": _operand(reduction, 3, 4, 5), "axis": 1}
    yield node(op_type, small)
    yield node(op_type, small, {"exclusive": 1, "reverse": 1}, variant="exclusive_reverse")
    for variant, axis in {"": 1, "outer": 0}.items():
        inputs = {"x": _operand(reduction, 2000, 2000), "axis": axis}
        yield node(op_type, inputs, rtol=2e-5, variant=variant, benchmark=True)


def _log_cum_sum_exp_benchmark(variant: str, axis: int) -> NodeCase:
    return node(
        "LogCumSumExp",
        {"x": uniform(1000, 1000, low=1, high=5)},
        {"axis": axis},
        oracle=lambda x: np.log(np.exp(x).cumsum(axis, np.float64)).astype(x.dtype),
        rtol=1e-5,
        variant=variant,
        benchmark=True,
    )


CASES = [
    *(case for op_type in _REDUCTIONS for case in _reduce_cases(op_type)),
    node("ReduceSum", {"data": uniform(2, 0, 3), "axes": [1]}, variant="empty_set"),
    node("ReduceSum", {"data": integers(3, 40), "axes": [1]}, dtype="INT64"),
    node("ReduceMax", {"data": booleans(6, 2), "axes": [1]}, dtype="BOOL"),
    _reduce_benchmark("ReduceSum", "", ((1024, 2048), [1]), "DOUBLE"),
    _reduce_benchmark("ReduceSum", "", ((8192, 4096), [1]), big=True),
    *_pool_cases("GlobalAveragePool", "ReduceMean"),
    *_pool_cases("GlobalMaxPool", "ReduceMax"),
    *_pool_cases("GlobalLpPool", "ReduceL2"),
    node("GlobalLpPool", {"x": uniform(2, 3, 7)}, {"p": 3}, variant="p3"),
    *_arg_cases("ArgMax"),
    *_arg_cases("ArgMin"),
    *_cumulative_cases("CumSum", "ReduceSum"),
    *_cumulative_cases("CumProd", "ReduceProd"),
    node("LogCumSumExp", {"x": uniform(3, 4, 5, low=1, high=200)}, {"axis": 1}),
    _log_cum_sum_exp_benchmark("", 1),
    _log_cum_sum_exp_benchmark("outer", 0),
]
