import numpy as np
import pytest

from onnx_light.cases.builtin.inputs import numpy_type
from support.kernels import check_node, run_node
from support.quantized import EXACT, any_bytes, dot_products  # noqa: F401

pytestmark = pytest.mark.usefixtures("dot_products")
SIZES = (0, 1, 1, 2, 5, 6, 7, 15, 16, 17, 33, 64, 65, 129)


def random_operands(rng):
    """A, B, and the shapes of their scales and zero points."""
    m, n, k = rng.choice(SIZES, 3)
    left, right = ([(), (), (2,), (3, 1)][i] for i in rng.integers(4, size=2))
    a = any_bytes(rng, (*left, m, k), rng.choice(["int8", "uint8"]))
    b = any_bytes(rng, (*right, k, n), rng.choice(["int8", "uint8"]))
    return (
        a,
        b,
        [(), (1,), (*left, m, 1)][rng.integers(3)],
        [(), (n,), (*right, 1, n)][rng.integers(3)],
    )


def exact_sums(a, a_zero, b, b_zero):
    return ((a.astype(np.int64) - a_zero) @ (b.astype(np.int64) - b_zero)).astype(np.int32)


@pytest.mark.parametrize("seed", range(3))
def test_matmul_integer_is_exact_for_any_signs_and_zero_points(seed):
    rng = np.random.default_rng(seed)
    for _ in range(30):
        a, b, per_a, per_b = random_operands(rng)
        a_zero, b_zero = any_bytes(rng, per_a, a.dtype), any_bytes(rng, per_b, b.dtype)
        check_node(
            "MatMulInteger",
            {"a": a, "b": b, "a_zero": a_zero, "b_zero": b_zero},
            constants=[(), ("b",), ("b", "b_zero")][rng.integers(3)],
            expected=[exact_sums(a, a_zero, b, b_zero)],
            **EXACT,
        )


@pytest.mark.parametrize("constants", [(), ("b",)])
@pytest.mark.parametrize("rows", [1, 7])
def test_extreme_bytes_do_not_saturate(rows, constants):
    a, b = np.full((rows, 1100), 255, np.uint8), np.full((1100, 300), -128, np.int8)
    expected = [np.full((rows, 300), 255 * -128 * 1100, np.int32)]
    check_node("MatMulInteger", {"a": a, "b": b}, constants=constants, expected=expected, **EXACT)


def test_a_vector_of_zero_points_for_a_belongs_to_its_rows():
    rng = np.random.default_rng(0)
    a, b, zero = (any_bytes(rng, shape, "uint8") for shape in [(4, 4), (4,), (4,)])
    expected = [exact_sums(a, zero[:, None], b, 0)]
    check_node("MatMulInteger", {"a": a, "b": b, "zero": zero}, expected=expected, **EXACT)


@pytest.mark.parametrize("seed", range(2))
def test_qlinear_matmul_rounds_and_saturates_as_the_reference_does(seed):
    rng = np.random.default_rng(seed)
    for _ in range(30):
        a, b, per_a, per_b = random_operands(rng)
        inputs = {
            "a": a,
            "a_scale": np.asarray(rng.uniform(0.01, 0.03, per_a), np.float32),
            "a_zero": any_bytes(rng, per_a, a.dtype),
            "b": b,
            "b_scale": np.asarray(rng.uniform(0.01, 0.03, per_b), np.float32),
            "b_zero": any_bytes(rng, per_b, b.dtype),
            "y_scale": np.array(0.3, np.float32),
            "y_zero": any_bytes(rng, (), rng.choice(["int8", "uint8"])),
        }
        constants = [(), ("b", "b_zero")][rng.integers(2)]
        check_node(
            "QLinearMatMul", inputs, constants=constants, opset=int(rng.choice([10, 21])), **EXACT
        )


@pytest.mark.parametrize("result", ["FLOAT8E5M2", "INT8"])
def test_qlinear_matmul_takes_8_bit_floats(result):
    rng = np.random.default_rng(0)
    a, b = (
        rng.integers(-4, 5, shape).astype(numpy_type("FLOAT8E4M3FN")) for shape in [(3, 5), (5, 4)]
    )
    half, one = np.array(0.5, np.float32), np.ones((), a.dtype)
    inputs = {"a": a, "sa": half, "za": one, "b": b, "sb": half, "zb": one, "sy": half}
    inputs["zy"] = np.zeros((), numpy_type(result))
    real = (a.astype(float) - 1) @ (b.astype(float) - 1) / 2
    expected = (np.rint(real) if result == "INT8" else real).astype(numpy_type(result))
    check_node("QLinearMatMul", inputs, expected=[expected], **EXACT)


def test_zero_points_of_the_wrong_length_raise():
    a, zero = np.ones((4, 4), np.uint8), np.ones(3, np.uint8)
    with pytest.raises(ValueError, match="broadcast"):
        run_node("MatMulInteger", {"a": a, "b": a, "a_zero": None, "b_zero": zero})


@pytest.mark.parametrize(("largest_a", "largest_b"), [(255, 64), (255, 65), (127, 128), (129, 128)])
def test_products_stay_exact_on_both_sides_of_the_range_that_needs_no_widening(
    largest_a, largest_b
):
    rng = np.random.default_rng(largest_a + largest_b)
    for m, n, k in [(1, 70, 9), (7, 19, 64), (13, 129, 2101), *rng.choice(SIZES, (5, 3))]:
        a = rng.choice([0, 3, largest_a, largest_a], (m, k)).astype(np.uint8)
        b = rng.choice([-largest_b, 5, min(largest_b, 127)], (k, n)).astype(np.int8)
        inputs = {"a": a, "b": b, "a_zero": np.array(77, np.uint8)}
        for constants in [(), ("b",)]:
            check_node(
                "MatMulInteger",
                inputs,
                constants=constants,
                expected=[exact_sums(a, 77, b, 0)],
                **EXACT,
            )


@pytest.mark.parametrize("share", [0.0005, 0.002, 0.05])
def test_a_few_extreme_weights_among_small_ones_stay_exact(share):
    rng = np.random.default_rng(0)
    for m, n, k in [(1, 70, 900), (13, 129, 4101)]:
        a, b = np.full((m, k), 255, np.uint8), rng.integers(-20, 21, (k + 1, n), np.int8)
        a[:, ::7] = 3
        rows, columns = np.nonzero(rng.random((k // 2, n)) < share)
        b[2 * rows, columns] = b[2 * rows + 1, columns] = rng.choice([-128, 127], len(rows))
        inputs, expected = {"a": a, "b": b[:k]}, [exact_sums(a, 0, b[:k], 0)]
        check_node("MatMulInteger", inputs, constants=("b",), expected=expected, **EXACT)


def test_any_tiles_give_the_same_sums():
    rng = np.random.default_rng(0)
    a, b = any_bytes(rng, (300, 77)), any_bytes(rng, (77, 150))
    for _ in range(12):
        tiles = {f"algorithm.tile_{d}": int(rng.choice([1, 7, 50, 2**20])) for d in "mnk"}
        tuning = {("MatMulInteger", "UINT8"): tiles}
        (y,) = run_node("MatMulInteger", {"a": a, "b": b}, tuning=tuning, threads=3)
        np.testing.assert_array_equal(y, exact_sums(a, 0, b, 0), str(tiles))


@pytest.mark.parametrize(
    ("shape", "filters"), [((2, 32, 7, 5), 70), ((1, 140, 18, 21), 17), ((1, 1792, 5, 5), 2)]
)
def test_wide_3_by_3_convolutions_are_exact_up_to_the_largest_sums(shape, filters):
    rng = np.random.default_rng(0)
    x, w = any_bytes(rng, shape), any_bytes(rng, (filters, shape[1], 3, 3), "int8")
    x[0, :, :4], w[0] = 255, -128
    for codes, zero in [(x, np.array(0, np.uint8)), (x.view(np.int8), np.array(-7, np.int8))]:
        padded = np.pad(codes.astype(float) - zero, [(0, 0), (0, 0), (1, 1), (2, 0)])
        windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))
        sums = np.tensordot(windows, w.astype(float), ((1, 4, 5), (1, 2, 3)))
        check_node(
            "ConvInteger",
            {"x": codes, "w": w, "zero": zero},
            {"pads": [1, 2, 1, 0]},
            constants=("w",),
            expected=[np.moveaxis(sums, -1, 1).astype(np.int32)],
            **EXACT,
        )
