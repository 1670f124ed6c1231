"""The real collector and store, over an executor whose timings a test dictates."""

import random
from types import SimpleNamespace

from onnx_light.records.cpu import CpuDescriptor
from onnx_light.records.run import RunOptions, RunPlan, Target
from onnx_light.records.task import CaseRef, Limits, Measurement, TaskResult, TunedKernel
from onnx_light.store.run_store import RunStore
from onnx_light.sweep.collector import Collector
from onnx_light.sweep.execution import run_stages
from onnx_light.sweep.observer import Observer

THRESHOLD = "parallel.minimum_elements"
PROCESS_SECONDS = 0.02


def fake_cpu(cpu_id="cpu", threads=2):
    return CpuDescriptor(
        id=cpu_id,
        model_name=cpu_id,
        vendor="test",
        architecture="x86_64",
        logical_cores=2,
        physical_cores=2,
        isa="baseline",
        threads=threads,
    )


class FakeFarm:
    """`timing(cell)` gives a cell's true latency in seconds, or the status with which it fails.

    Each trial of each process is off by a factor of its own (`noise`, a standard deviation), the
    machine slows by `drift` with every process, and the first plan of a process gains `head_start`.
    Cases whose names begin with `other` do not use the tuned kernel.
    """

    def __init__(self, timing, *, noise=0.0, drift=0.0, head_start=0.0, seed=0):
        self.timing, self.noise, self.drift, self.head_start = timing, noise, drift, head_start
        self.random = random.Random(seed)
        self.slowdown = 1.0
        self.tasks = []
        self.seconds = {"grid": 0.0, "screen": 0.0, "confirm": 0.0}
        self.interrupt_after = None

    def sweep(self, folder, *, sets=2, cases=("a",), cpus=("cpu",), **options):
        """The report of a run. Called again with the same folder, it resumes that run."""
        path = folder / "run.sqlite"
        plan = _plan(sets, cases, cpus, RunOptions(**options))
        store = RunStore(path) if path.exists() else RunStore.create(path, plan)
        try:
            collector = Collector(store, SimpleNamespace(is_farm=False), Observer())
            collector._dispatcher = self
            run_stages(collector)
            store.findings.finished = True
            return collector.report()
        finally:
            store.close()

    def tasks_of(self, stage):
        return [task for task in self.tasks if task.trials[0].cell.stage == stage]

    def run(self, tasks):
        results = []
        for task in (task for queue in tasks.values() for task in queue):
            if len(self.tasks) == self.interrupt_after:
                yield results
                raise KeyboardInterrupt
            self.tasks.append(task)
            processes = [task.trials] if task.interleaved else [[t] for t in task.trials]
            measured = [m for trials in processes for m in self._process(task, trials)]
            results.append(TaskResult(task_id=task.id, run_id=task.run_id, measurements=measured))
        yield results

    def _process(self, task, trials):
        self.slowdown *= 1 + self.drift
        outcomes = [self.timing(trial.cell) for trial in trials]
        fatal = next((o for o in outcomes if o in ("timeout", "crashed")), None)
        measurements, seconds = [], PROCESS_SECONDS
        for trial, outcome in zip(trials, outcomes, strict=True):
            uses_kernel = not trial.cell.case.startswith("other")
            measurement = Measurement(cell=trial.cell, status="completed", uses_kernel=uses_kernel)
            if fatal or isinstance(outcome, str):
                measurement.status, measurement.error = fatal or outcome, "It went wrong."
            else:
                latency = outcome * self.slowdown * self.random.lognormvariate(0, self.noise)
                latency /= 1 if measurements else 1 + self.head_start
                measurement.iteration_seconds = [latency] * task.limits.repeat
                measurement.warmup_seconds = latency * task.limits.warmup
                seconds += latency * (task.limits.repeat + task.limits.warmup)
            measurements.append(measurement)
        for measurement in measurements:
            measurement.total_seconds = seconds
        self.seconds[trials[0].cell.stage] += seconds
        return measurements


def _plan(sets, cases, cpus, options):
    limits = Limits(repeat=20, warmup=4, max_repeat_time=1, timeout=2, fit_timeout=True)
    values = tuple({THRESHOLD: index + 1} for index in range(sets))
    return RunPlan(
        run_id="fake",
        started_at="",
        options=options,
        cases=tuple(CaseRef(name=name, source="builtin", operators=("Abs",)) for name in cases),
        targets=tuple(Target(cpu=fake_cpu(cpu), limits=limits, sets=values) for cpu in cpus),
        tuned=TunedKernel("Abs", "FLOAT"),
    )
