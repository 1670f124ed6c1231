"""What the search and the confirmation share: steps that depend on earlier measurements.

Their decisions follow from stored measurements alone, never from the clock. A resumed run
therefore retraces its steps, finds them measured, and goes on where it stopped.
"""

from collections.abc import Generator, Mapping, Sequence
from statistics import median
from typing import TypeAlias, TypeVar

from onnx_light.records.task import Limits, Measurement, Stage, Task
from onnx_light.sweep.collector import Collector

__all__ = ["Outcomes", "Steps", "latency_of", "run_steps", "shared_limits"]

_Result = TypeVar("_Result")

# For each task, the measurements of its trials by set index.
Outcomes: TypeAlias = list[dict[int, Measurement]]
# Yields the tasks of each step, and is sent their outcomes.
Steps: TypeAlias = Generator[list[Task], Outcomes, _Result]


def run_steps(
    collector: Collector, steps: Mapping[str, Steps[_Result]], stage: Stage, label: str
) -> Generator[tuple[str, _Result], None, None]:
    """Advance every descriptor's steps side by side; yield each one's result as it ends."""
    outcomes: dict[str, Outcomes | None] = dict.fromkeys(steps)
    while True:
        tasks = {}
        for cpu_id, outcome in outcomes.items():
            try:
                tasks[cpu_id] = (
                    next(steps[cpu_id]) if outcome is None else steps[cpu_id].send(outcome)
                )
            except StopIteration as end:
                yield cpu_id, end.value
        if not tasks:
            return
        total = sum(map(len, tasks.values()))
        collector.measure(tasks, total, label)
        stored = collector.measurements(stage)
        outcomes = {
            cpu_id: [{t.cell.set_index: stored[t.cell] for t in task.trials} for task in of_cpu]
            for cpu_id, of_cpu in tasks.items()
        }


def shared_limits(usual: Limits, sets: int, repeat: int, seconds: float) -> Limits:
    """For `sets` sets that take turns in one process, each for at most about `seconds`."""
    return Limits(
        repeat=repeat,
        warmup=max(1, repeat // 5),
        max_repeat_time=seconds,
        # Each set keeps the time that it would have had in a process of its own.
        timeout=min(sets * (usual.timeout + 2 * seconds), 1e9),
        fit_timeout=True,
    )


def latency_of(measurement: Measurement) -> float | None:
    samples: Sequence[float] = measurement.iteration_seconds
    return (median(samples) or None) if measurement.status == "completed" and samples else None
