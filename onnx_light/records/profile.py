"""Where one iteration's time goes, and how fast the CPU could go."""

from msgspec import Struct

__all__ = ["Peak", "Step", "StepDifference"]


class Step(Struct, frozen=True, kw_only=True):
    """One unit of a runtime's work, which may be several of the model's nodes fused."""

    # The model's own node names; none for work that the runtime added, such as a change of layout.
    nodes: list[str] = []
    op: str
    implementation: str = ""
    # Of one iteration.
    seconds: float
    flops: int | None = None
    bytes: int | None = None
    input_shapes: list[list[int] | None] = []
    output_shapes: list[list[int] | None] = []


class Peak(Struct, frozen=True, kw_only=True):
    """The most that a descriptor's threads reached, measured where the steps were."""

    flops_per_second: float
    bytes_per_second: float


class StepDifference(Struct, frozen=True, kw_only=True):
    """The same work in two profiles, A and B. A side without operators has no such step."""

    nodes: list[str]
    a_ops: list[str]
    b_ops: list[str]
    a_seconds: float
    b_seconds: float
    # How many such places of the model are summed here.
    places: int = 1
