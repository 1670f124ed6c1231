"""What a plan does, one step after the other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

__all__ = ["PlanStep", "TensorType", "plan_step"]


class TensorType(NamedTuple):
    # Numbered as in TensorProto; 0 if it is not known.
    element_type: int
    # -1 for a size that is not known; None if not even the rank is, or for a sequence.
    shape: list[int] | None


@dataclass(frozen=True)
class PlanStep:
    # The model's own nodes, in their order; one without a name goes by its first output. The nodes
    # of a function's body count as the node that calls it.
    nodes: list[str]
    domain: str
    op_type: str
    implementation: str
    # The model's names for the values; empty for one that is omitted, or that a pass made.
    inputs: list[str]
    outputs: list[str]
    input_types: list[TensorType]
    output_types: list[TensorType]
    # How many subgraphs it lies in. Only `Plan.steps` gives it.
    depth: int = 0
    # In one run, without the steps of its subgraphs. Only `Plan.time_steps` gives these.
    calls: int = 0
    seconds: float = 0


def plan_step(described: Mapping[str, Any], node_names: Sequence[str]) -> PlanStep:
    fields = dict(described)
    nodes = [node_names[source] for source in sorted(set(fields.pop("sources")))]
    for key in ("input_types", "output_types"):
        fields[key] = [TensorType(**each) for each in fields[key]]
    return PlanStep(nodes=nodes, **fields)
