"""Each case's latency over many runs, and where it changed."""

from typing import Literal, TypeAlias

from msgspec import Struct

from onnx_light.records.task import Parameters, Shapes, Status

__all__ = [
    "HISTORY_SCHEMA_VERSION",
    "Cause",
    "History",
    "HistoryChange",
    "HistoryRun",
    "Kind",
    "Series",
    "Skipped",
]

HISTORY_SCHEMA_VERSION = 1

# A `switch` is to other data or another descriptor, across which times say nothing of the code.
Kind: TypeAlias = Literal["step", "creep", "stopped", "resumed", "switch"]
Cause: TypeAlias = Literal["code", "machine", "versions", "descriptor", "case"]


class HistoryRun(Struct, kw_only=True):
    run_id: str
    # ISO 8601, UTC.
    started_at: str
    labels: dict[str, str] = {}


class Series(Struct, kw_only=True):
    """One case on one descriptor and runtime, with one shape and one parameter set."""

    name: str
    cpu_id: str
    runtime: str
    # Empty for the baseline.
    parameters: Parameters = {}
    input_shapes: Shapes | None = None
    mode: str = "test"
    cold_cache: bool = False
    # The name, with what it takes to tell the series from the others.
    title: str = ""
    # Whether its last run had this runtime as the subject, which is what a gate judges.
    subject: bool = True
    # Positions in the history's `runs`, and the latency in each: null if it did not complete.
    runs: list[int] = []
    seconds: list[float | None] = []
    # The status of each run that has no latency.
    failures: dict[int, Status] = {}


class HistoryChange(Struct, kw_only=True):
    name: str
    cpu_id: str
    runtime: str
    # Its position in the history's `series`.
    series: int
    kind: Kind
    cause: Cause = "code"
    # The first run after the change, its position in `runs`, and that of the last one before.
    run_id: str
    labels: dict[str, str] = {}
    run: int
    previous_run: int
    # The first run on the new level, which differs from `run` for a creep.
    last_run: int
    # GOOD..BAD, if both runs have a `commit` label.
    commits: str | None = None
    # After ÷ before, with its 95% interval; null unless both sides have times.
    ratio: float | None = None
    interval: tuple[float, float] | None = None
    before_seconds: float | None = None
    after_seconds: float | None = None
    note: str = ""
    # No later change has undone it.
    stands: bool = True
    accepted: bool = False
    # It fails the gate.
    regression: bool = False

    @property
    def is_worse(self) -> bool:
        return self.kind == "stopped" or (self.kind != "switch" and (self.ratio or 0) > 1)

    @property
    def is_open(self) -> bool:
        return self.is_worse and self.stands and not self.accepted


class Skipped(Struct):
    """A file or a stored run that could not be read."""

    source: str
    reason: str


class History(Struct, kw_only=True):
    schema_version: int = HISTORY_SCHEMA_VERSION
    # The worst first.
    changes: list[HistoryChange] = []
    # The oldest first.
    runs: list[HistoryRun] = []
    series: list[Series] = []
    skipped: list[Skipped] = []
    threshold_percent: float | None = None
    warnings: list[str] = []
    exit_code: int = 0
    problems: list[str] = []
