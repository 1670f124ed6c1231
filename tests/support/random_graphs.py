"""Random graphs full of what passes look for, with shape annotations that may be lies."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from onnx_light.runtime.plan import Plan
from support.graphs import NO_PASSES

FLOAT = TensorProto.FLOAT


class RandomGraph:
    """It grows by motifs. Shapes are found by running each motif without passes."""

    def __init__(self, rng):
        self.rng, self.nodes, self.constants = rng, [], {}
        sizes = rng.choice([1, 2, 3, 4], 4)
        self.feeds = {name: self.random(*sizes) for name in "xz"}
        self.feeds["z"] = self.feeds["z"][:, :, : rng.choice([1, 4])]
        self.values = dict(self.feeds)
        for _ in range(rng.integers(3, 9)):
            self._grow()

    def random(self, *shape):
        return self.rng.uniform(-1, 1, shape).astype(np.float32)

    def constant(self, value, dtype=np.float32):
        name = f"c{len(self.constants)}"
        self.constants[name] = np.asarray(value, dtype)
        return name

    def ints(self, value):
        return self.constant(value, np.int64)

    def node(self, op_type, *inputs, **attributes):
        name = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [name], **attributes))
        return name

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def either_way(self, op_type, a, b):
        return self.node(op_type, *self.pick((a, b), (b, a)))

    def _grow(self):
        names, start = list(self.values), len(self.nodes)
        a, b = (names[-min(self.rng.geometric(0.6), len(names))] for _ in "ab")
        motif = self.pick(*(name for name in dir(self) if name.startswith("with_")))
        name = getattr(self, motif)(a, b, self.values[a].shape or (1,))
        given = {each: self.values[each] for each in (a, b)}
        inputs = [helper.make_tensor_value_info(each, FLOAT, None) for each in given]
        try:
            model = self._model(self.nodes[start:], inputs, [name])
            (self.values[name],) = Plan(model, threads=1, passes=NO_PASSES).run(given)
        except ValueError:
            del self.nodes[start:]

    def with_softmax(self, a, _, shape):
        axis = int(self.rng.integers(len(shape)))
        first, second = (self.ints([self.pick(axis, axis - len(shape), 0)]) for _ in "ab")
        powers = self.node("Exp", self.node("Sub", a, self.node("ReduceMax", a, first)))
        return self.node("Div", powers, self.node("ReduceSum", powers, second))

    def with_conv(self, a, b, shape):
        channels, side = shape[min(1, len(shape) - 1)], self.pick(1, 3)
        weights = self.constant(self.random(channels, channels, side, side) / side)
        padded = self.node("Pad", a, self.ints([0, 0, side // 2, 0] * 2))
        conv = self.node("Conv", padded, weights, pads=[0, side // 2] * 2)
        pooled = self.node("MaxPool", a, kernel_shape=[1, 1], strides=[2, 2], ceil_mode=1)
        return self.node("Relu", self.either_way("Add", conv, self.pick(a, b, pooled)))

    def with_dense_layer(self, a, b, shape):
        product = self.node("MatMul", a, self.constant(self.random(shape[-1], shape[-1])))
        biased = self.either_way("Add", product, self.constant(self.random(shape[-1])))
        return self.either_way("Add", biased, b)

    def with_gelu(self, a, _, shape):
        half = self.constant(np.full([1] * self.pick(0, 0, 1, 5), 0.5))
        erf = self.node("Erf", self.node("Div", a, self.constant(2**0.5)))
        factors = [a, half, self.either_way("Add", erf, self.constant(1))]
        first, second, third = self.rng.permutation(factors).tolist()
        return self.either_way("Mul", self.node("Mul", first, second), third)

    def with_layer_normalization(self, a, _, shape):
        axes = self.ints([self.pick(-1, -1, len(shape) - 1, 1)])
        centred = self.node("Sub", a, self.node("ReduceMean", a, axes))
        variance = self.node("ReduceMean", self.node("Pow", centred, self.constant(2)), axes)
        spread = self.node("Sqrt", self.node("Add", variance, self.constant(0.1)))
        scale = self.constant(self.random(*self.pick(shape[-1:], (shape[-1], 1), ())))
        return self.either_way("Mul", self.node("Div", centred, spread), scale)

    def with_attention(self, a, b, shape):
        order = [*range(len(shape) - 2), len(shape) - 1, len(shape) - 2]
        scores = self.node("MatMul", a, self.node("Transpose", b, perm=order))
        scores = self.node("Div", scores, self.constant(2))
        mask = self.constant(self.random(*self.pick((), (1, 1), shape[-2:-1], (2, 1, 1, 1))))
        seen = self.node("Less", mask, self.constant(0.5))
        scores = self.pick(
            lambda: scores,
            lambda: self.either_way("Add", scores, mask),
            lambda: self.node("Where", seen, scores, self.constant(self.pick(-1, -1e38))),
        )()
        return self.node("MatMul", self.node("Softmax", scores, axis=self.pick(-1, -1, 0)), b)

    def with_projected_attention(self, a, b, shape):
        x = self.node("Reshape", a, self.ints([0, -1, shape[-1]]))
        operands = []
        for order in [0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]:
            product = self.node("MatMul", x, self.constant(self.random(shape[-1], 6)))
            heads = self.node("Reshape", product, self.ints([0, 0, *self.pick((2, 3), (-1, 3))]))
            operands.append(self.node("Transpose", heads, perm=order))
        weights = self.node("Softmax", self.node("MatMul", *operands[:2]))
        return self.node("MatMul", weights, operands[2])

    def with_gates(self, a, b, _):
        gate = self.pick(
            lambda: self.node("Sigmoid", a),
            lambda: self.node("HardSigmoid", a, alpha=self.pick(1 / 6, 0.2)),
        )()
        return self.either_way("Mul", self.either_way("Mul", a, gate), b)

    def with_computed_reshape(self, a, b, shape):
        sizes = self.node("Shape", self.pick(a, a, b))
        taken = [self.ints(axis) for axis in self.rng.permutation(len(shape))[:2]]
        scalars = [self.node("Gather", sizes, index) for index in taken]
        parts = [self.node("Unsqueeze", each, self.ints([0])) for each in scalars]
        parts.insert(self.pick(0, 2, 2), self.ints(self.pick([-1], [-1, 1], [1, -1])))
        return self.node("Reshape", a, self.node("Concat", *parts, axis=0))

    def with_view(self, a, _, shape):
        return self.pick(
            lambda: self.node("Squeeze", a),
            lambda: self.node("Unsqueeze", a, self.ints([self.pick(0, -1)])),
            lambda: self.node("Flatten", a, axis=self.pick(0, 1, -1)),
            lambda: self.node("Reshape", a, self.ints([0, -1])),
            lambda: self.node("Expand", a, self.ints(self.pick([1], [2, 1], [1] * 5))),
        )()

    def with_transposes(self, a, _, shape):
        for _ in range(2):
            a = self.node("Transpose", a, perm=self.rng.permutation(len(shape)).tolist())
        return a

    def with_near_no_op(self, a, _, shape):
        ends, steps = self.pick((2**62, 1), (2, 1), (-(2**62), -1))
        bounds = [self.ints([each]) for each in (min(steps, 0), ends, -1, steps)]
        pads = np.zeros((2, len(shape)))
        pads[:, -1] = self.pick((0, 0), (1, -1))
        return self.pick(
            lambda: self.either_way("Mul", a, self.constant(self.pick(1, [1], [[[[[1]]]]]))),
            lambda: self.node("Slice", a, *bounds),
            lambda: self.node("Pad", a, self.ints(pads.ravel())),
            lambda: self.node("Cast", self.node("Identity", a), to=FLOAT),
        )()

    def with_twins(self, a, b, _):
        twins = [self.node("LeakyRelu", self.pick(a, b), alpha=self.pick(0.1, 0.5)) for _ in "ab"]
        return self.node("Concat", *twins, axis=self.pick(0, -1))

    def with_branches(self, a, b, shape):
        branches = {}
        for side in ("then_branch", "else_branch"):
            start = len(self.nodes)
            result = self.pick(self.with_softmax, self.with_view, self.with_conv)(a, b, shape)
            inner, self.nodes[start:] = self.nodes[start:], []
            for node in inner:
                for names in (node.input, node.output):
                    names[:] = [self._renamed(name, start, side) for name in names]
            stale = [self._annotation(node.output[0], (3, 4)) for node in inner[:-1]]
            output = self._annotation(self._renamed(result, start, side), (3, 4))
            branches[side] = helper.make_graph(inner, side, [], [output], value_info=stale)
        size = self.node("Gather", self.node("Shape", a), self.ints(0))
        return self.node("If", self.node("Equal", size, self.ints(self.pick(1, 2))), **branches)

    def _renamed(self, name, start, side):
        return f"{side}_{name}" if name[0] == "v" and int(name[1:]) >= start else name

    def _annotation(self, name, true_shape):
        wrong = self.rng.integers(1, 5, self.rng.integers(5)).tolist()
        shape = self.pick(true_shape, None, wrong, [-1] * len(true_shape))
        return helper.make_tensor_value_info(name, FLOAT, shape)

    def _model(self, nodes, inputs, outputs, annotations=()):
        graph = helper.make_graph(
            nodes,
            "random",
            inputs,
            [helper.make_empty_tensor_value_info(name) for name in outputs],
            [numpy_helper.from_array(value, name) for name, value in self.constants.items()],
            value_info=annotations,
        )
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)])

    def model(self):
        """Each call declares the inputs, annotates the rest and orders the nodes anew."""
        inputs = []
        for name, value in self.feeds.items():
            sizes = [self.pick(size, size, "n", -1, None) for size in value.shape]
            declared = self.pick(value.shape, sizes, sizes, ["n"] * 4, None)
            inputs.append(helper.make_tensor_value_info(name, FLOAT, declared))
        made = list(self.values)[2:]
        outputs = [name for name in made[:-1] if self.rng.random() < 0.3] + list(self.values)[-1:]
        annotations = [self._annotation(name, self.values[name].shape) for name in made]
        nodes = self.pick(self.nodes, self.nodes[::-1])
        return self._model(nodes, inputs, outputs, annotations)
