import numpy as np
import pytest

from support.kernels import check_node, run_node
from support.tensors_along_axes import (
    FLOATS,
    in_double,
    pick,
    random_axes,
    random_axis,
    random_shape,
    random_values,
    seeds,
    tolerance,
    with_special_values,
)

DEFINITIONS = {
    "ReduceSum": np.sum,
    "ReduceMean": np.mean,
    "ReduceMax": np.max,
    "ReduceMin": np.min,
    "ReduceProd": np.prod,
    "ReduceL1": lambda x, axis: np.abs(x).sum(axis),
    "ReduceL2": lambda x, axis: np.sqrt((x * x).sum(axis)),
    "ReduceSumSquare": lambda x, axis: (x * x).sum(axis),
    "ReduceLogSum": lambda x, axis: np.log(x.sum(axis)),
    "ReduceLogSumExp": lambda x, axis: np.log(np.exp(x).sum(axis)),
}
OF_EMPTY_SET = {
    "ReduceMean": np.nan,
    "ReduceMax": -np.inf,
    "ReduceMin": np.inf,
    "ReduceProd": 1,
    "ReduceLogSum": -np.inf,
    "ReduceLogSumExp": -np.inf,
}
WIDE_INTEGERS = ("int32", "int64", "uint32", "uint64")
each_reduction = pytest.mark.parametrize("op_type", DEFINITIONS)


def check_reduction(op_type, x, axes, expected=None):
    if expected is None:
        expected = in_double(lambda x: DEFINITIONS[op_type](x, tuple(axes)), x)
    inputs = {"x": x, "axes": np.array(axes, np.int64)}
    check_node(op_type, inputs, {"keepdims": 0}, expected=[expected], **tolerance(x.dtype))


@each_reduction
def test_a_reduction_equals_its_definition_over_any_axes(op_type):
    rng = np.random.default_rng(list(op_type.encode()))
    for trial in range(16):
        x = random_values(rng, random_shape(rng, most_rank=5), pick(rng, FLOATS), 0.9, 1.1)
        x = with_special_values(rng, x, 0.02 * (trial % 4 == 0))
        check_reduction(op_type, x, random_axes(rng, x.ndim))


@each_reduction
@pytest.mark.parametrize("opset", [7, 11, 13, 18])
def test_a_reduction_agrees_with_onnxruntime_in_every_version(op_type, opset):
    rng = np.random.default_rng(opset)
    x = random_values(rng, (3, 9, 5), low=0.1 if op_type == "ReduceLogSum" else -1)
    inputs, attributes = {"x": x}, {"axes": [0, 2], "keepdims": opset % 2}
    if opset >= (13 if op_type == "ReduceSum" else 18):
        inputs["axes"] = np.array(attributes.pop("axes"))
    check_node(op_type, inputs, attributes, opset=opset, expected="onnxruntime")


@each_reduction
def test_lines_longer_than_one_piece_are_reduced_whole(op_type):
    rng = np.random.default_rng(0)
    for shape, axis in [((2, 8193), 1), ((257, 1025), 0), ((2, 513, 3), 1)]:
        check_reduction(op_type, random_values(rng, shape, low=0.9, high=1.1), [axis])


@each_reduction
@pytest.mark.parametrize("shape", [(), (1, 1), (2, 0, 3), (0, 2)])
@pytest.mark.parametrize("noop", [0, 1])
def test_scalars_empty_sets_and_no_axes_equal_the_definition(op_type, shape, noop):
    x = np.full(shape, 3, np.float32)
    if x.size == 0 and not noop:
        value = OF_EMPTY_SET.get(op_type, 0)
        expected = np.full([1] * x.ndim, value, np.float32)
    else:
        expected = in_double(lambda x: DEFINITIONS[op_type](x[None], 0), x)
    check_node(op_type, {"x": x}, {"noop_with_empty_axes": noop}, expected=[expected])


@pytest.mark.parametrize("dtype", WIDE_INTEGERS)
def test_integers_are_reduced_exactly_and_wrap_around(dtype):
    rng = np.random.default_rng(1)
    x = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (9, 37), dtype) | 1
    for op_type in (
        "ReduceSum",
        "ReduceProd",
        "ReduceL1",
        "ReduceSumSquare",
        "ReduceMax",
        "ReduceMin",
    ):
        for axis in (0, 1):
            check_reduction(op_type, x, [axis], DEFINITIONS[op_type](x, axis).astype(dtype))
    small = random_values(rng, (9, 37), dtype, 0 if dtype[0] == "u" else -2e9, 2e9)
    check_reduction("ReduceMean", small, [1])
    check_reduction("ReduceL2", small // 100, [0])


@pytest.mark.parametrize("dtype", ["int8", "uint8", "bool", *WIDE_INTEGERS])
def test_the_extreme_of_an_empty_set_is_the_other_end_of_the_type(dtype):
    ends = (False, True) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    for op_type, end in zip(("ReduceMax", "ReduceMin"), ends, strict=True):
        check_reduction(op_type, np.zeros((2, 0), dtype), [1], np.full(2, end, dtype))
        check_reduction(op_type, np.full((2, 3), end, dtype), [1], np.full(2, end, dtype))


@pytest.mark.parametrize("shape", [(1 << 22, 1), (1 << 20, 3)])
def test_a_long_sum_stays_accurate_and_does_not_depend_on_threads(shape):
    inputs = {"x": np.full(shape, 0.1, np.float32), "axes": np.array([0])}
    (alone,), (shared,) = (run_node("ReduceSum", inputs, threads=n) for n in (1, 3))
    np.testing.assert_allclose(alone, 0.1 * shape[0], rtol=3e-6)
    np.testing.assert_array_equal(alone, shared)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_mean_or_a_norm_survives_a_sum_that_leaves_the_range(dtype):
    huge, tiny = np.finfo(dtype).max / 8, np.finfo(dtype).tiny
    check_reduction("ReduceMean", np.full((20, 2), huge), [0], np.full(2, huge))
    x = np.array([[3 * huge, 4 * huge], [3 * tiny, 4 * tiny], [0, 0]], dtype)
    (norms,) = run_node("ReduceL2", {"x": x, "axes": np.array([1])})
    np.testing.assert_allclose(norms[:, 0], [5 * huge, 5 * tiny, 0], rtol=1e-6)


@pytest.mark.parametrize("axes", [[2], [-3], [1, -1]])
def test_an_invalid_or_repeated_axis_raises(axes):
    with pytest.raises(ValueError, match=r"ax[ie]s"):
        run_node("ReduceSum", {"x": np.ones((2, 3), np.float32), "axes": np.array(axes)})


@seeds(8)
def test_global_pooling_follows_the_reference(seed):
    rng = np.random.default_rng(seed)
    x = random_values(rng, random_shape(rng, 3, 5), pick(rng, ("float32", "float64")))
    check_node("GlobalAveragePool", {"x": x}, **tolerance(x.dtype))
    check_node("GlobalMaxPool", {"x": x}, rtol=0, atol=0)
    check_node("GlobalLpPool", {"x": x}, {"p": 1 + seed % 4}, **tolerance(x.dtype))


@seeds(40)
def test_arg_max_and_arg_min_break_ties_and_treat_nan_as_the_reference_does(seed):
    rng = np.random.default_rng(seed)
    dtype = pick(rng, ("float32",) * 6 + ("float64", "float16", "int8", "uint16", *WIDE_INTEGERS))
    shape = pick(rng, [random_shape(rng)] * 3 + [(3, 1100), (1100, 3)])
    x = rng.integers(-3, pick(rng, (-2, 3, 500)), shape).astype(dtype)
    if x.dtype.kind == "f":
        x = with_special_values(rng, x, pick(rng, (0, 0.01, 0.5)))
    for op_type in ("ArgMax", "ArgMin"):
        attributes = {"axis": random_axis(rng, x.ndim), "keepdims": seed % 2}
        check_node(op_type, {"x": x}, attributes | {"select_last_index": seed // 2 % 2})


@pytest.mark.parametrize(("op_type", "value"), [("ArgMax", -np.inf), ("ArgMin", np.inf)])
def test_the_padding_of_a_vector_is_never_picked(op_type, value):
    x = np.full((3, 5), value, np.float32)
    for axis in (0, 1):
        check_node(op_type, {"x": x}, {"axis": axis, "select_last_index": 1})


def test_arg_max_of_an_empty_axis_raises():
    with pytest.raises(ValueError, match="no element"):
        run_node("ArgMax", {"x": np.ones((0, 3), np.float32)})


@seeds(32)
def test_cumulative_sums_and_products_are_exactly_the_sequential_ones(seed):
    rng = np.random.default_rng(seed)
    x = random_values(
        rng, random_shape(rng), pick(rng, ("float32", "float64", *WIDE_INTEGERS)), 0.5, 4
    )
    axis, exclusive, reverse = random_axis(rng, x.ndim), seed % 2, seed // 2 % 2
    for op_type, operation in (("CumSum", np.add), ("CumProd", np.multiply)):
        lines = np.moveaxis(x, axis, 0)[:: -1 if reverse else 1]
        if exclusive:
            lines = np.concatenate([np.full_like(lines[:1], operation.identity), lines[:-1]])
        with np.errstate(over="ignore"):
            totals = operation.accumulate(lines, 0, x.dtype)[:: -1 if reverse else 1]
        attributes = {"exclusive": exclusive, "reverse": reverse}
        expected = [np.moveaxis(totals, 0, axis)]
        check_node(
            op_type, {"x": x, "axis": np.array(axis)}, attributes, expected=expected, rtol=0, atol=0
        )


@seeds(16)
def test_log_cum_sum_exp_is_stable_and_follows_the_rules_for_special_values(seed):
    rng = np.random.default_rng(seed)
    x = random_values(rng, random_shape(rng), pick(rng, FLOATS), high=pick(rng, (2, 500)))
    x, axis = with_special_values(rng, x, 0.1 * (seed % 2)), random_axis(rng, x.ndim)
    expected = in_double(lambda x: np.logaddexp.accumulate(x, axis), x)
    check_node("LogCumSumExp", {"x": x}, {"axis": axis}, expected=[expected], **tolerance(x.dtype))
