"""Putting nodes in an order in which they can run. Converters often leave them in another."""

from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

from onnx import AttributeProto, GraphProto, NodeProto

__all__ = ["in_running_order"]


def in_running_order(nodes: Sequence[NodeProto]) -> Sequence[NodeProto]:
    """The same order, but for moving each node's producers ahead of it."""
    nodes = list(nodes)
    made_by = {name: index for index, node in enumerate(nodes) for name in node.output if name}
    needs = [[made_by[name] for name in _reads(node) if name in made_by] for node in nodes]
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


def _reads(node: NodeProto) -> list[str]:
    names = node.input[:]
    for attribute in node.attribute:
        if attribute.type == AttributeProto.GRAPH:
            names += _captures(attribute.g)
    return names


def _captures(graph: GraphProto) -> set[str]:
    read = {name for node in graph.node for name in _reads(node)}
    read.update(each.name for each in graph.output)
    read.difference_update(name for node in graph.node for name in node.output)
    return read.difference(each.name for each in (*graph.input, *graph.initializer))
