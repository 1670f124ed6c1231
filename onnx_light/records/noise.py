"""The signs that a row's times were disturbed, each as one fixed sentence with its remedy."""

__all__ = [
    "BUSY",
    "FEW_SAMPLES",
    "HIGH_SPREAD",
    "NEAR_RESOLUTION",
    "NOISE_SIGNS",
    "PREEMPTED",
    "SCALING",
    "STOLEN",
    "THROTTLED",
]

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

# Causes before their symptoms.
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
