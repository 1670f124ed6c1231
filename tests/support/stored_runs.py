"""Plans and measurements with known values, for tests that need no process."""

from onnx_light.records.run import RunOptions, RunPlan, Target
from onnx_light.records.task import CaseRef, Cell, Limits, Measurement, Runtime
from support.sample_reports import cpu

CPU = cpu()
LIMITS = Limits(repeat=3, warmup=1, max_repeat_time=1.0, timeout=2.0, fit_timeout=True)


def make_plan(names=("a", "b"), sets=({},), options=None, cpus=(CPU,), peers=(), **fields):
    defaults = {"run_id": "20260101-000000-0000abcd", "started_at": "2026-01-01T00:00:00+00:00"}
    return RunPlan(
        options=RunOptions(
            against=tuple(Runtime(label=p, name=p) for p in peers), **(options or {})
        ),
        cases=tuple(CaseRef(name=name, source="builtin", operators=("Not",)) for name in names),
        targets=tuple(Target(cpu=each, limits=LIMITS, sets=tuple(sets)) for each in cpus),
        **(defaults | fields),
    )


def measured(name, samples=(1.0,), *, status="completed", set_index=0, round=0, **fields):
    cell = Cell(
        name, set_index, fields.pop("cpu_id", CPU.id), fields.pop("runtime", "native"), round=round
    )
    seconds = list(samples) if status in ("completed", "mismatch") else []
    defaults = {"case_hash": "h", "verified": status == "completed"}
    return Measurement(cell=cell, status=status, iteration_seconds=seconds, **(defaults | fields))
