"""Spelling graphs out node by node, and running them with a pass on and off."""

import itertools

import numpy as np
from onnx import helper

from onnx_light.cases.builtin.models import graph_model
from onnx_light.runtime.plan import Plan
from support.microsoft import normal


class Graph:
    """`g.Add(x, 1.0)` adds a node. Floats, lists of integers and arrays become constants."""

    def __init__(self, seed, dtype=np.float32):
        self.rng, self.dtype = np.random.default_rng(seed), dtype
        self.nodes, self.feeds, self.constants = [], {}, {}
        self.names = (f"v{i}" for i in itertools.count())

    def __getattr__(self, op_type):
        def add(*inputs, outputs=1, **attributes):
            names = [next(self.names) for _ in range(outputs)]
            self.nodes.append(
                helper.make_node(op_type, map(self.name, inputs), names, **attributes)
            )
            return names[0] if outputs == 1 else names

        return add

    def name(self, value):
        if isinstance(value, str):
            return value
        name = next(self.names)
        self.constants[name] = np.asarray(value, self.dtype if isinstance(value, float) else None)
        return name

    def weights(self, *shape):
        return normal(self.rng, self.dtype, *shape, scale=shape[0] ** -0.5 if shape[1:] else 1)

    def feed(self, *shape, value=None):
        name = next(self.names)
        self.feeds[name] = normal(self.rng, self.dtype, *shape) if value is None else value
        return name

    def any_order(self, op_type, *operands):
        """In a random order and association."""
        operands = [operands[i] for i in self.rng.permutation(len(operands))]
        while len(operands) > 1:
            i = self.rng.integers(len(operands) - 1)
            operands[i : i + 2] = [getattr(self, op_type)(*operands[i : i + 2])]
        return operands[0]

    def steps(self, switched, *outputs, open_axes=0):
        """The operators that run, once results with the pass on and off have been compared."""
        opsets = {"": 18 if any(n.op_type == "ReduceMean" for n in self.nodes) else 24}
        model = graph_model(
            self.nodes, self.feeds, outputs, self.constants, opsets | {"com.microsoft": 1}
        )
        for each in model.graph.input:
            for axis, dim in enumerate(each.type.tensor_type.shape.dim[:open_axes]):
                dim.dim_param = f"{each.name}_{axis}"
        plan, plain = (Plan(model, threads=2, passes={switched: on}) for on in (True, False))
        tolerance = 2e-2 if self.dtype == np.float16 else 2e-5
        expected = plain.run(self.feeds)
        for _ in range(3):  # Before and after the plan is bound to these shapes.
            for got, wanted in zip(plan.run(self.feeds), expected, strict=True):
                np.testing.assert_allclose(got, wanted, tolerance, tolerance, strict=True)
        self.plain_steps = [step.op_type for step in plain.steps(self.feeds)]
        return [step.op_type for step in plan.steps(self.feeds) if step.op_type != "Reshape"]


def graph(seed):
    return Graph(seed, np.float16 if seed % 4 == 3 else np.float32)
