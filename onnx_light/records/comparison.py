"""Two sets of measurements, case by case: A is the reference, and B is judged against it."""

from typing import Literal, TypeAlias

from msgspec import Struct

from onnx_light.records.cpu import CpuDescriptor
from onnx_light.records.profile import StepDifference
from onnx_light.records.task import Status

__all__ = [
    "COMPARISON_SCHEMA_VERSION",
    "CaseChange",
    "Change",
    "Comparison",
    "Side",
    "StatusChange",
]

COMPARISON_SCHEMA_VERSION = 1

# `unchanged` rules out a change of 5%; `inconclusive` neither shows a change nor rules one out.
Change: TypeAlias = Literal["faster", "slower", "unchanged", "inconclusive"]


class Side(Struct, kw_only=True):
    """Where one half of the measurements came from."""

    label: str
    run_id: str
    started_at: str = ""
    build: str | None = None
    rounds: int = 1
    cpus: list[CpuDescriptor] = []
    # The label of the runtime that this side stands for.
    runtime: str | None = None


class CaseChange(Struct, kw_only=True):
    """A case that both sides completed on the same data."""

    name: str
    cpu_id: str
    a_seconds: float
    b_seconds: float
    # B's time ÷ A's: above 1, B is slower.
    ratio: float
    # Holds this case's true ratio 95 times in 100. A verdict allows for the other cases too.
    interval: tuple[float, float] | None = None
    verdict: Change = "inconclusive"
    regression: bool = False
    # With a gate: whether the case was shown to lie on one side of the threshold.
    settled: bool | None = None
    rounds: int = 1
    # The peer that ran it on both sides; null for the subject.
    peer: str | None = None
    # If both sides have a profile: the steps that made the difference, the largest first.
    steps: list[StepDifference] = []


class StatusChange(Struct, kw_only=True):
    """A case that one side, or both, did not complete."""

    name: str
    cpu_id: str
    a_status: Status
    b_status: Status
    error: str | None = None
    # B's reason from --known-failures, which keeps the case from failing the gate.
    known_failure: str | None = None
    peer: str | None = None


class Comparison(Struct, kw_only=True):
    """B against A, with the outcome of the regression gate if one was asked for."""

    schema_version: int = COMPARISON_SCHEMA_VERSION
    a: Side
    b: Side
    # The rounds were measured back to back, so the machine's drift cancels.
    paired: bool = False
    geometric_mean: float | None = None
    # As wide as if all cases erred together, which on one machine they may.
    interval: tuple[float, float] | None = None
    counts: dict[str, int] = {}
    # The largest changes first.
    cases: list[CaseChange] = []
    appeared: list[str] = []
    vanished: list[str] = []
    status_changed: list[StatusChange] = []
    # Cases whose `case_hash` differs; their times are not compared.
    data_changed: list[str] = []
    # Cases that ended in the same way on both sides, without a time.
    untimed: list[StatusChange] = []
    threshold_percent: float | None = None
    warnings: list[str] = []
    exit_code: int = 0
    problems: list[str] = []

    def title(self, name: str, cpu_id: str, peer: str | None) -> str:
        """A case's name, with what it takes to tell it from its namesakes."""
        where = f" on {cpu_id}" if len(self.b.cpus) > 1 else ""
        return name + (f" in {peer}" if peer else "") + where

    def title_of(self, change: CaseChange | StatusChange) -> str:
        return self.title(change.name, change.cpu_id, change.peer)
