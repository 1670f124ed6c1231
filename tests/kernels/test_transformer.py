from functools import partial

import numpy as np
import pytest
from onnx import helper
from onnx.reference import ReferenceEvaluator

from onnx_light import Evaluator
from onnx_light.cases.builtin.families.transformer import encode, encoder
from onnx_light.cases.builtin.models import graph_model
from onnx_light.runtime.plan import Plan
from onnx_light.verification.oracle import open_plain_oracle
from support.kernels import check_model

SIZES = {"layers": 2, "heads": 4}


def test_one_evaluator_serves_an_encoder_at_every_batch_size_and_length():
    rng = np.random.default_rng(0)
    model, values = encoder(rng, width=32, batch=1, tokens=4, **SIZES)
    weights = list(values.values())[2:]
    ours = Evaluator(model, 2)
    oracles = [open_plain_oracle(model), partial(ReferenceEvaluator(model).run, None)]
    for batch, tokens in [(1, 1), (3, 17), (1, 130), (2, 5), (3, 17)]:
        mask = (np.arange(tokens) < rng.integers(1, tokens + 1, (batch, 1))).astype(np.float32)
        x = rng.standard_normal((batch, tokens, 32), np.float32)
        feeds = {"embeddings": x, "attention_mask": mask}
        (y,) = ours.run(None, feeds)
        for expected in [
            encode(x, mask, *weights, **SIZES),
            *(oracle(feeds)[0] for oracle in oracles),
        ]:
            np.testing.assert_allclose(y, expected, rtol=1e-4, atol=2e-5)


def dense_layer(steps, outputs=("y",), residual_shape=(2, 7, 19)):
    """x @ w, named p, and then steps such as "Add p bias q"."""
    rng = np.random.default_rng(0)
    shapes = {"x": (2, 7, 600), "r": residual_shape, "w": (600, 19), "bias": (19,)}
    values = {name: rng.standard_normal(shape, np.float32) / 4 for name, shape in shapes.items()}
    feeds = {name: values.pop(name) for name in "xr"}
    values |= {
        name: np.array(v, np.float32) for name, v in [("root", 2**0.5), ("one", 1), ("half", 0.5)]
    }
    words = [step.split() for step in ["MatMul x w p", *steps]]
    nodes = [helper.make_node(op_type, names[:-1], names[-1:]) for op_type, *names in words]
    return graph_model(nodes, feeds, outputs, values), feeds


SPELLED_GELU = ["Div q root s", "Erf s e", "Add e one g", "Mul q g h", "Mul h half y"]


@pytest.mark.parametrize(
    ("steps", "options", "left"),
    [
        (["Add bias p q", *SPELLED_GELU], {}, set()),
        (["Gelu p y"], {}, set()),
        (["Add p bias q", "Neg r n", "Add n q y"], {}, {"Neg"}),
        (["Add p r y"], {"residual_shape": (3, 1, 7, 1)}, set()),
        (["Neg x n", "MatMul n w q", "Add p q y"], {}, {"Neg"}),
        (["Add p p y"], {}, {"Add"}),
        (["Add p bias y"], {"outputs": ("y", "p")}, {"Add"}),
        (["Add p bias q", *SPELLED_GELU], {"outputs": ("y", "e")}, {"Div", "Erf", "Add", "Mul"}),
        (["Add p bias q", *SPELLED_GELU[:-1], "Mul h root y"], {}, {"Div", "Erf", "Add", "Mul"}),
    ],
)
def test_a_dense_layer_is_fused_where_that_keeps_its_meaning(steps, options, left):
    model, feeds = dense_layer(steps, **options)
    check_model(model, feeds, atol=2e-5)
    plan = Plan(model, threads=1)
    plan.run(feeds)
    assert {kernel for kernel, _ in plan.kernels_used()} == {"MatMul", *left}
