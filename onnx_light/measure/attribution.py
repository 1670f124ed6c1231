"""Which of a model's nodes each step of another runtime covers.

Their profilers name a fused step after one of its nodes or outputs at best, so the rest is inferred
from the wiring. A node is given to at most one step, and to none where nothing points to one.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from onnx import ModelProto, NodeProto

from onnx_light.cases.protos import node_name
from onnx_light.verification.pieces import Wiring

__all__ = ["Hint", "attribute_nodes"]

# A fusion holds at most one of these, and begins with it.
_PRODUCT = re.compile("Conv(?!ert)|Gemm|MatMul|FullyConnected")
# What runtimes add of their own accord.
_REARRANGING = ("Cast", "Convert", "Reorder", "Reshape", "Transpose")


class Hint(NamedTuple):
    op: str
    # Of nodes or of their outputs, perhaps with something appended.
    names: Sequence[str]


def attribute_nodes(
    model: ModelProto, varying: Collection[str], hints: Sequence[Hint]
) -> list[list[NodeProto]]:
    """`varying` are the values that depend on the inputs; the others' nodes are folded away."""
    return _Attribution(model, varying, hints).nodes_by_step()


class _Attribution:
    def __init__(self, model: ModelProto, varying: Collection[str], hints: Sequence[Hint]) -> None:
        wiring = Wiring(model, varying)
        self._nodes, self._hints = wiring.nodes, hints
        self._working = [
            i for i, node in enumerate(self._nodes) if any(name in varying for name in node.output)
        ]
        self._before: dict[int, set[int]] = defaultdict(set)
        self._after: dict[int, set[int]] = defaultdict(set)
        for index in self._working:
            for name in wiring.reads[index]:
                if name in varying and name in wiring.producer:
                    self._before[index].add(wiring.producer[name])
                    self._after[wiring.producer[name]].add(index)
        # onnxruntime calls a nameless node by its place among those that are not constants.
        counted = enumerate(node for node in model.graph.node if node.op_type != "Constant")
        self._by_name = {
            f"{node.op_type}_{place}": wiring.producer[output]
            for place, node in counted
            if not node.name and (output := node_name(node)) in wiring.producer
        }
        self._by_name |= wiring.producer
        self._by_name |= {node.name: i for i, node in enumerate(self._nodes) if node.name}
        self._step_of: dict[int, int] = {}

    def nodes_by_step(self) -> list[list[NodeProto]]:
        self._anchor()
        fused = {step for step in set(self._step_of.values()) if self._may_be_fused(step)}
        self._grow_backwards(fused)
        self._fill_nameless_steps()
        self._grow_forwards(fused)
        nodes: list[list[NodeProto]] = [[] for _ in self._hints]
        for index, step in sorted(self._step_of.items()):
            nodes[step].append(self._nodes[index])
        return nodes

    def _anchor(self) -> None:
        for step, hint in enumerate(self._hints):
            for name in hint.names:
                # What a runtime adds is often named after a neighbour.
                spellings = [name] if hint.op.startswith(_REARRANGING) else _shortened(name)
                found = next((self._by_name[s] for s in spellings if s in self._by_name), None)
                if found is not None:
                    self._step_of.setdefault(found, step)

    def _members(self, step: int) -> list[int]:
        return [index for index, owner in self._step_of.items() if owner == step]

    def _may_be_fused(self, step: int) -> bool:
        hint, nodes = self._hints[step], [self._nodes[index] for index in self._members(step)]
        # Convolutions swallow their neighbours without changing their names.
        return hint.op == "Conv" or any(node.op_type != hint.op for node in nodes)

    def _grow_backwards(self, fused: Collection[int]) -> None:
        """A node that only one step reads belongs to it, up to the product that it begins with."""
        complete = {step for index, step in self._step_of.items() if self._is_product(index)}
        for index in reversed(self._working):
            readers = {self._step_of.get(reader) for reader in self._after[index]}
            step = readers.pop() if len(readers) == 1 else None
            if index in self._step_of or step is None or step not in fused or step in complete:
                continue
            self._step_of[index] = step
            if self._is_product(index):
                complete.add(step)

    def _fill_nameless_steps(self) -> None:
        """Such a step takes the nodes that lie between the steps before it and those after it."""
        named = set(self._step_of.values())
        for step, hint in enumerate(self._hints):
            if step in named or hint.op.startswith(_REARRANGING):
                continue
            ready: list[int] = []
            for index in (index for index in self._working if index not in self._step_of):
                sources = self._before[index] - set(ready)
                if all(self._step_of.get(source, step) < step for source in sources):
                    ready.append(index)
            for index in reversed(ready):
                if all(self._step_of.get(reader, step) >= step for reader in self._after[index]):
                    self._step_of[index] = step

    def _grow_forwards(self, fused: Collection[int]) -> None:
        for index in self._working:
            latest = max((self._step_of.get(each, -1) for each in self._before[index]), default=-1)
            if index not in self._step_of and latest in fused:
                self._step_of[index] = latest

    def _is_product(self, index: int) -> bool:
        return bool(_PRODUCT.search(self._nodes[index].op_type))


def _shortened(name: str) -> Iterator[str]:
    yield name
    for separator in reversed(list(re.finditer("[/_]", name))):
        yield name[: separator.start()]
