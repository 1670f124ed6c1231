"""The life of a measuring process: materialise, set up, warm up, measure, verify."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from statistics import median

from onnx_light.cases.case import Case, Value
from onnx_light.cases.identity import case_hash
from onnx_light.cases.loading import load_case
from onnx_light.cases.saving import serialize_model
from onnx_light.cases.tensors import input_shapes
from onnx_light.errors import FarmError, UnsupportedError
from onnx_light.measure.journal import Entry, Journal, Phase
from onnx_light.measure.lifetime import cores_in_use
from onnx_light.measure.noise import NoiseWatch
from onnx_light.measure.slot import Slot
from onnx_light.measure.subjects import Contender, set_up
from onnx_light.measure.timing import Budget, take_turns
from onnx_light.measure.verification import check_against_baseline, check_against_expected
from onnx_light.records.task import NATIVE, Measurement, Status, Task, Trial

__all__ = ["Phases", "describe_error"]

_WARMUP_SHARE = 0.2
_LONGEST_MESSAGE = 4000
_COLD_SAMPLE = (
    "There was time for one iteration only, so the sample is a cold one. Raise --timeout."
)


def describe_error(error: Exception) -> tuple[Status, str]:
    if isinstance(error, MemoryError):
        return "error", f"Out of memory: the case needs more than this host has free. {error}"
    plain = isinstance(error, FarmError | ValueError | RuntimeError) and str(error)
    message = (plain or f"{type(error).__name__}: {error}")[:_LONGEST_MESSAGE]
    status: Status = "unsupported" if isinstance(error, UnsupportedError) else "error"
    # A path that is not valid UTF-8 could not be encoded in a message.
    return status, message.encode(errors="backslashreplace").decode()


class Phases:
    """A measurement stays `pending` until it is final; the watchdog explains those left so."""

    def __init__(
        self, task: Task, trials: Sequence[Trial], slot: Slot, journal: Journal, started: float
    ) -> None:
        self.task = task
        self.trials = trials
        self.slot = slot
        self.journal = journal
        self.started = started
        self.measurements = [Measurement(cell=trial.cell, status="pending") for trial in trials]

    def run(self) -> None:
        self._record(pid=os.getpid(), cores=cores_in_use())
        try:
            case = self._measure()
        except Exception as error:
            status, message = describe_error(error)
            self._record(status=status, error=message, iteration_seconds=[], call_seconds=None)
            self.journal.write(Entry("done", self.measurements))
            return
        self.journal.write(Entry("done", self.measurements, self._model_to_return(case)))

    def _measure(self) -> Case:
        with self._phase("materialization") as seconds:
            case = load_case(self.task.case, self.task.seed)
        self._record(materialization_seconds=seconds[0], input_shapes=input_shapes(case))
        budget = Budget.within(self.task.limits, self.started, seconds[0])
        # Now, not after the run: a faulty kernel may write to its inputs.
        self._record(case_hash=case_hash(case))

        with self._phase("setup") as seconds:
            contenders = [set_up(case, self.task, trial, self.slot) for trial in self.trials]
        self._record(setup_seconds=seconds[0] / len(contenders))
        self._note_kernels(contenders)
        self._time(contenders, budget)
        self._note_kernels(contenders)
        self._record(cores=cores_in_use())
        self._verify(case, contenders)
        return case

    def _time(self, contenders: list[Contender], budget: Budget) -> None:
        limits = self.task.limits
        subjects = [contender.subject for contender in contenders]
        # Timing the Python call is one more loop for each subject that has one.
        loops = len(subjects) + sum(contender.call is not None for contender in contenders)
        warmups: list[list[float]] = [[] for _ in subjects]
        with self._phase("warm-up") as seconds:
            if limits.warmup:
                allowed = budget.phase_seconds(_WARMUP_SHARE / loops)
                warmups = take_turns(subjects, limits.warmup, allowed)
        self._record(warmup_seconds=seconds[0] / len(subjects) if limits.warmup else 0.0)
        iteration = max(samples[-1] if samples else 0.0 for samples in warmups)

        with self._phase("measurement"):
            watch = NoiseWatch(self.slot.cores)
            cold = bool(limits.warmup) and budget.left() < iteration * len(subjects)
            if cold:
                runs = [samples[-1:] for samples in warmups]
            else:
                allowed = budget.phase_seconds(1 / loops, iteration)
                tasks_before = [contender.parallel_tasks() for contender in contenders]
                runs = take_turns(subjects, limits.repeat, allowed)
                self._note_parallel_tasks(contenders, tasks_before, runs)
            for measurement, samples, warm in zip(self.measurements, runs, warmups, strict=True):
                measurement.iteration_seconds = samples
                measurement.warnings = watch.warnings(samples)
                if cold and len(warm) == 1:
                    measurement.warmup_seconds = 0.0
                    measurement.warnings.append(_COLD_SAMPLE)
            if self.task.time_python_call:
                for measurement, contender in zip(self.measurements, contenders, strict=True):
                    self._time_call(measurement, contender, budget)

    def _time_call(self, measurement: Measurement, contender: Contender, budget: Budget) -> None:
        iteration = median(measurement.iteration_seconds)
        if contender.call is None:
            measurement.call_seconds = iteration
            return
        limits = self.task.limits
        if limits.warmup and budget.left() > 3 * iteration:
            contender.call.time(limits.warmup, budget.phase_seconds(_WARMUP_SHARE))
        if budget.left() > iteration:
            samples = contender.call.time(limits.repeat, budget.phase_seconds(1, iteration))
            measurement.call_seconds = median(samples)
        else:
            measurement.warnings.append(
                "There was no time left to measure for the peer ratio. Raise --timeout."
            )

    def _verify(self, case: Case, contenders: list[Contender]) -> None:
        has_expected = any(data_set.expected is not None for data_set in case.data_sets)
        with self._phase("verification"):
            for measurement, trial, contender in zip(
                self.measurements, self.trials, contenders, strict=True
            ):
                difference = None
                if has_expected:
                    difference = check_against_expected(case, contender.subject.outputs())
                elif trial.cell.runtime == NATIVE and trial.parameters != self.task.baseline:
                    difference = check_against_baseline(
                        case, contender.subject.outputs(), lambda: self._baseline_outputs(case)
                    )
                measurement.status = "mismatch" if difference else "completed"
                measurement.error = difference
                measurement.verified = False if difference else (has_expected or None)

    def _baseline_outputs(self, case: Case) -> list[list[Value]]:
        baseline = Trial(self.trials[0].cell, self.task.baseline)
        subject = set_up(case, self.task, baseline, self.slot).subject
        subject.time(1, 0.0)
        return subject.outputs()

    def _model_to_return(self, case: Case) -> bytes | None:
        ours = [
            m for m in self.measurements if m.cell.runtime == NATIVE and m.status == "completed"
        ]
        if not (self.task.return_model and ours):
            return None
        try:
            with self._phase("saving"):
                return serialize_model(case)
        except Exception as error:
            ours[0].warnings.append(f"The model was not saved: {describe_error(error)[1]}")
            return None

    def _note_kernels(self, contenders: list[Contender]) -> None:
        if tuned := self.task.tuned:
            for measurement, contender in zip(self.measurements, contenders, strict=True):
                if contender.plan:
                    used = contender.plan.kernels_used()
                    measurement.uses_kernel = (tuned.kernel, tuned.element_type) in used

    def _note_parallel_tasks(
        self, contenders: list[Contender], before: list[int], runs: list[list[float]]
    ) -> None:
        for index, contender in enumerate(contenders):
            if self.task.tuned and contender.plan:
                handed_out = contender.parallel_tasks() - before[index]
                self.measurements[index].parallel_tasks = handed_out // len(runs[index])

    @contextmanager
    def _phase(self, phase: Phase) -> Iterator[list[float]]:
        """Announce a phase; the yielded list gets its duration."""
        self.journal.write(Entry(phase, self.measurements))
        seconds: list[float] = []
        start = time.perf_counter()
        yield seconds
        seconds.append(time.perf_counter() - start)

    def _record(self, **fields: object) -> None:
        for measurement in self.measurements:
            for name, value in fields.items():
                setattr(measurement, name, value)
