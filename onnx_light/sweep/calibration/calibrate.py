"""Calibrating one schema: a pilot run, a halving search, a confirmation, and the cache."""

import os
import time
from collections.abc import Sequence
from concurrent.futures.process import BrokenProcessPool, ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context

import msgspec
from msgspec import Struct

from onnx_light.analysis.relevance import is_threshold
from onnx_light.errors import ExitCode, FarmError
from onnx_light.measure.lifetime import die_with_parent
from onnx_light.records.cpu import CpuDescriptor
from onnx_light.records.report import Confirmation, Report, Row, Verdict
from onnx_light.records.run import CaseQuery, RunOptions
from onnx_light.records.task import CaseRef, Parameters, Shapes
from onnx_light.runtime.registry import TuningSchema
from onnx_light.runtime.tuning_cache import new_entry, store_entries
from onnx_light.store.catalogue import delete_run, read_run
from onnx_light.sweep.calibration.choices import (
    choose_axes,
    choose_cases,
    evenly,
    tunable_parameters,
)
from onnx_light.sweep.calibration.ladder import Candidates, find_candidates
from onnx_light.sweep.calibration.stopwatch import OUT_OF_TIME, Stopwatch
from onnx_light.sweep.parameters import TuningRequest
from onnx_light.sweep.planning import Request
from onnx_light.sweep.running import Context, run_request
from onnx_light.sweep.vetting import faults_by_set, vetting_cases

__all__ = ["Calibration", "Calibrator", "CaseTimes"]

_PILOT_CASES_PER_SECOND = 3
_FEWEST_PILOT_CASES = 5
_CONFIRMATION_SHARE = 0.45
# Generous, as a retyped case can be far slower than its template.
_TIMEOUT_SECONDS = 10.0


class CaseTimes(Struct, kw_only=True):
    """A case's latency in the grid, under the active values and under the selected ones."""

    name: str
    input_shapes: Shapes | None
    verified: bool | None
    before_seconds: float | None
    after_seconds: float | None
    speedup: float | None


class Calibration(Struct, kw_only=True):
    kernel: str
    element_type: str
    implementation: str
    cpu_id: str
    advice: str = ""
    persisted: bool = False
    # False if the time was up before anything of this schema was measured.
    reached: bool = True
    # The stored run, which `report` exports; null if there was nothing to run.
    run_id: str | None = None
    sets: int = 0
    baseline_parameters: Parameters | None = None
    selected_parameters: Parameters | None = None
    verdict: Verdict | None = None
    confirmation: Confirmation | None = None
    cases: list[CaseTimes] = []
    # What counted towards the limit.
    seconds: float = 0.0
    warnings: list[str] = []
    exit_code: int = 0
    problems: list[str] = []


class Calibrator:
    """`axes` are the user's values; without any, they come from the schema's ranges."""

    def __init__(
        self,
        schema: TuningSchema,
        axes: dict[str, tuple[int, ...]],
        cpu: CpuDescriptor,
        options: RunOptions,
        context: Context,
        seconds: float,
    ) -> None:
        self._schema, self._axes, self._cpu = schema, axes, cpu
        # Before the clock starts, as it may have to generate ONNX's node cases.
        self._vetting = vetting_cases([schema.kernel] if options.plugins else [])
        self._stopwatch = Stopwatch(context.observer, seconds)
        self._context = replace(context, observer=self._stopwatch)
        self._options = msgspec.structs.replace(
            options,
            query=CaseQuery(mode="benchmark"),
            threads=(cpu.threads,),
            isa=(cpu.isa,),
            timeout=_TIMEOUT_SECONDS,
        )
        self._result = Calibration(
            kernel=schema.kernel,
            element_type=schema.element_type,
            implementation=schema.implementation,
            cpu_id=cpu.id,
        )

    def calibrate(self) -> Calibration:
        """Persist the selected values if, and only if, they are a confirmed gain."""
        parameters = tunable_parameters(self._schema, self._cpu.threads)
        names = list(self._axes) or [parameter.name for parameter in parameters]
        if not parameters:
            self._result.advice = (
                "There is nothing to tune: with one thread nothing runs in parallel."
                " Run with --threads 2 or more."
            )
        elif self._stopwatch.left <= 0:
            self._ran_out_of_time()
        elif chosen := self._pilot(names):
            cases, rows = zip(*chosen, strict=True)
            axes = self._axes or choose_axes(parameters, rows, self._stopwatch.left)
            self._conclude(self._search(cases, axes))
        self._result.seconds = self._stopwatch.spent
        return self._result

    def _pilot(self, names: list[str]) -> list[tuple[CaseRef, Row]]:
        """Run the candidates under the active values, and keep those worth the time."""
        found = _find_apart(self._schema, with_shapes=not all(map(is_threshold, names)))
        most = max(_FEWEST_PILOT_CASES, int(_PILOT_CASES_PER_SECOND * self._stopwatch.left))
        ladder, shapes = evenly(found.ladder, most), evenly(found.shapes, most // 2)
        cases = {case.name: case for case in (*ladder, *shapes)}
        if not cases:
            return self._has_no_case()
        report = self._run(list(cases.values()), {names[0]: ()}, repeat=5, max_repeat_time=0.005)
        is_cut_short = self._is_cut_short(report)
        if self._fail_on_fault(report):
            return []
        delete_run(report.run_id)
        if is_cut_short:
            return []
        usable = {r.name: r for r in report.cases if r.status == "completed" and r.uses_kernel}
        if not usable:
            return self._has_no_case()
        of_ladder, of_shapes = (
            [usable[case.name] for case in group if case.name in usable]
            for group in (ladder, shapes)
        )
        rows = choose_cases(of_ladder, of_shapes, names, self._stopwatch.left, bool(self._axes))
        return [(cases[row.name], row) for row in rows]

    def _search(self, cases: Sequence[CaseRef], axes: dict[str, tuple[int, ...]]) -> Report:
        return self._run(
            cases,
            axes,
            self._vetting,
            search="halving",
            repeat=200,
            warmup=20,
            max_repeat_time=0.01,
            confirm_seconds=self._stopwatch.left * _CONFIRMATION_SHARE,
        )

    def _run(
        self,
        cases: Sequence[CaseRef],
        axes: dict[str, tuple[int, ...]],
        vetting: tuple[CaseRef, ...] = (),
        **settings: object,
    ) -> Report:
        options = msgspec.structs.replace(self._options, **settings)
        request = Request(options, tuple(cases), TuningRequest(self._schema, axes), vetting=vetting)
        return run_request(request, replace(self._context, started=time.perf_counter()))

    def _conclude(self, report: Report) -> None:
        result, comparison = self._result, report.tuning_by_cpu[self._cpu.id]
        result.run_id, result.sets = report.run_id, len(comparison.values)
        result.baseline_parameters = comparison.baseline_parameters
        if self._is_cut_short(report):
            self._fail_on_fault(report)
            return
        result.selected_parameters = comparison.selected_parameters
        result.verdict, result.confirmation = comparison.verdict, comparison.confirmation
        result.advice, result.warnings = comparison.advice, report.warnings + comparison.warnings
        result.exit_code, result.problems = report.exit_code, report.problems
        result.cases = _case_times(report.cases, comparison.selected_parameters)
        if result.verdict == "faster" and result.selected_parameters and not result.exit_code:
            source = f"calibration {report.run_id}"
            entry = new_entry(self._schema, self._cpu, result.selected_parameters, source)
            store_entries([entry], self._context.tuning_cache)
            result.persisted = True

    def _fail_on_fault(self, report: Report) -> bool:
        """Whether there is one. It asks the store, as a run cut short may have no row for it."""
        with read_run(report.run_id) as store:
            faults = list(faults_by_set(store.plan, store.measurements("vet")).values())
            timed = (*store.measurements("screen").values(), *store.measurements("grid").values())
        # A derived case may make no sense and raise, but a wrong result or a crash is the kernel's.
        faults += [each for each in timed if each.status in ("mismatch", "crashed")]
        if faults:
            self._result.run_id, self._result.advice, first = report.run_id, "", faults[0]
            self._fail(ExitCode.FAILED, f"Mend {first.cell.case} before tuning: {first.error}")
        return bool(faults)

    def _is_cut_short(self, report: Report) -> bool:
        if self._stopwatch.expired:
            self._ran_out_of_time()
        elif report.exit_code >= ExitCode.INCOMPLETE:
            self._fail(ExitCode(report.exit_code), report.problems[0])
        return report.exit_code >= ExitCode.INCOMPLETE

    def _ran_out_of_time(self) -> None:
        self._result.advice = OUT_OF_TIME
        if not self._stopwatch.measured:
            self._result.reached = False
            self._fail(ExitCode.TOO_FEW_CASES, "Nothing was measured: raise --maximum-duration-ms.")

    def _has_no_case(self) -> list[tuple[CaseRef, Row]]:
        self._fail(
            ExitCode.TOO_FEW_CASES,
            f"No built-in case can be made to run {self._schema.kernel} on"
            f" {self._schema.element_type}. Tune it on a model of yours, with `onnx-light backend"
            " --cases MODEL --kernel K --dtype D --parameter ...`.",
        )
        return []

    def _fail(self, code: ExitCode, problem: str) -> None:
        self._result.exit_code = max(self._result.exit_code, int(code))
        self._result.problems.append(problem)
        self._result.advice = self._result.advice or "Nothing changes."


def _find_apart(schema: TuningSchema, *, with_shapes: bool) -> Candidates:
    """In a child, as this process forks the worker and must have no threads or tensors by then."""
    with ProcessPoolExecutor(1, get_context("fork"), die_with_parent, (os.getpid(),)) as pool:
        try:
            return pool.submit(find_candidates, schema, with_shapes=with_shapes).result()
        except BrokenProcessPool:
            raise FarmError(
                f"{schema.kernel} crashed on {schema.element_type} while its cases were tried out."
                " Mend it before tuning; `onnx-light backend` shows crashes as rows."
            ) from None


def _case_times(rows: Sequence[Row], selected: Parameters | None) -> list[CaseTimes]:
    before = {row.name: row for row in rows if row.set_index == 0}
    return [
        CaseTimes(
            name=row.name,
            input_shapes=row.input_shapes,
            verified=row.verified,
            before_seconds=before[row.name].median_seconds,
            after_seconds=row.median_seconds,
            speedup=row.speedup,
        )
        for row in rows
        if row.parameters == selected
    ]
