"""A run: what was asked, what that came to, and what was decided along the way."""

from typing import Annotated, Any, Literal, TypeAlias

from msgspec import Meta, Struct, structs

from onnx_light.records.cpu import CpuDescriptor
from onnx_light.records.report import Confirmation
from onnx_light.records.task import (
    NATIVE_RUNTIME,
    Axes,
    CaseRef,
    KernelValues,
    Limits,
    Parameters,
    Runtime,
    TunedKernel,
)

__all__ = [
    "TIMEOUT",
    "CaseQuery",
    "Findings",
    "KnownFailure",
    "RunOptions",
    "RunPlan",
    "Target",
]

TIMEOUT = 2.0
# A published model can take a minute to load.
_OWN_CASE_TIMEOUT = 300.0


def _whole(lowest: int, highest: int = 10**9) -> Any:
    return Meta(ge=lowest, le=highest, description=f"a whole number from {lowest} to {highest:,}")


# A description completes the sentence "Give …".
_Count: TypeAlias = Annotated[int, _whole(1)]
_CountOrZero: TypeAlias = Annotated[int, _whole(0)]
_Seconds: TypeAlias = Annotated[
    float, Meta(gt=0, le=1e6, description="a positive number of seconds, at most 1,000,000")
]
_Percent: TypeAlias = Annotated[float, Meta(ge=0, le=1e9, description="a percentage, 0 or more")]


class CaseQuery(Struct, frozen=True, kw_only=True):
    """The options that select cases."""

    regex: str | None = None
    exclude: str | None = None
    source: Annotated[Literal["builtin", "node"], Meta(description="builtin or node")] | None = None
    mode: Annotated[Literal["test", "benchmark"], Meta(description="test or benchmark")] = "test"
    include_big: bool = False
    paths: tuple[str, ...] = ()
    # Commas part the names of dimensions that are tied.
    dims: dict[str, tuple[int, ...]] = {}


class KnownFailure(Struct, frozen=True):
    pattern: str
    reason: str
    # The selected cases that the pattern matches.
    cases: tuple[str, ...] = ()


class RunOptions(Struct, frozen=True, kw_only=True):
    """The options of `backend`. The broker is not among them: its URL may hold a password."""

    query: CaseQuery = CaseQuery()
    repeat: _Count | None = None
    warmup: _CountOrZero | None = None
    max_repeat_time: _Seconds | None = None
    # None leaves it to `timeout_for`.
    timeout: _Seconds | None = None
    save_models: str | None = None
    kernel: str | None = None
    dtype: str | None = None
    # Several, parted by commas, are the sets.
    impl: str | None = None
    # As the user named them. The subject has copies, which are what is measured.
    plugins: tuple[str, ...] = ()
    # Besides `default`: the kernel's if one is named, and otherwise the subject's options.
    parameters: Axes = {}
    criterion: str = "median-speedup"
    rounds: Annotated[int, _whole(1, 1000)] = 1
    confirm: bool = True
    # Gains and losses below this many percent are not called one.
    noise_floor: _Percent = 2.0
    # The most time that confirmation spends on a descriptor, once it has its fewest rounds.
    confirm_seconds: _Seconds = 20.0
    search: Annotated[Literal["grid", "halving"], Meta(description="grid or halving")] = "grid"
    # One descriptor for each combination. Empty means the default, or on a farm any.
    threads: tuple[_Count, ...] = ()
    isa: tuple[str, ...] = ()
    max_tasks_per_child: _CountOrZero = 0
    runtime: Runtime = NATIVE_RUNTIME
    against: tuple[Runtime, ...] = ()
    fail_on_regression: _Percent | None = None
    cpus: tuple[str, ...] = ()
    min_cases: _Count = 1
    strict: bool = False
    known_failures: str | None = None
    cold_cache: bool = False
    profile: bool = False
    # Absolute paths: the reports, and the profiles as a Chrome trace.
    outputs: tuple[str, ...] = ()
    trace: str | None = None
    labels: dict[str, str] = {}

    @property
    def runtimes(self) -> tuple[Runtime, ...]:
        """The subject, which is tuned and judged, and then its peers."""
        return (self.runtime, *self.against)

    def timeout_for(self, case: CaseRef) -> float:
        return self.timeout or (_OWN_CASE_TIMEOUT if case.source == "user" else TIMEOUT)


class Target(Struct, frozen=True, kw_only=True):
    """A descriptor, with all that resolves differently from one to the next."""

    cpu: CpuDescriptor
    limits: Limits
    # Baseline first. An untuned run has one empty set.
    sets: tuple[Parameters, ...] = ({},)
    # The values of its workers' tuning cache, by `schema_key`.
    tuning: dict[str, KernelValues] = {}
    # On a farm, only workers with these among their `traits` get its tasks.
    traits: dict[str, str] = {}


class RunPlan(Struct, frozen=True, kw_only=True):
    """Fixed before the first measurement; `resume` continues from it."""

    run_id: str
    # ISO 8601, UTC.
    started_at: str
    options: RunOptions
    cases: tuple[CaseRef, ...]
    targets: tuple[Target, ...]
    tuned: TunedKernel | None = None
    known_failures: tuple[KnownFailure, ...] = ()
    # The cases on which plug-ins must be right before their speed counts.
    vetting: tuple[CaseRef, ...] = ()
    # Without credentials; None for the embedded pool.
    broker: str | None = None
    versions: dict[str, str] = {}
    collection_seconds: float = 0.0
    # The user's, over those of the git checkout.
    labels: dict[str, str] = {}

    @property
    def runtimes(self) -> tuple[Runtime, ...]:
        return self.options.runtimes

    @property
    def subject(self) -> str:
        """The label of the runtime that is tuned and judged."""
        return self.options.runtime.label

    @property
    def is_tuned(self) -> bool:
        return self.tuned is not None or bool(self.options.parameters)

    @property
    def timeout(self) -> float:
        """The longest of the cases' time limits."""
        return max(map(self.options.timeout_for, self.cases), default=TIMEOUT)

    def limits(self, target: Target, case: CaseRef) -> Limits:
        timeout = target.limits.timeout if self.options.timeout else self.options.timeout_for(case)
        return structs.replace(target.limits, timeout=timeout)

    def runtimes_of(self, set_index: int) -> tuple[Runtime, ...]:
        """Sets vary the subject alone, so peers are measured beside the baseline only."""
        return self.runtimes[:1] if set_index else self.runtimes


class Findings(Struct, kw_only=True):
    """What a run has learnt beyond its measurements. Dictionaries are by descriptor id."""

    # Indices of the sets that the search dropped; an entry means that the search has ended.
    pruned: dict[str, list[int]] = {}
    confirmations: dict[str, Confirmation] = {}
    warnings: list[str] = []
    total_seconds: float = 0.0
    finished: bool = False
