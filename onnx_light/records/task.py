"""What travels to a worker, and what comes back."""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta, Struct

from onnx_light.records.cpu import runtime_key
from onnx_light.records.farm import Attachment, Digest
from onnx_light.records.profile import Peak, Step

__all__ = [
    "DEFAULT",
    "FAILURES",
    "NATIVE",
    "NATIVE_RUNTIME",
    "PROTOCOL_VERSION",
    "Axes",
    "CaseRef",
    "Cell",
    "KernelValues",
    "Limits",
    "Measurement",
    "Parameters",
    "Runtime",
    "Shapes",
    "Stage",
    "Status",
    "Task",
    "TaskResult",
    "Trial",
    "TunedKernel",
    "Variant",
]

PROTOCOL_VERSION = 2

NATIVE = "native"
# As a value, it leaves an option unset.
DEFAULT = "default"

Status: TypeAlias = Literal[
    "completed", "mismatch", "timeout", "crashed", "error", "unsupported", "pruned", "pending"
]
FAILURES: frozenset[Status] = frozenset({"mismatch", "crashed", "error"})

# Only `grid` cells become rows; `screen` feeds the halving search, `confirm` the verdict,
# `recheck` the regression gate, and `vet` the trust in a plug-in.
Stage: TypeAlias = Literal["grid", "screen", "confirm", "recheck", "vet"]
KernelValues: TypeAlias = dict[str, int]
# A kernel's values, or a runtime's options.
Parameters: TypeAlias = dict[str, int | str]
# The values to try for each of them.
Axes: TypeAlias = dict[str, tuple[int | str, ...]]
# One object per data set. A sequence has a list of shapes and an empty optional has null.
Shapes: TypeAlias = list[dict[str, list[int | list[int] | None] | None]]

_Identifier: TypeAlias = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,127}\Z")]
_Seconds: TypeAlias = Annotated[float, Meta(ge=0, le=1e9)]


class Variant(Struct, frozen=True, kw_only=True):
    """How a case is derived from a built-in one."""

    template: str
    # Each dimension that changes, by its size in the template.
    sizes: dict[int, Annotated[int, Meta(ge=1)]] = {}
    # The new type of input number `key_input` (-1: the output) and of those that must match it.
    element_type: str | None = None
    key_input: int = 0
    opset: int | None = None


class CaseRef(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Enough to find a case and to list it, without any of its data."""

    name: str
    source: Literal["builtin", "node", "user"]
    kind: Literal["node", "model"] = "node"
    tag: str = ""
    operators: tuple[str, ...] = ()
    # A user's case: where it lies on this machine, and the hash under which its files travel.
    path: str | None = None
    bundle: Digest | None = None
    # The sizes that --dim gave, and those of the case's other named dimensions.
    dims: dict[str, int] = {}
    other_dims: dict[str, int] = {}
    # The name without the point, if `name` has one, as in `gemm[M=1]`.
    base_name: str | None = None
    variant: Variant | None = None

    @property
    def family(self) -> str:
        """The name that all points of a case share."""
        return self.base_name or self.name


class Limits(Struct, frozen=True, kw_only=True):
    """When a phase ends and when its process is killed."""

    repeat: Annotated[int, Meta(ge=1)]
    warmup: Annotated[int, Meta(ge=0)]
    max_repeat_time: _Seconds
    timeout: _Seconds
    # The user set no phase limit, so phases end early enough to beat the timeout.
    fit_timeout: bool


class Runtime(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Something that runs models, and how it is set up."""

    # Unique within a run. Cells and rows name their runtime by it.
    label: str
    # A built-in adapter, or the path of the user's.
    name: str
    # A key among the environments that a worker declares, never a program to run. The embedded
    # pool declares each interpreter under its path.
    environment: str | None = None
    options: Parameters = {}
    # The text of a user's adapter, so that workers and a resumed run use the same one.
    source: str | None = None
    plugins: tuple[Attachment, ...] = ()

    @property
    def is_ours(self) -> bool:
        """Whether it is some build of our own kernels."""
        return self.name == NATIVE

    @property
    def is_this_build(self) -> bool:
        return self.is_ours and self.environment is None

    @property
    def brings_code(self) -> bool:
        return self.source is not None or bool(self.plugins)

    @property
    def requirement(self) -> str | None:
        """What must be installed, as workers list it. A user's adapter comes with the task."""
        return None if self.source is not None else runtime_key(self.name, self.environment)


NATIVE_RUNTIME = Runtime(label=NATIVE, name=NATIVE)


class TunedKernel(Struct, frozen=True):
    kernel: str
    element_type: str
    implementation: str = "portable"
    # Whether the plug-ins have other kernels too, which the set with our own must then load.
    among_others: bool = False


class Cell(Struct, frozen=True, array_like=True):
    """The key of one measurement within a run."""

    case: str
    set_index: int
    cpu_id: str
    runtime: str = NATIVE
    stage: Stage = "grid"
    round: int = 0


class Trial(Struct, frozen=True):
    cell: Cell
    # Values of the tuned kernel if the task has one, and otherwise options of the runtime.
    parameters: Parameters = {}
    runtime: Runtime = NATIVE_RUNTIME


class Task(Struct, frozen=True, kw_only=True):
    """Trials of one case that run back to back on the same cores, so that they pair up."""

    protocol: int = PROTOCOL_VERSION
    # Follows from the first cell, so a resubmitted task keeps it.
    id: _Identifier
    run_id: _Identifier
    case: CaseRef
    trials: Annotated[tuple[Trial, ...], Meta(min_length=1)]
    limits: Limits
    tuned: TunedKernel | None = None
    # By `schema_key`: the tuning cache as the run found it. No measurement reads the file.
    tuning: dict[str, KernelValues] = {}
    # Candidates are checked against these values' outputs when the case has no expected ones.
    baseline: Parameters = {}
    # Zero is the case's usual data; generated cases give other data for other seeds.
    seed: int = 0
    # The labels of all the run's runtimes, the subject first.
    lineup: tuple[str, ...] = (NATIVE,)
    # Trials run one after the other, unless this is set: then they are set up together, on the
    # same inputs, and their iterations take turns.
    interleaved: bool = False
    # Time through the Python call, which is the only way to treat another runtime alike.
    time_python_call: bool = False
    return_model: bool = False
    cold_cache: bool = False
    profile: bool = False

    @property
    def cpu_id(self) -> str:
        return self.trials[0].cell.cpu_id

    @property
    def compares_runtimes(self) -> bool:
        return len({trial.cell.runtime for trial in self.trials}) > 1

    def needs_guest(self, runtime: Runtime) -> bool:
        """Beside a peer even this build does, so that the processes of all are alike."""
        return not runtime.is_this_build or len(self.lineup) > 1


class Measurement(Struct, kw_only=True, omit_defaults=True):
    """One cell's outcome. A process that was stopped leaves what it knew by then."""

    cell: Cell
    status: Status
    error: str | None = None
    verified: bool | None = None
    # `expected`, or the label of the runtime whose outputs these were compared with.
    verified_against: str | None = None
    # The worst output's RMS of the difference ÷ RMS of the expected.
    output_error: float | None = None
    # Of a tuned set that had nothing else to be compared with. Alone, it proves nothing.
    agrees_with_baseline: bool = False
    # As the measuring process saw it.
    runtime_version: str | None = None
    # Of one iteration, counted from the shapes.
    flops: int | None = None
    bytes: int | None = None
    items: int | None = None
    profile: list[Step] | None = None
    peak: Peak | None = None
    uses_kernel: bool | None = None
    # How many nodes ran on a plug-in; if the case failed, how many were to. Null without one.
    plugin_nodes: int | None = None
    # In a tuned run, the pieces of work that one iteration handed to threads; 0 if it ran on one.
    parallel_tasks: int | None = None
    input_shapes: Shapes | None = None
    case_hash: str | None = None
    materialization_seconds: _Seconds | None = None
    setup_seconds: _Seconds | None = None
    warmup_seconds: _Seconds | None = None
    total_seconds: _Seconds | None = None
    iteration_seconds: list[_Seconds] = []
    # The median through the Python call, when the task asked for it.
    call_seconds: _Seconds | None = None
    host: str | None = None
    pid: int | None = None
    cores: list[int] = []
    peak_rss_bytes: int | None = None
    warnings: list[str] = []


class TaskResult(Struct, frozen=True, kw_only=True):
    task_id: _Identifier
    run_id: _Identifier
    measurements: list[Measurement]
    model: bytes | None = None
