import numpy as np
import pytest

from onnx_light.cases.builtin.inputs import numpy_type
from support.kernels import check_node, run_node

EXACT = {"rtol": 0, "atol": 0}


def random_einsum(rng):
    lengths = {
        letter: rng.choice([1, 2, 3, 4, 7, 0], p=[0.14, 0.3, 0.3, 0.15, 0.1, 0.01])
        for letter in "abcdAB"
    }
    ellipsis = [(), (), (2,), (3, 2)][rng.integers(4)]
    terms, shapes = [], []
    for _ in range(rng.integers(1, 5)):
        letters = rng.choice(list(lengths), rng.integers(0, 4)).tolist()
        stretched = rng.choice(list(lengths))
        shape = [1 if letter == stretched else lengths[letter] for letter in letters]
        if ellipsis:
            at = rng.integers(len(letters) + 1)
            letters.insert(at, "...")
            shape[at:at] = [size if rng.random() < 0.8 else 1 for size in ellipsis]
        terms.append("".join(letters))
        shapes.append(shape)
    equation = ", ".join(terms)
    if rng.random() < 0.7:
        kept = [letter for letter in lengths if letter in equation and rng.random() < 0.5]
        equation += " -> " + "".join(rng.permutation(kept + ["..."] * bool(ellipsis)))
    return equation, shapes


@pytest.mark.parametrize("seed", range(5))
def test_einsum_agrees_with_numpy_on_random_equations(seed):
    rng = np.random.default_rng(seed)
    for _ in range(40):
        equation, shapes = random_einsum(rng)
        dtype = rng.choice(["float32", "float32", "float64", "int32", "int64", "int8", "uint16"])
        values = [np.asarray(rng.integers(-2, 3, shape)).astype(dtype) for shape in shapes]
        expected = np.asarray(np.einsum(equation, *values))
        inputs = {f"x{i}": value for i, value in enumerate(values)}
        check_node("Einsum", inputs, {"equation": equation or " "}, expected=[expected], **EXACT)


@pytest.mark.parametrize(
    ("equation", "shapes", "message"),
    [
        ("ij,jk", [(2, 3), (4, 5)], "another operand"),
        ("ii", [(2, 3)], "no diagonal"),
        ("ijk", [(2, 3)], "3 letters"),
        ("ij->k", [(2, 3)], "no operand has"),
        ("ij->ii", [(2, 3)], "repeats"),
        ("i..j", [(2, 3)], "must consist of letters"),
        ("ij,j", [(2, 3)], "2 operands"),
    ],
)
def test_an_equation_that_does_not_fit_raises(equation, shapes, message):
    inputs = {f"x{i}": np.ones(shape, np.float32) for i, shape in enumerate(shapes)}
    with pytest.raises(ValueError, match=message):
        run_node("Einsum", inputs, {"equation": equation})


@pytest.mark.parametrize("dtype", ["FLOAT", "DOUBLE", "FLOAT16"])
@pytest.mark.parametrize("n", [0, 1, 2, 3, 7, 8, 9, 17, 40])
def test_det_agrees_with_numpy(n, dtype):
    rng = np.random.default_rng(n)
    for stack in [(), (0,), (2, 3)]:
        x = (rng.standard_normal((*stack, n, n)) * (3 / max(n, 1)) ** 0.5).astype(numpy_type(dtype))
        expected = np.asarray(np.linalg.det(x.astype(float))).astype(x.dtype)
        rtol = {"FLOAT": 1e-6, "DOUBLE": 1e-10, "FLOAT16": 1e-3}[dtype]
        check_node("Det", {"x": x}, expected=[expected], rtol=rtol, atol=0)


def test_det_of_singular_undefined_and_badly_scaled_matrices():
    x = np.array(
        [np.ones((4, 4)), np.diag([1, 2, np.nan, 4]), np.diag([1e200, 1e200, 1e-200, -1e-200])]
    )
    check_node("Det", {"x": x}, expected=[np.array([0, np.nan, -1])], rtol=1e-14, atol=0)
    with pytest.raises(ValueError, match="square"):
        run_node("Det", {"x": np.ones((2, 3))})


@pytest.mark.parametrize("seed", range(2))
def test_grouped_matmul_gives_each_token_its_groups(seed):
    rng = np.random.default_rng(seed)
    for _ in range(15):
        m, k, n = rng.choice([0, 1, 5, 17, 70], 3)
        groups, choices, flip = rng.integers(1, 5), rng.integers(0, 4), int(rng.integers(2))
        x, w, bias = (
            rng.integers(-3, 4, shape).astype(np.float32)
            for shape in [(m, k), (groups, k, n), (groups, n)]
        )
        chosen = rng.integers(groups, size=(m, choices)).astype(rng.choice(["int32", "int64"]))
        check_node(
            "GroupedMatMul",
            {"x": x, "w": w.swapaxes(1, 2).copy() if flip else w, "chosen": chosen, "bias": bias},
            {"transB": flip},
            constants=["w"] * int(rng.integers(2)),
            expected=[np.einsum("mk,mskn->msn", x, w[chosen]) + bias[chosen]],
            **EXACT,
        )


@pytest.mark.parametrize("index", [-1, 2])
def test_a_group_that_does_not_exist_raises(index):
    inputs = {"x": np.ones((1, 3)), "w": np.ones((2, 3, 4)), "chosen": np.array([[index]])}
    with pytest.raises(ValueError, match="group index"):
        run_node("GroupedMatMul", inputs)
