"""Each pass over quantised graphs fires, and leaves the result within one step."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from onnx_light.cases.builtin.inputs import numpy_type
from onnx_light.cases.builtin.models import graph_model
from onnx_light.runtime.plan import Plan
from onnx_light.runtime.registry import available_isas
from support.quantized import any_bytes, reals

STEP = 0.05
IMAGE = (2, 20, 7, 6)


class Builder:
    def __init__(self, dtype="uint8"):
        self.rng, self.dtype = np.random.default_rng(0), dtype
        self.nodes, self.feeds, self.constants = [], {}, {}

    def feed(self, shape):
        name = f"x{len(self.feeds)}"
        self.feeds[name] = reals(self.rng, shape, -3, 3)
        return name

    def op(self, op_type, *inputs, outputs=1, **attributes):
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        made = [f"v{len(self.nodes)}_{i}" for i in range(outputs)]
        self.nodes.append(helper.make_node(op_type, names, made, **attributes))
        return made if outputs > 1 else made[0]

    def _constant(self, value):
        name = f"c{len(self.constants)}"
        self.constants[name] = np.asarray(value, np.float32 if isinstance(value, float) else None)
        return name

    def qdq(self, x, step=STEP, zero=5):
        steps = step, np.array(zero + 120 * (self.dtype == "uint8"), self.dtype)
        return self.op("DequantizeLinear", self.op("QuantizeLinear", x, *steps), *steps)

    def weights(self, shape, axis):
        self.scales = reals(self.rng, shape[axis], 5e-4, 1.5e-3)
        codes, zeros = any_bytes(self.rng, shape, "int8"), np.zeros(shape[axis], np.int8)
        return self.op("DequantizeLinear", codes, self.scales, zeros, axis=axis)

    def bias(self, factor=1.0):
        codes = self.rng.integers(-9999, 9999, len(self.scales), np.int32)
        return self.op("DequantizeLinear", codes, self.scales * np.float32(STEP * factor), axis=0)

    def conv(self, x, kernel=3, group=1, factor=1.0):
        w = self.weights((IMAGE[1], IMAGE[1] // group, kernel, kernel), 0)
        return self.op("Conv", x, w, self.bias(factor), pads=[kernel // 2] * 4, group=group)

    def image(self):
        return self.qdq(self.feed(IMAGE))

    def check(self, y, name, atol, *, off=False):
        """The operators that are left with the pass on, or else off."""
        opsets = {"com.microsoft": 1}
        model = graph_model(self.nodes, self.feeds, [y], self.constants, opsets)
        plain = Plan(model, threads=1, passes={name: False})
        (expected,) = plain.run(self.feeds)
        assert len(np.unique(expected)) > 5
        for isa in available_isas():
            plan = Plan(model, threads=1, isa=isa)
            (got,) = plan.run(self.feeds)
            assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
            np.testing.assert_allclose(got, expected, rtol=0, atol=atol * 1.001)
            assert atol < STEP / 10 or np.count_nonzero(got != expected) <= 1 + got.size // 50
        return [step.op_type for step in (plain if off else plan).steps(self.feeds)]


def gemm(g, x):
    return g.op("Gemm", x, g.weights((9, 40), 0), g.bias(), transB=1)


POOL = {"kernel_shape": [3, 3], "strides": [2, 1], "pads": [1, 1, 1, 1]}
GROUPS = {
    "conv": ("QLinearConv", lambda g: g.conv(g.image())),
    "conv relu": ("QLinearConv", lambda g: g.op("Relu", g.conv(g.image(), 1))),
    "depthwise clip": ("QLinearConv", lambda g: g.op("Clip", g.conv(g.image(), 3, 20), -0.33, 0.5)),
    "bias in other steps": ("QLinearConv", lambda g: g.conv(g.image(), factor=0.77)),
    "matmul": ("QLinearMatMul", lambda g: g.op("MatMul", g.image(), g.weights((6, 33), 1))),
    "two activations": (
        "QLinearMatMul",
        lambda g: g.op("MatMul", g.image(), g.qdq(g.feed((20, 6, 5)), 0.0213)),
    ),
    "gemm": ("QGemm", lambda g: gemm(g, g.qdq(g.feed((5, 40))))),
    "add relu": (
        "QLinearAdd",
        lambda g: g.op("Relu", g.op("Add", g.image(), g.qdq(g.feed((20, 1, 6)), 0.0313))),
    ),
    "mul": ("QLinearMul", lambda g: g.op("Mul", g.image(), g.qdq(g.feed(IMAGE), 0.0313))),
    "concat": (
        "QLinearConcat",
        lambda g: g.op("Concat", g.image(), g.qdq(g.feed(IMAGE), 0.0313), axis=1),
    ),
    "average": (
        "QLinearAveragePool",
        lambda g: g.op("AveragePool", g.qdq(g.feed(IMAGE), 0.0313), **POOL),
    ),
    "global": ("QLinearGlobalAveragePool", lambda g: g.op("GlobalAveragePool", g.image())),
    "mean": ("QLinearGlobalAveragePool", lambda g: g.op("ReduceMean", g.image(), [-1, 2])),
    "softmax": ("QLinearSoftmax", lambda g: g.op("Softmax", g.image())),
    "max": ("MaxPool", lambda g: g.op("MaxPool", g.image(), **POOL)),
    "pad": ("Pad", lambda g: g.op("Pad", g.image(), [0, 0, 1, 0, 0, 0, 2, 1])),
}


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
@pytest.mark.parametrize("name", GROUPS)
def test_a_group_works_on_codes(name, dtype):
    (op_type, build), g = GROUPS[name], Builder(dtype)
    left = g.check(g.qdq(build(g)), "qdq_groups", STEP)
    assert op_type in left
    assert left.count("DequantizeLinear") == 1


@pytest.mark.parametrize(
    ("op_type", "build"),
    [
        ("QLinearConv", lambda g: g.conv(g.image(), group=2, factor=0.77)),
        ("MatMulIntegerToFloat", GROUPS["matmul"][1]),
        ("QGemm", GROUPS["gemm"][1]),
    ],
)
def test_a_product_needs_no_quantiser_after_it(op_type, build):
    g = Builder()
    assert op_type in g.check(build(g), "qdq_groups", 2e-5)


def test_a_bias_beyond_the_range_of_the_sums_does_not_wrap():
    g = Builder()
    y = g.qdq(g.conv(g.image(), factor=1e6), 5e3)
    assert "QLinearConv" in g.check(y, "qdq_groups", 5e3)


def test_weights_with_a_scale_for_each_input_channel_stay_real():
    g = Builder()
    y = g.qdq(g.op("Conv", g.image(), g.weights((20, 20, 1, 1), 1)))
    assert "QLinearConv" not in g.check(y, "qdq_groups", 0)


def test_a_mean_over_what_ceil_mode_adds_keeps_its_divisor():
    g = Builder()
    window = {"kernel_shape": [2, 4], "strides": [2, 4], "ceil_mode": 1, "count_include_pad": 1}
    g.check(g.qdq(g.op("AveragePool", g.image(), **window)), "qdq_groups", STEP)


def test_signed_activations_become_unsigned():
    g = Builder("int8")
    y = g.qdq(g.conv(g.image()))
    g.check(y, "qdq_activations", 0)
    plan = Plan(graph_model(g.nodes, g.feeds, [y], g.constants), threads=1)
    plan.run(g.feeds)
    assert {kind for name, kind in plan.kernels_used() if "Conv" in name} == {"UINT8"}


@pytest.mark.parametrize(
    "function",
    [
        lambda g, x: g.op("HardSwish", x),
        lambda g, x: g.op("Mul", x, g.qdq(g.op("Sigmoid", x), 0.007, -120)),
        lambda g, x: g.op("Mul", g.op("Erf", g.op("Div", x, 1.4)), g.op("Clip", x, -1.0, 2.0)),
    ],
)
def test_a_function_of_one_tensor_of_codes_is_looked_up(function):
    g = Builder()
    left = g.check(g.qdq(function(g, g.image()), 0.0213), "qdq_tables", 0)
    assert left == ["QuantizeLinear", "LookUp", "DequantizeLinear"]


def test_a_constant_that_adds_axes_or_varies_is_not_looked_up():
    for constant in np.ones((1, 1, 1), np.float32) * 2, np.arange(6, dtype=np.float32):
        g = Builder()
        y = g.qdq(g.op("Sub", g.qdq(g.feed((9, 6))), constant))
        assert "LookUp" not in g.check(y, "qdq_tables", 0)


@pytest.mark.parametrize("kind", ["INT4", "UINT4", "INT8"])
def test_blocks_of_weights_stay_narrow(kind):
    g, dtype = Builder(), numpy_type(kind)
    codes, zeros = (
        (g.rng.integers(16, size=(rows, 33)) - 8 * (kind != "UINT4")).astype(dtype)
        for rows in (70, 3)
    )
    scales = reals(g.rng, (3, 33), 0.01, 0.02)
    w = g.op("DequantizeLinear", codes, scales, zeros, axis=0, block_size=32)
    y = g.op("MatMul", g.feed((2, 70)), w)
    assert g.check(y, "qdq_block_weights", 1e-5) == ["MatMulNBits"]


def network(g):
    x = g.qdq(g.op("MaxPool", g.qdq(g.conv(g.image())), **POOL))
    y = g.qdq(g.op("Pad", g.qdq(g.op("HardSwish", g.qdq(g.conv(x, 3, 20)))), [0, 0, 1] + [0] * 5))
    y = g.qdq(g.op("AveragePool", y, kernel_shape=[2, 1]))
    y = g.qdq(g.op("Relu", g.op("Add", x, g.qdq(g.conv(y, 1), 0.0313))))
    gate = g.qdq(g.conv(g.qdq(g.op("GlobalAveragePool", y)), 1))
    y = g.qdq(g.op("Add", y, g.qdq(g.conv(gate, 1))))  # This sum broadcasts.
    y = g.qdq(g.op("Mul", g.qdq(g.op("Mul", y, gate)), g.qdq(reals(g.rng, (20, 1, 1), 1, 2))))
    y = g.qdq(g.op("Concat", y, x, axis=-1))
    return g.qdq(g.conv(g.qdq(g.op("Resize", y, "", np.float32([1, 1, 2, 1])))))


def test_channels_stay_last_between_convolutions():
    g = Builder("int8")
    left = g.check(network(g), "quantized_channels_last", 0)
    assert left.count("Transpose") == 2
    assert "NhwcMaxPool" in left


def test_a_residual_sum_joins_its_convolution():
    g = Builder()
    y = network(g)
    assert "QLinearAdd" not in g.check(y, "quantized_conv_sum", 0)
    assert g.check(y, "quantized_conv_sum", 0, off=True).count("QLinearAdd") == 2


def dynamic_product(g, x, per=(33,)):
    codes, scale, zero = g.op("DynamicQuantizeLinear", x, outputs=3)
    sums = g.op("MatMulInteger", codes, any_bytes(g.rng, (40, 33)), zero, np.full(per, 120, "B"))
    both = g.op("Mul", scale, reals(g.rng, per, 1e-3, 2e-3))
    return g.op("Mul", g.op("Cast", sums, to=TensorProto.FLOAT), both)


def fused_product(g, x):
    weights = any_bytes(g.rng, (40, 33), "int8")
    return g.op("DynamicQuantizeMatMul", x, weights, 2e-3, domain="com.microsoft")


def nbits_product(g, x, level=0):
    weights = any_bytes(g.rng, (33, 3, 8)), reals(g.rng, (33, 3), 0.01, 0.02)
    sizes = {"K": 40, "N": 33, "block_size": 16, "accuracy_level": level}
    return g.op("MatMulNBits", x, *weights, **sizes, domain="com.microsoft")


@pytest.mark.parametrize("per", [(), (33,)])
def test_dynamic_scales_join_their_product(per):
    g = Builder()
    left = g.check(dynamic_product(g, g.feed((2, 7, 40)), per), "dynamic_quantization", 0)
    assert left == ["DynamicQuantizeLinear", "MatMulIntegerToFloat"]


@pytest.mark.parametrize(
    "product", [dynamic_product, fused_product, nbits_product, lambda *a: nbits_product(*a, 4)]
)
@pytest.mark.parametrize(
    "tail",
    [
        lambda g, y: g.op("Gelu", y),
        lambda g, y: g.op("LeakyRelu", y, alpha=0.3),
        lambda g, y: g.op("Gelu", y, approximate="tanh"),
        lambda g, y: g.op("Add", g.feed((2, 7, 33)), y),
        lambda g, y: g.op("Add", y, g.feed((3, 1, 7, 1))),
    ],
)
def test_the_rest_of_a_dense_layer_joins_its_product(product, tail):
    g = Builder()
    y = tail(g, g.op("Add", reals(g.rng, 33), product(g, g.feed((2, 7, 40)))))
    assert not {"Add", "Gelu", "LeakyRelu"} & set(g.check(y, "quantized_epilogue", 2e-6))


def test_a_sum_after_a_product_by_a_vector_is_no_bias():
    g = Builder()
    product = g.op("MatMul", g.qdq(g.feed((9, 40))), g.qdq(g.feed((40,))))
    g.check(g.op("Add", product, reals(g.rng, 9)), "quantized_epilogue", 2e-6)
