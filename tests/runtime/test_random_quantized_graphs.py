"""Every scale is a power of two, so floats are exact and passes may change nothing at all."""

import numpy as np
import pytest

from onnx_light.runtime.plan import Plan
from onnx_light.runtime.registry import pass_names
from support.graphs import NO_PASSES, wrong_types
from support.random_graphs import RandomGraph


class QuantizedGraph(RandomGraph):
    def __dir__(self):
        """Only this class's own motifs."""
        return list(vars(QuantizedGraph))

    def coded(self, x):
        dtype = self.pick(np.int8, np.int8, np.int8, np.uint8)
        zero = self.pick(0, 0, 0, -3) + 128 * (dtype == np.uint8)
        steps = self.constant(self.pick(1, 1, 1, 2) / 64), self.constant(zero, dtype)
        return self.node("DequantizeLinear", self.node("QuantizeLinear", x, *steps), *steps)

    def weights(self, shape, axis):
        codes = self.constant(self.rng.integers(-128, 128, shape), np.int8)
        scales = 2.0 ** -self.rng.integers(7, 9, self.pick((), shape[axis]))
        return self.node("DequantizeLinear", codes, self.constant(scales), axis=axis)

    def conv(self, a, shape):
        channels, side = shape[min(1, len(shape) - 1)], self.pick(1, 3)
        group = self.pick(1, max(1, channels))
        w = self.weights((channels, channels // group, side, side), self.pick(0, 0, 0, 1))
        bias = self.constant(self.rng.integers(-99, 99, channels) / 256)
        return self.node("Conv", self.coded(a), w, bias, pads=[side // 2] * 4, group=group)

    def with_conv(self, a, _, shape):
        y = self.conv(a, shape)
        return self.pick(lambda: y, lambda: self.coded(self.node("Relu", y)))()

    def with_conv_and_more(self, a, b, shape):
        x, other = self.coded(self.conv(a, shape)), self.coded(b)
        op_type, *arguments = self.pick(
            ("Add", self.coded(self.conv(b, shape))),
            ("Add", other),
            ("Mul", self.coded(self.constant(self.random(*shape[self.pick(1, -1) :])))),
            ("Mul", self.constant(np.full([1] * self.pick(0, 4, 5), 0.5))),
            ("Pad", self.ints(self.rng.integers(2, size=8))),
            ("Resize", "", self.constant([1, 1, 2, 1])),
            ("Abs",),
        )
        return self.coded(self.node(op_type, x, *arguments))

    def with_pool(self, a, _, shape):
        x = self.coded(self.conv(a, shape))
        window = {"kernel_shape": [2, 2], "pads": [1, 0, 0, 1], "ceil_mode": self.pick(0, 1)}
        window["strides"] = [self.pick(1, 2), 2]
        return self.coded(self.node(self.pick("MaxPool", "AveragePool"), x, **window))

    def with_concat(self, a, b, shape):
        parts = (self.coded(self.conv(each, shape)) for each in (a, self.pick(a, b)))
        return self.coded(self.node("Concat", *parts, axis=int(self.rng.integers(-4, 4))))

    def with_product(self, a, _, shape):
        w = self.weights((shape[-1], 3), self.pick(1, 1, 0))
        y = self.node("MatMul", self.coded(a), w)
        return self.pick(lambda: self.coded(y), lambda: self.node("Relu", y))()

    def with_transposition(self, a, _, shape):
        order = self.pick([0, 3, 1, 2], self.rng.permutation(len(shape)).tolist())
        return self.coded(self.node("Transpose", self.coded(a), perm=order))


@pytest.mark.parametrize("seed", range(60))
def test_no_pass_changes_a_quantised_result(seed):
    graph = QuantizedGraph(np.random.default_rng(seed))
    model = graph.model()
    some = {name: graph.pick(True, True, False) for name in pass_names()}
    plans = [Plan(model, threads=1, passes=passes) for passes in ({}, some)]
    plain = Plan(model, threads=1, passes=NO_PASSES)
    for batch in (None, 0, 1):
        feeds = {name: x[:batch] for name, x in graph.feeds.items()}
        try:
            expected = plain.run(feeds)
        except ValueError:
            assert batch is not None
            continue
        for plan in plans:
            for got, wanted in zip(plan.run(feeds), expected, strict=True):
                np.testing.assert_array_equal(got, wanted, strict=True)
        assert not wrong_types(plans[0], feeds)
