"""Putting nodes in an order in which they can run. Converters often leave them in another."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

from onnx import GraphProto, NodeProto

from onnx_light.cases.protos import subgraphs

__all__ = ["in_running_order", "values_read"]


def in_running_order(nodes: Sequence[NodeProto]) -> list[NodeProto]:
    """The same order, but for moving each node's producers ahead of it."""
    nodes = list(nodes)
    made_by = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    needs = [[made_by[name] for name in values_read(node) if name in made_by] for node in nodes]
    if all(not needed or max(needed) < index for index, needed in enumerate(needs)):
        return nodes
    try:
        TopologicalSorter(dict(enumerate(needs))).prepare()
    except CycleError as error:
        node = nodes[error.args[1][0]]
        raise ValueError(
            f"{node.op_type} {node.name or node.output[0]!r} depends on its own output. "
            "A graph cannot have a cycle: export the model again."
        ) from None
    # Depth first, unlike graphlib, which would keep far more values alive at once.
    placed: dict[int, NodeProto] = {}
    waiting = list(reversed(range(len(nodes))))
    while waiting:
        if missing := [index for index in needs[waiting[-1]] if index not in placed]:
            waiting += reversed(missing)
        else:
            index = waiting.pop()
            placed[index] = nodes[index]
    return list(placed.values())


def values_read(node: NodeProto) -> list[str]:
    """Its inputs, and what its bodies take from outside. A name may come twice, or be empty."""
    names = node.input[:]
    for body in subgraphs(node):
        names += _captures(body)
    return names


def _captures(graph: GraphProto) -> list[str]:
    own = {each.name for each in (*graph.input, *graph.initializer)}
    own.update(name for node in graph.node for name in node.output)
    read = [name for node in graph.node for name in values_read(node)]
    return [name for name in (*read, *(each.name for each in graph.output)) if name not in own]
