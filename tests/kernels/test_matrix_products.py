import numpy as np
import pytest

from onnx_light.cases.builtin.inputs import numpy_type
from onnx_light.cases.builtin.models import node_model
from onnx_light.runtime.plan import Plan
from onnx_light.runtime.registry import available_isas
from support.kernels import check_node, run_node

# Around the register tiles of every instruction set, and the limits of the skinny paths.
SIZES = (0, 1, 1, 2, 3, 4, 5, 6, 7, 8, 12, 13, 16, 17, 31, 32, 33, 64, 65, 130, 300)
TYPES = ("FLOAT", "FLOAT", "FLOAT", "DOUBLE", "FLOAT16", "BFLOAT16", "INT32", "INT64", "UINT32")
EXACT = {"rtol": 0, "atol": 0}


def whole(rng, shape, dtype="FLOAT"):
    """Small whole numbers, whose sums are exact in any order."""
    low = 0 if dtype.startswith("U") else -3
    return np.asarray(rng.integers(low, 4, shape)).astype(numpy_type(dtype))


def some_of(rng, names):
    return [name for name in names if rng.random() < 0.35]


@pytest.mark.parametrize("seed", range(8))
def test_gemm_is_exact_for_any_shape_transposition_addend_and_type(seed):
    rng = np.random.default_rng(seed)
    for _ in range(30):
        m, n, k = rng.choice(SIZES, 3)
        dtype = str(rng.choice(TYPES))
        flip_a, flip_b = rng.integers(0, 2, 2).tolist()
        alpha, beta = rng.choice([1.0, 1.0, 0.5, 2.0, 0.0], 2).tolist()
        a, b = whole(rng, (m, k), dtype), whole(rng, (k, n), dtype)
        c_shape = [None, (), (1,), (n,), (1, n), (m, 1), (m, n)][rng.integers(7)]
        c = None if c_shape is None else whole(rng, c_shape, dtype)
        exact = alpha * (a.astype(float) @ b.astype(float))
        exact += 0 if c is None else beta * c.astype(float)
        check_node(
            "Gemm",
            {"a": a.T.copy() if flip_a else a, "b": b.T.copy() if flip_b else b, "c": c},
            {"transA": flip_a, "transB": flip_b, "alpha": alpha, "beta": beta},
            constants=some_of(rng, "bc"),
            expected=[exact.astype(a.dtype)],
            **EXACT,
        )


@pytest.mark.parametrize("flip", [0, 1])
@pytest.mark.parametrize("a_shape", [(5,), (3, 5, 5), (2, 3, 5, 5)])
def test_gemm_takes_any_rank_of_a_from_opset_29(a_shape, flip):
    rng = np.random.default_rng(0)
    result = (*a_shape[:-1], 7)
    for _ in range(6):
        c_shape = [size if rng.random() < 0.5 else 1 for size in result]
        inputs = {"a": whole(rng, a_shape), "b": whole(rng, (5, 7)), "c": whole(rng, c_shape)}
        check_node("Gemm", inputs, {"transA": flip, "beta": 2.0}, opset=29, **EXACT)


@pytest.mark.parametrize("seed", range(5))
def test_matmul_broadcasts_stacks_and_vectors_as_numpy_does(seed):
    rng = np.random.default_rng(seed)
    stacks = [(), (), (1,), (3,), (2, 1), (2, 3), (0, 1, 1), None]
    for _ in range(30):
        m, n, k = rng.choice(SIZES[:-1], 3)
        dtype = str(rng.choice(TYPES))
        left, right = (stacks[i] for i in rng.integers(len(stacks), size=2))
        a = whole(rng, (k,) if left is None else (*left, m, k), dtype)
        b = whole(rng, (k,) if right is None else (*right, k, n), dtype)
        exact = np.asarray(a.astype(float) @ b.astype(float)).astype(a.dtype)
        inputs = {"a": a, "b": b}
        check_node("MatMul", inputs, constants=some_of(rng, "b"), expected=[exact], **EXACT)


@pytest.mark.parametrize("opset", [7, 9, 11, 13])
def test_gemm_agrees_with_onnxruntime_in_each_version(opset):
    rng = np.random.default_rng(opset)
    shapes = {"a": (37, 300), "b": (45, 300), "c": (45,)}
    inputs = {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    attributes = {"transB": 1, "alpha": 0.3, "beta": -0.7}
    check_node("Gemm", inputs, attributes, opset=opset, expected="onnxruntime", atol=5e-5)


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint32, np.uint64])
def test_integer_products_wrap(dtype):
    rng = np.random.default_rng(0)
    limits = np.iinfo(dtype)
    a, b = (rng.integers(limits.min, limits.max, (9, 9), dtype) for _ in "ab")
    check_node("MatMul", {"a": a, "b": b}, expected=[a @ b], **EXACT)
    check_node("Gemm", {"a": a, "b": b, "c": a}, constants="b", expected=[a @ b + a], **EXACT)


def test_nan_and_infinity_reach_only_their_own_row_and_column():
    a, b = np.ones((7, 20), np.float32), np.ones((20, 19), np.float32)
    a[2, 19], b[0, 18] = np.nan, np.inf
    check_node("MatMul", {"a": a, "b": b})
    poisoned = np.full(19, np.nan, np.float32)
    check_node("Gemm", {"a": a, "b": b, "c": poisoned}, {"beta": 0.0})


@pytest.mark.parametrize("seed", range(3))
def test_any_tiles_give_the_same_product(seed):
    rng = np.random.default_rng(seed)
    for _ in range(40):
        m, n, k = rng.choice([1, 5, 13, 70, 150], 3)
        a, b, c = whole(rng, (m, k)), whole(rng, (k, n)), whole(rng, (m, n))
        flip_a, flip_b = rng.integers(0, 2, 2).tolist()
        tiles = {f"algorithm.tile_{d}": int(rng.choice([1, 2, 7, 24, 50, 2**20])) for d in "mnk"}
        (y,) = run_node(
            "Gemm",
            {"a": a.T.copy() if flip_a else a, "b": b.T.copy() if flip_b else b, "c": c},
            {"transA": flip_a, "transB": flip_b},
            constants=some_of(rng, "b"),
            threads=int(rng.integers(1, 4)),
            isa=str(rng.choice(available_isas())),
            tuning={("Gemm", "FLOAT"): tiles},
        )
        np.testing.assert_array_equal(y, a @ b + c, err_msg=str(tiles))


def counters_of_matmul(size, tuning):
    feeds = {name: np.ones((size, size), np.float32) for name in "ab"}
    plan = Plan(node_model("MatMul", feeds), threads=2, tuning={("MatMul", "FLOAT"): tuning})
    plan.run(feeds)
    return plan.counters()


@pytest.mark.parametrize("dimension", "mnk")
def test_smaller_tiles_make_more_of_them(dimension):
    name = f"algorithm.tile_{dimension}"
    counts = [counters_of_matmul(256, {name: size}).tiles for size in (256, 64, 24)]
    assert counts[0] < counts[1] < counts[2]


def test_a_product_stays_on_one_thread_if_it_is_small_or_makes_too_few_tasks():
    assert counters_of_matmul(256, {}).parallel_regions == 1
    assert counters_of_matmul(256, {"parallel.minimum_tasks": 64}).parallel_regions == 0
    assert counters_of_matmul(16, {}).parallel_regions == 0


@pytest.mark.parametrize(
    ("op_type", "shapes", "message"),
    [
        ("MatMul", [(2, 3), (4, 5)], "inner dimensions"),
        ("MatMul", [(), (4, 5)], "scalar"),
        ("MatMul", [(2, 2, 3), (3, 3, 5)], "broadcast"),
        ("Gemm", [(2, 3), (4, 5)], "3 columns but B has 4 rows"),
        ("Gemm", [(2, 2, 3), (3, 5)], "must be a matrix"),
        ("Gemm", [(2, 3), (3, 5), (4,)], "broadcast"),
    ],
)
def test_shapes_that_do_not_fit_raise(op_type, shapes, message):
    inputs = {name: np.ones(shape, np.float32) for name, shape in zip("abc", shapes, strict=False)}
    with pytest.raises(ValueError, match=message):
        run_node(op_type, inputs)


@pytest.mark.parametrize("rows", [1, 2, 5, 17, 30, 31, 200])
@pytest.mark.parametrize("transposed", [0, 1])
def test_float16_weights_give_the_rounded_exact_product(rows, transposed):
    rng = np.random.default_rng(rows)
    depth, columns = rng.choice([7, 530]), rng.choice([5, 32, 300])
    a, b = (rng.uniform(-1, 1, s).astype(np.float16) for s in [(rows, depth), (depth, columns)])
    exact = (a.astype(float) @ b.astype(float)).astype(np.float16)
    inputs = {"a": a, "b": b.T.copy() if transposed else b}
    options = {"constants": ["b"], "expected": [exact], "rtol": 2**-10, "atol": 1e-4}
    check_node("Gemm", inputs, {"transB": transposed}, **options)
