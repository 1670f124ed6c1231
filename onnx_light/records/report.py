"""The report. Field names and their order are public: CSV, XLSX and JSON follow them."""

from typing import Literal, TypeAlias

from msgspec import Struct

from onnx_light.records.comparison import Comparison
from onnx_light.records.cpu import CpuDescriptor
from onnx_light.records.plugin import PluginSummary
from onnx_light.records.profile import Peak, Step
from onnx_light.records.task import NATIVE, Parameters, Shapes, Status

__all__ = [
    "REPORT_SCHEMA_VERSION",
    "Among",
    "BestAlong",
    "BestRange",
    "Confirmation",
    "Interval",
    "PeerSummary",
    "Report",
    "Row",
    "RuntimeInfo",
    "SetMetrics",
    "TuningComparison",
    "Verdict",
    "Winner",
]

REPORT_SCHEMA_VERSION = 1

Interval: TypeAlias = tuple[float, float]
Among: TypeAlias = Literal["runtime", "descriptor", "model"]
Verdict: TypeAlias = Literal["faster", "slower", "inconclusive", "baseline"]


class Row(Struct, kw_only=True):
    """One case under one parameter set, on one CPU descriptor and runtime."""

    name: str
    kind: str = "node"
    tag: str = ""
    status: Status
    timed_out: bool = False
    error: str | None = None
    parameter_name: str | None = None
    parameter_value: str | None = None
    baseline_value: str | None = None
    speedup: float | None = None
    data_sets: int | None = None
    input_shapes: Shapes | None = None
    model_path: str | None = None
    mode: str = "test"
    repeat: int | None = None
    warmup: int | None = None
    max_repeat_time: float | None = None
    timeout_seconds: float | None = None
    collection_seconds: float | None = None
    # Over several rounds the phases are summed and the samples are joined.
    materialization_seconds: float | None = None
    setup_seconds: float | None = None
    warmup_seconds: float | None = None
    run_seconds: float | None = None
    mean_seconds: float | None = None
    min_seconds: float | None = None
    max_seconds: float | None = None
    total_seconds: float | None = None
    iteration_seconds: list[float] = []
    # The row's latency: the median of `round_seconds`.
    median_seconds: float | None = None
    p95_seconds: float | None = None
    stdev_seconds: float | None = None
    verified: bool | None = None
    parameters: Parameters = {}
    uses_kernel: bool | None = None
    operators: list[str] = []
    runtime: str = NATIVE
    speedup_vs_peer: float | None = None
    cpu_id: str
    host: str | None = None
    pid: int | None = None
    cores: list[int] = []
    peak_rss_bytes: int | None = None
    case_hash: str | None = None
    warnings: list[str] = []
    # The position of `parameters` in the descriptor's `values`; 0 is the baseline.
    set_index: int = 0
    # Each round's median iteration, in round order: the independent evidence.
    round_seconds: list[float] = []
    speedup_interval: Interval | None = None
    # The median time through the Python call, from which the ratio to onnxruntime is taken.
    call_seconds: float | None = None
    round_call_seconds: list[float] = []
    speedup_vs_peer_interval: Interval | None = None
    # The reason given in the known-failures file, if this row failed and is listed there.
    known_failure: str | None = None
    # In a tuned run, the pieces of work that one iteration handed to threads; 0 if it ran on one.
    parallel_tasks: int | None = None
    # `expected`, or the label of the runtime whose outputs these were compared with.
    verified_against: str | None = None
    # The worst output's RMS of the difference ÷ RMS of the expected.
    output_error: float | None = None
    # The point on the swept axes, and the case's name without it.
    dims: dict[str, int] = {}
    base_name: str | None = None
    # On the subject's rows: each peer's time ÷ this row's, by the peer's label.
    speedups_vs_peers: dict[str, float] = {}
    speedups_vs_peers_intervals: dict[str, Interval] = {}
    # Of one iteration, counted from the shapes. A multiply-add is 2; `items` is the batch.
    flops: int | None = None
    bytes: int | None = None
    items: int | None = None
    p99_seconds: float | None = None
    # In execution order; null without `--profile`.
    profile: list[Step] | None = None
    peak: Peak | None = None
    # `flops`, `bytes` and `items` ÷ `median_seconds`. Giga is 10⁹.
    gflops_per_second: float | None = None
    gbytes_per_second: float | None = None
    items_per_second: float | None = None
    source: Literal["builtin", "node", "user"] | None = None
    # How many nodes ran on a plug-in; null without one.
    plugin_nodes: int | None = None

    @property
    def family(self) -> str:
        """The name that all points of a case share."""
        return self.base_name or self.name

    @property
    def is_timed(self) -> bool:
        return self.status == "completed" and min(self.round_seconds, default=0) > 0


class RuntimeInfo(Struct, frozen=True, kw_only=True):
    """A runtime as the measuring machine saw it."""

    label: str
    name: str
    version: str = ""
    options: dict[str, int | str] = {}


class SetMetrics(Struct, kw_only=True):
    """One parameter set, over the cases that use the tuned kernel."""

    parameters: Parameters
    selected: bool = False
    timed_out: bool = False
    average: float | None = None
    sum: float | None = None
    median: float | None = None
    max_latency: float | None = None
    average_speedup: float | None = None
    median_speedup: float | None = None
    max_speedup: float | None = None
    # Of the criterion's speedup, when there are rounds enough.
    speedup_interval: Interval | None = None
    pruned: bool = False


class Confirmation(Struct, kw_only=True):
    """The selected set against the baseline, measured again."""

    speedup: float | None
    interval: Interval | None
    rounds: int
    # What was confirmed: ranking by another criterion may select something else.
    parameters: Parameters
    criterion: str
    verdict: Verdict
    cases: int = 0
    noise_floor: float = 2.0
    # Why there is no interval, or what else limits the verdict.
    note: str | None = None
    # For a runtime's options, the lines of Python that set them.
    code: str | None = None


class BestRange(Struct, kw_only=True):
    """A stretch of an axis on which one set is the best."""

    first: int
    last: int
    parameters: Parameters
    # Over the baseline, as the geometric mean of the stretch's points.
    speedup: float | None = None
    interval: Interval | None = None


class BestAlong(Struct, kw_only=True):
    """Where the best set changes along one axis of a case, with its other dimensions fixed."""

    base_name: str
    axis: str
    fixed: dict[str, int] = {}
    ranges: list[BestRange]


class TuningComparison(Struct, kw_only=True):
    """All sets on one descriptor."""

    kernel: str
    element_type: str
    implementation: str
    criterion: str
    parameter_names: list[str]
    baseline_parameters: Parameters
    selected_parameters: Parameters | None
    verdict: Verdict | None = None
    confirmation: Confirmation | None = None
    values: list[SetMetrics]
    cases_using_kernel: int = 0
    # One plain sentence, and for a confirmed gain the command that persists it.
    advice: str = ""
    persist_command: str | None = None
    warnings: list[str] = []
    # The label of the tuned runtime. When its own options are tuned, `kernel` is empty.
    runtime: str = NATIVE
    # The lines of Python that apply the winner.
    apply_code: str | None = None
    best_along: list[BestAlong] = []


class Winner(Struct, kw_only=True):
    """The fastest of the rows that differ only in their runtime, descriptor or model."""

    among: Among
    # The winning row.
    name: str
    dims: dict[str, int] = {}
    runtime: str
    cpu_id: str
    # Runtimes' labels, descriptors' ids or models' names.
    fastest: str
    runner_up: str
    # The runner-up's time ÷ the winner's.
    lead: float
    interval: Interval | None = None
    # Whether it surely beats every other by the noise floor; null from a single round.
    beyond_noise: bool | None = None


class PeerSummary(Struct, kw_only=True):
    """The peer's time ÷ ours on one descriptor, over the baseline rows that both completed."""

    runtime: str
    cpu_id: str
    cases: int
    geometric_mean: float | None = None
    median: float | None = None
    worst: float | None = None
    worst_case: str | None = None
    # The peer's own rows by status.
    counts: dict[str, int] = {}
    # Of the geometric mean.
    interval: Interval | None = None
    worst_interval: Interval | None = None


class Report(Struct, kw_only=True):
    schema_version: int = REPORT_SCHEMA_VERSION
    run_id: str
    name_regex: str | None = None
    mode: str = "test"
    include_big: bool = False
    # Null where the descriptors' defaults differ; each row has its own.
    repeat: int | None = None
    warmup: int | None = None
    max_repeat_time: float = 1.0
    timeout_seconds: float = 2.0
    save_models: str | None = None
    selected: int = 0
    timed_out: int = 0
    counts: dict[str, int] = {}
    collection_seconds: float = 0.0
    total_seconds: float = 0.0
    versions: dict[str, str] = {}
    cpus: list[CpuDescriptor] = []
    cases: list[Row] = []
    tuning_comparison: TuningComparison | None = None
    tuning_by_cpu: dict[str, TuningComparison] = {}
    started_at: str = ""
    rounds: int = 1
    search: str = "grid"
    on_farm: bool = False
    strict: bool = False
    min_cases: int = 1
    peers: list[PeerSummary] = []
    # With `--against PYTHON`: the other build is A, and this one is B.
    build_comparison: Comparison | None = None
    warnings: list[str] = []
    # The run's exit code, and one sentence for each reason why it is not 0.
    exit_code: int = 0
    problems: list[str] = []
    # The subject first, then its peers.
    runtimes: list[RuntimeInfo] = []
    labels: dict[str, str] = {}
    cold_cache: bool = False
    winners: list[Winner] = []
    plugins: PluginSummary | None = None

    @property
    def subject(self) -> str:
        """The label of the runtime that is tuned and judged."""
        return self.runtimes[0].label if self.runtimes else NATIVE
