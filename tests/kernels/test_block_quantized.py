import numpy as np
import pytest

from onnx_light.cases.builtin.families.block_quantized import nbits_product
from onnx_light.cases.builtin.inputs import numpy_type
from onnx_light.cases.builtin.models import node_model
from onnx_light.verification.oracle import open_plain_oracle
from support.kernels import check_node, feeds_of, run_node
from support.quantized import CONTRIB, any_bytes, dot_products, pick, reals  # noqa: F401

WEIGHTS = ("B", "scales", "zero_points", "g_idx")


def nbits_node(rng, bits, zeros, dtype="float32", blocks=(16, 32, 64, 128, 256)):
    m, n = pick(rng, 1, 2, 3, 6, 7, 8, 19), pick(rng, 1, 7, 16, 33, 64, 100)
    k, block = pick(rng, 5, 16, 32, 70, 256, 600), pick(rng, *blocks)
    count = -(-k // block)
    inputs = {
        "A": reals(rng, pick(rng, (m, k), (2, m, k)), dtype=dtype),
        "B": any_bytes(rng, (n, count, block * bits // 8)),
        "scales": reals(rng, (n, count), -0.5 / 2**bits, 1 / 2**bits, dtype),
        "zero_points": {
            None: None,
            "packed": any_bytes(rng, (n, -(-count * bits // 8))),
            "float": reals(rng, (n, count), 0, 2**bits, dtype),
        }[zeros],
        "g_idx": None,
        "bias": pick(rng, None, reals(rng, n, dtype=dtype)),
    }
    return inputs, {"N": n, "K": k, "bits": bits, "block_size": block}


def summed_in_float32(inputs, attributes):
    """By onnxruntime, which on Arm would sum float16 in float16."""
    wide = {
        name: value.astype(np.float32) if value is not None and value.dtype.kind == "f" else value
        for name, value in inputs.items()
    }
    model = node_model("MatMulNBits", wide, attributes, **CONTRIB)
    return open_plain_oracle(model)(feeds_of(model, wide))[0]


@pytest.mark.parametrize(
    ("bits", "zeros"), [*((b, z) for b in (2, 4, 8) for z in (None, "packed")), (4, "float")]
)
def test_matmul_nbits_agrees_with_onnxruntime(bits, zeros):
    rng = np.random.default_rng(bits)
    for _ in range(10):
        dtype = pick(rng, "float32", "float32", "float16")
        inputs, attributes = nbits_node(rng, bits, zeros, dtype)
        attributes["accuracy_level"] = pick(rng, 0, 1)
        # Beside g_idx, onnxruntime 1.32 ignores packed zero points.
        if bits == 4 and zeros != "packed" and rng.random() < 0.3:
            count = inputs["B"].shape[1]
            inputs["g_idx"] = rng.integers(count, size=attributes["K"], dtype=np.int32)
            inputs["bias"] = None
        check_node(
            "MatMulNBits",
            inputs,
            attributes,
            constants=pick(rng, (), WEIGHTS, WEIGHTS),
            expected=[summed_in_float32(inputs, attributes).astype(dtype)],
            rtol=1e-4 if dtype == "float32" else 1e-3,
            atol=2e-5,
            **CONTRIB,
        )


@pytest.mark.usefixtures("dot_products")
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_only_accuracy_level_4_rounds_the_activations(bits):
    rng = np.random.default_rng(bits)
    for _ in range(20):
        inputs, attributes = nbits_node(
            rng, bits, pick(rng, None, "packed", "float"), blocks=(16, 32, 32, 128, 512)
        )
        # Scales that fit 16 bits are kept in 16 bits.
        narrow = numpy_type(pick(rng, "FLOAT", "FLOAT16", "BFLOAT16"))
        inputs["scales"] = inputs["scales"].astype(narrow).astype(np.float32)
        attributes["accuracy_level"] = pick(rng, 2, 3, 4, 4, 4)
        expected = [nbits_product(attributes, *inputs.values())]
        options = {"constants": WEIGHTS, "expected": expected, "atol": 3e-5}
        check_node("MatMulNBits", inputs, attributes, **options, **CONTRIB)


def test_g_idx_picks_the_packed_zero_point_too():
    rng = np.random.default_rng(0)
    inputs, attributes = nbits_node(rng, 4, "packed", blocks=(16,))
    inputs["g_idx"] = rng.integers(inputs["B"].shape[1], size=attributes["K"], dtype=np.int32)
    expected = [nbits_product(attributes, *inputs.values())]
    check_node("MatMulNBits", inputs, attributes, expected=expected, atol=3e-5, **CONTRIB)


def test_rounded_activations_are_those_of_onnxruntime():
    inputs, attributes = nbits_node(np.random.default_rng(1), 4, "packed", blocks=(32,))
    options = {"constants": WEIGHTS, "expected": "onnxruntime", "atol": 5e-3}
    check_node("MatMulNBits", inputs, attributes | {"accuracy_level": 4}, **options, **CONTRIB)


@pytest.mark.usefixtures("dot_products")
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_the_largest_codes_do_not_saturate_and_nan_is_kept(bits):
    a = np.array([[1], [-1], [np.nan]], np.float32).repeat(512, axis=1)
    b, scales = np.full((3, 2, 32 * bits), 255, np.uint8), np.ones((3, 2), np.float32)
    check_node(
        "MatMulNBits",
        {"A": a, "B": b, "scales": scales},
        {"N": 3, "K": 512, "bits": bits, "block_size": 256, "accuracy_level": 4},
        expected=[a[:, :3] * 512 * (2 ** (bits - 1) - 1)],
        **CONTRIB,
    )


@pytest.mark.parametrize("level", [0, 4])
def test_any_tiles_give_the_same_product(level):
    rng = np.random.default_rng(level)
    for _ in range(15):
        inputs, attributes = nbits_node(rng, 4, "packed")
        attributes["accuracy_level"] = level
        tiles = {f"algorithm.tile_{d}": pick(rng, 1, 7, 50) for d in "mnk"}
        tuning = {("com.microsoft.MatMulNBits", "FLOAT"): tiles}
        (y,) = run_node("MatMulNBits", inputs, attributes, tuning=tuning, **CONTRIB)
        np.testing.assert_allclose(y, nbits_product(attributes, *inputs.values()), atol=3e-5)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"A": np.ones((2, 31), np.float32)}, "does not end in K"),
        ({"B": np.ones((3, 1, 15), np.uint8)}, "B must have the shape"),
        ({"scales": np.ones(2, np.float32)}, "scales must be"),
        ({"zero_points": np.ones(2, np.uint8)}, "zero_points must have"),
        ({"g_idx": np.ones(32, np.int32)}, "names block 1 of 1"),
        ({"bias": np.ones(2, np.float32)}, "bias must have 3"),
    ],
)
def test_matmul_nbits_names_the_input_that_does_not_fit(change, message):
    inputs = {"A": np.ones((2, 32), np.float32), "B": np.ones((3, 1, 16), np.uint8)}
    inputs |= {"scales": np.ones(3, np.float32), "zero_points": None, "g_idx": None} | change
    with pytest.raises(ValueError, match=message):
        run_node("MatMulNBits", inputs, {"N": 3, "K": 32, "block_size": 32}, **CONTRIB)


@pytest.mark.parametrize("kind", ["UINT8", "INT4", "UINT4", "FLOAT8E4M3FN"])
def test_gather_block_quantized_agrees_with_onnxruntime(kind):
    rng = np.random.default_rng(0)
    for _ in range(15):
        shape = pick(rng, [5, 48], [20, 3, 32], [3, 40, 8])
        packs = kind == "UINT8"
        bits, block = pick(rng, 2, 4, 8) if packs else 4, pick(rng, 16, 32)
        gather, axis = (0, -1) if packs else map(int, rng.integers(len(shape), size=2))
        per_block = list(shape)
        per_block[axis] = -(-shape[axis] // block)

        def codes(shape, packs=packs, bits=bits):
            if packs:
                return any_bytes(rng, [*shape[:-1], -(-shape[-1] * bits // 8)])
            return (rng.integers(16, size=shape) - 8 * (kind != "UINT4")).astype(numpy_type(kind))

        indices = rng.integers(-shape[gather], shape[gather] + 1, pick(rng, (4,), (2, 3)))
        inputs = {
            "data": codes(shape),
            "indices": indices.astype(pick(rng, "int32", "int64")),
            "scales": reals(rng, per_block, dtype=pick(rng, "float32", "float16")),
            "zeros": None if "FLOAT" in kind else pick(rng, None, codes(per_block)),
        }
        check_node(
            "GatherBlockQuantized",
            inputs,
            {"bits": bits, "block_size": block, "gather_axis": gather, "quantize_axis": axis},
            constants=("data", "scales", "zeros"),
            expected="onnxruntime",
            rtol=1e-3,
            **CONTRIB,
        )


@pytest.mark.parametrize("quant_type", [0, 1])
def test_matmul_bnb4_agrees_with_onnxruntime(quant_type):
    rng = np.random.default_rng(quant_type)
    for n, k, block in [(5, 7, 16), (33, 64, 64)]:
        weights = {"B": any_bytes(rng, -(-n * k // 2)), "absmax": reals(rng, -(-n * k // block))}
        attributes = {"N": n, "K": k, "block_size": block, "quant_type": quant_type}
        options = {"atol": 1e-5, **CONTRIB}
        inputs = {"A": reals(rng, (2, 3, k)), **weights}
        check_node("MatMulBnb4", inputs, attributes, expected="onnxruntime", **options)
        # onnxruntime's CPU kernel does not follow its own specification of transB = 0.
        (w,) = run_node("MatMulBnb4", inputs | {"A": np.eye(k, dtype="f")}, attributes, **CONTRIB)
        inputs["A"] = reals(rng, (3, n))
        expected = [inputs["A"] @ w.T]
        check_node("MatMulBnb4", inputs, attributes | {"transB": 0}, expected=expected, **options)
