"""The search for the first slow commit."""

from typing import Literal, TypeAlias

from msgspec import Struct

from onnx_light.records.comparison import CaseChange

__all__ = ["Bisection", "Finding", "Probe"]

# As `git bisect` spells them.
Finding: TypeAlias = Literal["good", "bad", "skip"]


class Probe(Struct, kw_only=True):
    """One commit, measured against the good build."""

    commit: str
    subject: str
    finding: Finding
    # Why it was skipped.
    reason: str = ""
    # The cases that decided it, the slowest first.
    cases: list[CaseChange] = []


class Bisection(Struct, kw_only=True):
    # The first slow commit; null if there is none, or if several are left.
    commit: str | None = None
    subject: str | None = None
    # The commits among which it lies, the oldest first.
    candidates: list[str] = []
    good: str
    bad: str
    threshold_percent: float
    probes: list[Probe] = []
    exit_code: int = 0
    problems: list[str] = []
