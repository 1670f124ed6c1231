"""A runtime's timed steps, as the model's nodes and with their work counted."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from onnx_light.cases.case import Case
from onnx_light.cases.protos import node_name
from onnx_light.cases.work.counts import step_work
from onnx_light.cases.work.tracing import Trace
from onnx_light.measure.attribution import Hint, attribute_nodes
from onnx_light.records.profile import Step

__all__ = ["describe_steps", "profile_iterations"]

_SECONDS = 0.5
_MOST_ITERATIONS = 30
# Fewer have no median to speak of; a model that takes seconds gets one all the same.
_FEWEST_ITERATIONS = 3


def profile_iterations(latency: float) -> int:
    fitting = min(int(_SECONDS / max(latency, 1e-9)), _MOST_ITERATIONS)
    return max(fitting, _FEWEST_ITERATIONS if latency < 4 * _SECONDS else 1)


def describe_steps(case: Case, by_data_set: Sequence[list[dict[str, Any]]]) -> list[Step]:
    """An adapter's step has `nodes` if it knows them, or else `names` that hint at them."""
    return [
        step
        for data_set, steps in zip(case.data_sets, by_data_set, strict=True)
        for step in _described(case, Trace(case.model, data_set.inputs), steps)
    ]


def _described(case: Case, trace: Trace, steps: list[dict[str, Any]]) -> Iterator[Step]:
    if any("names" in step for step in steps):
        hints = [Hint(step["op"], step.get("names", ())) for step in steps]
        groups = attribute_nodes(case.model, trace.varying, hints)
    else:
        by_name = {node_name(node): node for node in case.model.graph.node}
        groups = [[by_name[n] for n in step.get("nodes", ()) if n in by_name] for step in steps]
    uses = Counter(node_name(node) for nodes in groups for node in nodes)
    for step, nodes, (flops, moved) in zip(steps, groups, step_work(trace, groups), strict=True):
        names = list(map(node_name, nodes))
        # A function or a body runs as several steps, and its work is only known whole.
        if any(uses[name] > 1 for name in names):
            flops = moved = None
        yield msgspec.convert({"nodes": names, "flops": flops, "bytes": moved, **step}, Step)
