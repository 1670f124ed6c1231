import numpy as np
import pytest
from onnx import helper

from onnx_light.cases.builtin.models import graph_model
from onnx_light.runtime.plan import Plan
from support.kernels import check_model
from support.windows import with_specials

# One for each method: channels, filters, groups, kernel, stride.
METHODS = {
    "winograd": (8, 10, 1, 3, 1),
    "direct": (3, 7, 1, 3, 2),
    "patches": (2, 150, 1, 2, 1),
    "pointwise": (5, 7, 1, 1, 1),
    "grouped": (8, 16, 2, 3, 1),
    "depthwise": (1, 6, 6, 3, 1),
}
STEPS = ("BatchNormalization", "Mul", "Add", "Residual", "Relu", "Clip")


class Chain:
    """A Conv, and the nodes that follow it one by one."""

    def __init__(self, rng, method):
        channels, filters, groups, kernel, stride = METHODS[method]
        self.rng, self.nodes, self.constants = rng, [], {}
        self.feeds = {"x": self.random(2, channels * groups, 12, 13)}
        self.shape = (2, filters, (12 - kernel) // stride + 1, (13 - kernel) // stride + 1)
        inputs = ["x", self.constant(filters, channels, kernel, kernel), self.constant(filters)]
        self.add("Conv", inputs[: rng.integers(2, 4)], group=groups, strides=[stride] * 2)

    def random(self, *shape):
        return self.rng.uniform(-1, 1, shape).astype(np.float32)

    def constant(self, *shape, value=None):
        name = f"c{len(self.constants)}"
        self.constants[name] = self.random(*shape) if value is None else np.asarray(value, "f")
        return name

    def add(self, op_type, inputs, **attributes):
        self.last = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [self.last], **attributes))

    def combine(self, op_type, other):
        self.add(op_type, [self.last, other][:: self.rng.choice([1, -1])])

    def then(self, *steps):
        filters = self.shape[1]
        for step in steps:
            if step == "BatchNormalization":
                variance = self.constant(value=self.rng.uniform(0.5, 2, filters))
                statistics = [*(self.constant(filters) for _ in range(3)), variance]
                self.add(step, [self.last, *statistics], epsilon=0.01)
            elif step in ("Mul", "Add"):
                self.combine(step, self.constant(*[1] * self.rng.integers(2), filters, 1, 1))
            elif step == "Residual":
                # Made by a node, so that the Conv may write its result over it.
                previous, name = self.last, f"r{len(self.nodes)}"
                self.feeds[name] = self.random(*self.shape)
                self.add("Neg", [name])
                self.combine(str(self.rng.choice(["Add", "Sum"])), previous)
            elif step == "Clip":
                low = self.constant(value=-0.5) if self.rng.integers(2) else ""
                self.add(step, [self.last, low, self.constant(value=0.75)])
            else:
                self.add(step, [self.last])
        return self

    def model(self, outputs):
        return graph_model(self.nodes, self.feeds, outputs, self.constants)

    def check(self, *also):
        """Returns the kernels that ran. A value that is an output cannot be fused away."""
        names = [node.output[0] for node in self.nodes]
        unfused = Plan(self.model(names), threads=1).run(self.feeds)
        outputs = list(dict.fromkeys([self.last, *also]))
        model, expected = self.model(outputs), [unfused[names.index(name)] for name in outputs]
        check_model(model, self.feeds, expected=expected, atol=2e-5)
        plan = Plan(model, threads=1)
        plan.run(self.feeds)
        return {kernel for kernel, _ in plan.kernels_used()} - {"Neg", "Transpose"}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("clamp", ["Relu", "Clip"])
def test_a_whole_block_becomes_one_conv(method, clamp):
    residual = [] if method == "depthwise" else ["Residual"]
    chain = Chain(np.random.default_rng(1), method).then(*STEPS[:3], *residual, clamp)
    assert chain.check() == {"Conv"}
    check_model(chain.model([chain.last]), chain.feeds, expected="onnxruntime", atol=2e-5)


@pytest.mark.parametrize("method", METHODS)
def test_any_chain_equals_its_unfused_result_whichever_values_are_outputs(method):
    rng = np.random.default_rng(2)
    for _ in range(15):
        chain = Chain(rng, method).then(*map(str, rng.choice(STEPS, rng.integers(1, 6))))
        chain.check(*(node.output[0] for node in chain.nodes if rng.random() < 0.15))


@pytest.mark.parametrize("method", METHODS)
def test_nan_and_infinity_pass_through_a_fused_block(method):
    chain = Chain(np.random.default_rng(3), method).then("Mul", "Residual", "Relu")
    chain.feeds = {name: with_specials(chain.rng, x) for name, x in chain.feeds.items()}
    chain.check()


@pytest.mark.parametrize("scale", [0, np.inf, np.nan, 1e38, 1e-44])
def test_a_scale_that_the_weights_cannot_hold_gives_the_unfused_result(scale):
    chain = Chain(np.random.default_rng(4), "pointwise")
    chain.constants["c0"] *= 16
    chain.feeds["x"] = with_specials(chain.rng, chain.feeds["x"] / 1024, [np.inf])
    chain.combine("Mul", chain.constant(value=np.full((7, 1, 1), scale)))
    chain.check()


@pytest.mark.parametrize("shape", [(), (1,), (13,), (12, 1), (2, 1, 1, 1), (1, 1, 7, 1, 1)])
@pytest.mark.parametrize("op_type", ["Mul", "Add"])
def test_a_constant_that_is_not_per_filter_broadcasts_as_ever(op_type, shape):
    chain = Chain(np.random.default_rng(5), "pointwise")
    chain.combine(op_type, chain.constant(*shape))
    chain.then("Relu").check()


def test_two_convs_that_share_weights_are_folded_apart():
    chain = Chain(np.random.default_rng(6), "winograd").then("BatchNormalization")
    first = chain.last
    chain.add("Conv", list(chain.nodes[0].input))
    chain.then("Mul").combine("Add", first)
    assert chain.then("Relu").check() == {"Conv"}


@pytest.mark.parametrize("kernel", [1, 3])
def test_a_conv_can_add_its_own_input_or_result(kernel):
    chain = Chain(np.random.default_rng(7), "winograd").then("Relu")
    skipped = chain.last
    chain.add("Conv", [skipped, chain.constant(10, 10, kernel, kernel)], pads=[kernel // 2] * 4)
    chain.combine("Add", skipped)
    assert chain.check() == {"Conv"}
    chain.add("Conv", [chain.last, chain.constant(10, 10, 1, 1)])
    chain.combine("Add", chain.last)
    chain.check()
