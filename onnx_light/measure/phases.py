"""The life of a measuring process: materialise, set up, warm up, measure, verify, profile."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from statistics import median

from onnx_light.adapters.harness.bench import Bench
from onnx_light.adapters.harness.wire import send
from onnx_light.cases.case import Case
from onnx_light.cases.identity import case_hash
from onnx_light.cases.loading import load_case
from onnx_light.cases.protos import all_nodes
from onnx_light.cases.saving import serialize_model
from onnx_light.cases.shapes import input_shapes
from onnx_light.cases.work.counts import case_work
from onnx_light.machine.descriptor import describe_cpu
from onnx_light.measure.caches import cache_sweeps
from onnx_light.measure.crosscheck import apply_verdict
from onnx_light.measure.engine import Engine
from onnx_light.measure.failures import describe_error
from onnx_light.measure.job import Job
from onnx_light.measure.journal import Entry, Journal, Phase
from onnx_light.measure.lifetime import cores_in_use, spread_threads
from onnx_light.measure.noise import NoiseWatch
from onnx_light.measure.profiles import describe_steps, profile_iterations
from onnx_light.measure.timing import Budget, Timer
from onnx_light.records.task import Measurement, Trial
from onnx_light.runtime.ceilings import measure_peak
from onnx_light.runtime.registry import resolve_isa
from onnx_light.verification import Side, Verdict, judge

__all__ = ["Phases"]

_KNOWN_DOMAINS = ("", "ai.onnx", "ai.onnx.ml", "com.microsoft")
_NOT_CAPPED = "--isa caps only our own kernels: this runtime used all that the CPU has."


@dataclass(frozen=True)
class _Contender:
    trial: Trial
    engine: Engine
    bench: Bench
    measurement: Measurement


def _count_plugin_nodes(case: Case, contender: _Contender, *, has_run: bool) -> None:
    if not contender.engine.has_plugins:
        return
    count = contender.bench.plugin_nodes(has_run)
    if count is None:
        # A runtime that cannot say has loaded the model, so something runs the nodes it lacks.
        defined = {*_KNOWN_DOMAINS, *(function.domain for function in case.model.functions)}
        count = sum(node.domain not in defined for node in all_nodes(case.model.graph.node))
    contender.measurement.plugin_nodes = count


class Phases:
    """A measurement stays `pending` until it is final; the watchdog explains those left so."""

    def __init__(self, job: Job, trials: Sequence[Trial]) -> None:
        self.job = job
        self.task = job.task
        self.trials = trials
        self.started = time.monotonic()
        self.measurements = [Measurement(cell=trial.cell, status="pending") for trial in trials]
        self.phase: Phase = "materialization"

    def run(self, journal: Journal) -> None:
        self.journal = journal
        self._record(pid=os.getpid(), cores=cores_in_use(os.getpid()))
        try:
            case, contenders = self._measure()
        except Exception as error:
            status, message = describe_error(error, self.phase)
            self._record(status=status, error=message, iteration_seconds=[], call_seconds=None)
            journal.write(Entry("done", self.measurements))
            return
        if self.trials[0].cell.stage == "grid":
            self._account(case, contenders[0])
        journal.write(Entry("done", self.measurements, self._model_to_return(case)))

    def _measure(self) -> tuple[Case, list[_Contender]]:
        with self._phase("materialization") as seconds:
            case = load_case(self.task.case, self.task.seed)
        self._record(materialization_seconds=seconds[0], input_shapes=input_shapes(case))
        budget = Budget.within(self.task.limits, self.started, seconds[0])
        # Now, not after the run: a faulty kernel may write to its inputs.
        self._record(case_hash=case_hash(case))
        with self._phase("setup"):
            pairs = zip(self.trials, self.measurements, strict=True)
            contenders = [self._set_up(case, *pair) for pair in pairs]
        try:
            self._time(contenders, budget)
        except (ValueError, RuntimeError) as error:
            # Made-up inputs may be what the model refuses.
            if case.advice and not isinstance(error, NotImplementedError):
                raise RuntimeError(f"{str(error).rstrip('. ')}. {case.advice}") from None
            raise
        for contender in contenders:
            self._note_kernel_use(contender)
            contender.measurement.cores = cores_in_use(contender.engine.pid)
            # Before verifying, which may open the model many more times.
            contender.measurement.peak_rss_bytes = contender.bench.peak_bytes()
        with self._phase("verification"):
            self._verify(case, contenders)
            for contender in contenders:
                _count_plugin_nodes(case, contender, has_run=True)
        return case, contenders

    def _set_up(self, case: Case, trial: Trial, measurement: Measurement) -> _Contender:
        engine = self.job.engine(trial.runtime, trial.parameters)
        measurement.runtime_version = engine.version
        if not trial.runtime.is_ours and self.job.slot.isa != resolve_isa(None):
            measurement.warnings.append(_NOT_CAPPED)
        bench = engine.open_case(case)
        feeds = [data_set.inputs for data_set in case.data_sets]
        measurement.setup_seconds = bench.bind(feeds, self.task.time_python_call)
        measurement.pid = engine.pid
        contender = _Contender(trial, engine, bench, measurement)
        self._note_kernel_use(contender)
        _count_plugin_nodes(case, contender, has_run=False)
        return contender

    def _time(self, contenders: list[_Contender], budget: Budget) -> None:
        benches, cores = [contender.bench for contender in contenders], self.job.slot.cores
        timer = Timer(benches, budget, cold=self.task.cold_cache)
        with self._phase("warm-up"):
            timer.warm_up()
        self._record(warmup_seconds=timer.warmup_seconds)
        for contender in contenders:
            spread_threads(contender.engine.pid, cores)

        with self._phase("measurement"):
            for bench in benches if self.task.cold_cache else ():
                bench.keep_cold(cache_sweeps(cores))
            watch = NoiseWatch(cores, pid=contenders[0].engine.pid)
            before = list(map(self._parallel_tasks, contenders))
            runs = timer.measure()
            for contender, earlier, samples in zip(contenders, before, runs, strict=True):
                measurement = contender.measurement
                measurement.iteration_seconds = samples
                measurement.warmup_seconds = timer.warmup_seconds
                measurement.warnings += watch.warnings(samples)
                if self.task.time_python_call:
                    measurement.call_seconds = median(samples)
                if earlier is not None and (iterations := timer.iterations_behind(samples)):
                    handed_out = (self._parallel_tasks(contender) or 0) - earlier
                    measurement.parallel_tasks = handed_out // iterations

    def _verify(self, case: Case, contenders: list[_Contender]) -> None:
        has_expected = any(data_set.expected is not None for data_set in case.data_sets)

        @cache
        def baseline() -> Side:
            engine = self.job.engine(self.trials[0].runtime, self.task.baseline)
            bench = engine.open_case(case)
            outputs = [bench.run(data_set.inputs) for data_set in case.data_sets]
            return Side("the baseline", outputs, engine.open_model)

        for contender in contenders:
            runtime, verdict = contender.trial.runtime, Verdict(None)
            open_model = contender.engine.open_model
            if has_expected:
                outputs = contender.bench.outputs()
                verdict = judge(case, outputs, open_model, may_saturate=not runtime.is_ours)
            elif contender.trial.cell.set_index:
                against = judge(case, contender.bench.outputs(), open_model, baseline())
                contender.measurement.agrees_with_baseline = bool(against.verified)
                if against.verified is False:
                    verdict = replace(against, against=runtime.label)
            elif self.task.compares_runtimes:
                with self.job.outputs_file(runtime.label).open("wb") as file:
                    send(file, contender.bench.outputs())
            apply_verdict(contender.measurement, verdict)

    def _account(self, case: Case, contender: _Contender) -> None:
        """Count the work, and profile it. Neither can change the measurement."""
        measurement, has_expected = contender.measurement, case.data_sets[0].expected is not None
        measurement.warnings += filter(None, [case.note])
        try:
            with self._phase("profiling"):
                if contender.trial.cell.round == 0:
                    work = case_work(case, None if has_expected else contender.bench.outputs())
                    measurement.flops, measurement.bytes, measurement.items = work
                if self.task.profile:
                    self._profile(case, contender)
        except Exception as error:
            measurement.warnings.append(f"No profile: {describe_error(error, self.phase)[1]}")

    def _profile(self, case: Case, contender: _Contender) -> None:
        measurement, slot = contender.measurement, self.job.slot
        iterations = profile_iterations(median(measurement.iteration_seconds))
        if (steps := contender.bench.profile(iterations, str(self.job.folder))) is None:
            raise RuntimeError("its adapter has no profile().")
        measurement.profile = describe_steps(case, steps)
        if contender.trial.cell.round == 0:
            isa = slot.isa if contender.trial.runtime.is_ours else resolve_isa(None)
            measurement.peak = measure_peak(describe_cpu(isa, len(slot.cores)))

    def _model_to_return(self, case: Case) -> bytes | None:
        subject = self.measurements[0]
        wanted = self.task.return_model and subject.cell.runtime == self.task.lineup[0]
        if not wanted or subject.status != "completed":
            return None
        try:
            with self._phase("saving"):
                return serialize_model(case)
        except Exception as error:
            subject.warnings.append(
                f"The model was not saved: {describe_error(error, 'saving')[1]}"
            )
            return None

    def _is_tuned(self, contender: _Contender) -> bool:
        return bool(self.task.tuned) and contender.trial.cell.runtime == self.task.lineup[0]

    def _note_kernel_use(self, contender: _Contender) -> None:
        if (tuned := self.task.tuned) and self._is_tuned(contender):
            used = contender.bench.ask("kernels_used")
            contender.measurement.uses_kernel = (tuned.kernel, tuned.element_type) in used

    def _parallel_tasks(self, contender: _Contender) -> int | None:
        return contender.bench.ask("parallel_tasks") if self._is_tuned(contender) else None

    @contextmanager
    def _phase(self, phase: Phase) -> Iterator[list[float]]:
        """Announce a phase; the yielded list gets its duration."""
        self.phase = phase
        self.journal.write(Entry(phase, self.measurements))
        seconds: list[float] = []
        start = time.perf_counter()
        yield seconds
        seconds.append(time.perf_counter() - start)

    def _record(self, **fields: object) -> None:
        for measurement in self.measurements:
            for name, value in fields.items():
                setattr(measurement, name, value)
