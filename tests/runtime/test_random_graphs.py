import numpy as np
import pytest

from onnx_light.runtime.plan import Plan
from onnx_light.runtime.registry import pass_names
from support.graphs import NO_PASSES, wrong_types
from support.random_graphs import RandomGraph


def other_feeds(graph):
    """Sizes of 0 and 1 are where views and broadcasting change their meaning."""
    for _ in range(3):
        axis, size = graph.rng.integers(4), graph.pick(0, 1, 1, 2, 3)
        shapes = {name: list(x.shape) for name, x in graph.feeds.items()}
        for name in graph.pick("x", "z", "xz", "xz"):
            shapes[name][axis] = size
        yield {name: graph.random(*shape) for name, shape in shapes.items()}


@pytest.mark.parametrize("seed", range(150))
def test_no_pass_and_no_annotation_changes_a_result(seed):
    graph = RandomGraph(np.random.default_rng(seed))
    model = graph.model()
    some = {name: graph.pick(True, False) for name in pass_names()}
    plans = [Plan(model, threads=1, passes=p) for p in ({}, {"shape_binding": False}, some)]
    plain = Plan(model, threads=1, passes=NO_PASSES)
    runs = [(graph.feeds, [graph.values[each.name] for each in model.graph.output])]
    for feeds in other_feeds(graph):
        try:
            runs.append((feeds, plain.run(feeds)))
        except ValueError:
            continue
    for feeds, expected in runs:
        for plan in plans:
            for got, wanted in zip(plan.run(feeds), expected, strict=True):
                np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=2e-5, strict=True)
        assert not wrong_types(plans[0], feeds) + wrong_types(plans[1], feeds)
