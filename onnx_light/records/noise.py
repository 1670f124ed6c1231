"""What a row's warnings say in fixed words, so that a report can sum them up."""

__all__ = [
    "BUSY",
    "CHECKED_BY_NODE",
    "FEW_SAMPLES",
    "HIGH_SPREAD",
    "NEAR_RESOLUTION",
    "NOISE_SIGNS",
    "PREEMPTED",
    "SCALING",
    "STOLEN",
    "THROTTLED",
]

# How a note begins that is no cause for concern.
CHECKED_BY_NODE = "Checked node by node against onnxruntime as well"

FEW_SAMPLES = "Fewer than 5 samples were taken: raise --repeat, --max-repeat-time or --timeout."
HIGH_SPREAD = (
    "The samples spread widely (their middle half spans over 30% of the median):"
    " raise --warmup and --repeat, or use --rounds."
)
NEAR_RESOLUTION = (
    "The times are close to the clock's resolution: compare larger inputs, with --mode benchmark."
)
PREEMPTED = (
    "Other processes took the measuring cores for over 10% of the time:"
    " stop them, or measure on cores that they do not use."
)
STOLEN = (
    "The hypervisor took over 5% of the measuring cores' time (steal):"
    " use a dedicated machine, or use --rounds."
)
THROTTLED = "The cgroup's CPU quota throttled the measurement: raise the quota or lower --threads."
BUSY = "The machine is busy, with more runnable threads than CPUs: measure when it is idle."
SCALING = (
    "CPU frequency scaling was at work during the measurement: select the performance governor"
    " (cpupower frequency-set -g performance)."
)

# That times were disturbed: causes before their symptoms.
NOISE_SIGNS = (
    THROTTLED,
    PREEMPTED,
    STOLEN,
    BUSY,
    SCALING,
    FEW_SAMPLES,
    HIGH_SPREAD,
    NEAR_RESOLUTION,
)
