"""One fixed piece of work, by which hosts that share a descriptor are compared."""

from onnx_light.measure.slot import Slot
from onnx_light.measure.supervisor import run_task
from onnx_light.records.task import CaseRef, Cell, Limits, Task, Trial

__all__ = ["probe_speed"]

# Compute-bound, so it follows the clock and not the neighbours' memory traffic.
_CASE = CaseRef(name="test_cc_gemm_benchmark", source="builtin")
_LIMITS = Limits(repeat=20, warmup=2, max_repeat_time=0.2, timeout=10, fit_timeout=True)


def probe_speed(cores: tuple[int, ...], isa: str, cpu_id: str) -> float | None:
    """The best iteration, which other load disturbs least; None if the probe failed."""
    trial = Trial(Cell(_CASE.name, 0, cpu_id))
    task = Task(id="probe", run_id="probe", case=_CASE, trials=(trial,), limits=_LIMITS)
    (measurement,) = run_task(task, Slot(cores, isa)).measurements
    return min(measurement.iteration_seconds, default=None)
