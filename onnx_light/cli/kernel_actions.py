"""What `onnx-light kernel` does, one function for each action."""

import dataclasses
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

import typer
from msgspec.structs import replace

from onnx_light import kernel_tuning
from onnx_light.cli import kernel_text
from onnx_light.cli.console import print_error, print_json, print_sections, print_warnings
from onnx_light.errors import ExitCode, FarmError, UsageError
from onnx_light.records.plugin import PluginKernel
from onnx_light.records.run import RunOptions
from onnx_light.records.task import NATIVE_RUNTIME, Runtime
from onnx_light.records.wording import counted
from onnx_light.reports.blocks import Section
from onnx_light.runtime import tuning_cache
from onnx_light.runtime.registry import (
    TuningSchema,
    declaring,
    kernels,
    resolve_isa,
    tuning_schemas,
)
from onnx_light.runtime.schemas import (
    default_values,
    element_type_name,
    find_kernel,
    find_schema,
    require_schemas,
)
from onnx_light.sweep.parameters import TuningRequest, parse_assignments, parse_axes

__all__ = [
    "Result",
    "Subject",
    "TuneSettings",
    "clear_cache",
    "import_run",
    "list_kernels",
    "set_values",
    "show",
    "tune",
]

_SECONDS_PER_SCHEMA = 20.0
# Less is too little for a verdict, so a short limit goes to the first types and not to all.
_FEWEST_SECONDS = 5.0
_MOST_MILLISECONDS = 10**9


@dataclass(frozen=True)
class Subject:
    """Which schemas, and on which descriptor of this machine."""

    kernel: str
    dtype: str | None
    impl: str | None
    threads: int | None
    isa: str | None
    cache: Path | None
    plugins: tuple[str, ...] = ()
    runtime: Runtime = NATIVE_RUNTIME
    declared: tuple[PluginKernel, ...] = ()

    def with_plugins(self, files: Sequence[str]) -> "Subject":
        """A kernel that one of them has is then meant to be that one."""
        if not files:
            return self
        from onnx_light.sweep.plugin_options import with_plugins

        runtime, declared = with_plugins(NATIVE_RUNTIME, files)
        if declared is None:
            raise FarmError(
                "A plug-in crashes or hangs while it loads. `onnx-light backend --plugin` says how."
            )
        with declaring(declared):
            kernel = self.kernel and find_kernel(self.kernel)
        own = (each.implementation for each in declared if each.kernel == kernel)
        impl = self.impl or next(own, None)
        return dataclasses.replace(
            self, impl=impl, plugins=tuple(files), runtime=runtime, declared=declared
        )

    def values(self) -> dict[str, Any]:
        return kernel_tuning.kernel_tuning_parameters(
            self.kernel, self.dtype, self.impl, self.cache, threads=self.threads, isa=self.isa
        )


@dataclass(frozen=True)
class TuneSettings:
    parameters: Sequence[str]
    criterion: str | None
    noise_floor: float | None
    milliseconds: int | None


@dataclass(frozen=True)
class Result:
    data: dict[str, Any]
    sections: list[Section]
    problems: list[str] = field(default_factory=list)
    exit_code: int = 0

    def deliver(self, as_json: bool) -> NoReturn:
        print_json(self.data) if as_json else print_sections(*self.sections)
        for problem in self.problems:
            print_error(problem)
        raise typer.Exit(self.exit_code)


def list_kernels() -> Result:
    parameters = {(s.kernel, s.implementation): list(default_values(s)) for s in tuning_schemas()}
    listed = [
        {
            "name": kernel.name,
            "domain": kernel.domain,
            "implementation": kernel.implementation,
            "opsets": [[each.first_opset, each.last_opset] for each in kernel.registrations],
            "element_types": list(kernel.element_types),
            "parameter_names": parameters.get((kernel.name, kernel.implementation), []),
        }
        for kernel in kernels()
    ]
    return Result({"kernels": listed}, kernel_text.kernel_list(listed))


def show(subject: Subject) -> Result:
    values = subject.values()
    return Result(values, kernel_text.schemas(find_kernel(subject.kernel), values))


def set_values(subject: Subject, assignments: Sequence[str]) -> Result:
    schema = find_schema(subject.kernel, subject.dtype, subject.impl)
    values = kernel_tuning.set_kernel_tuning_parameters(
        schema.kernel,
        schema.element_type,
        parse_assignments(schema, assignments),
        subject.cache,
        implementation=schema.implementation,
        threads=subject.threads,
        isa=subject.isa,
    )
    return Result(values, kernel_text.schemas(schema.kernel, values))


def import_run(run: str, cache: Path | None) -> Result:
    outcome = kernel_tuning.import_kernel_tuning(run, cache)
    print_warnings(outcome["warnings"])
    return Result(outcome, kernel_text.imported(outcome))


def clear_cache(subject: Subject) -> Result:
    if not subject.kernel:
        outcome = kernel_tuning.remove_kernel_tuning_cache(subject.cache)
        said = "Removed" if outcome["removed"] else "There is no tuning cache at"
        return Result(outcome, [Section("", [f"{said} {outcome['path']}"])])
    wanted = {
        "kernel": find_kernel(subject.kernel),
        "element_type": subject.dtype and element_type_name(subject.dtype),
        "implementation": subject.impl and subject.impl.strip().lower(),
        "threads": subject.threads,
        "isa": subject.isa and resolve_isa(subject.isa),
    }
    count = tuning_cache.remove_entries(
        lambda entry: all(value in (None, getattr(entry, key)) for key, value in wanted.items()),
        subject.cache,
    )
    path = str(tuning_cache.cache_path(subject.cache))
    said = f"Removed {counted(count, 'cached schema')} from {path}"
    return Result({"path": path, "removed": count > 0, "entries": count}, [Section("", [said])])


def tune(subject: Subject, settings: TuneSettings) -> Result:
    from onnx_light.cli.progress import ProgressDisplay
    from onnx_light.machine.topology import allowed_cores, split_into_slots
    from onnx_light.runtime.build import require_fresh_build
    from onnx_light.sweep.calibration.calibrate import Calibrator
    from onnx_light.sweep.running import Context

    schemas = require_schemas(subject.kernel, subject.dtype, subject.impl)
    schemas.sort(key=lambda schema: schema.element_type != "FLOAT")
    options, seconds = _check_settings(settings, schemas)
    options = replace(options, runtime=subject.runtime, plugins=subject.plugins)
    cpu = kernel_tuning.local_cpu(subject.threads, subject.isa)
    split_into_slots(allowed_cores(), cpu.threads)
    require_fresh_build()
    tuning_cache.check_writable(subject.cache)

    # What is not applied is about to be tuned anew.
    warnings.simplefilter("ignore", tuning_cache.TuningCacheWarning)
    before, calibrations = subject.values(), []
    cache = str(tuning_cache.cache_path(subject.cache))
    context = Context(observer=ProgressDisplay(), fork=True, tuning_cache=cache)
    for position, schema in enumerate(schemas):
        share = min(seconds, max(seconds / (len(schemas) - position), _FEWEST_SECONDS))
        if settings.milliseconds is None:
            share = _SECONDS_PER_SCHEMA
        axes = parse_axes(schema, settings.parameters)
        calibrations.append(Calibrator(schema, axes, cpu, options, context, share).calibrate())
        seconds -= calibrations[-1].seconds
        if calibrations[-1].exit_code >= ExitCode.INCOMPLETE:
            break
    after = subject.values()
    data = {"before": before, "calibrations": calibrations, "after": after}
    # Types that the time did not reach are no failure, as long as the first was measured.
    reached = [c for c in calibrations if c.reached or c is calibrations[0]]
    return Result(
        data,
        kernel_text.calibrations(before, calibrations, after),
        [problem for calibration in reached for problem in calibration.problems],
        max(calibration.exit_code for calibration in reached),
    )


def _check_settings(
    settings: TuneSettings, schemas: list[TuningSchema]
) -> tuple[RunOptions, float]:
    from onnx_light.sweep.options import check_options

    for schema in schemas:
        TuningRequest(schema, parse_axes(schema, settings.parameters)).sets({})
    floor = {} if settings.noise_floor is None else {"noise_floor": settings.noise_floor}
    options = RunOptions(criterion=settings.criterion or "average-speedup")
    milliseconds = settings.milliseconds
    if milliseconds is not None and not 0 < milliseconds <= _MOST_MILLISECONDS:
        raise UsageError(
            f"--maximum-duration-ms {milliseconds} is out of range."
            f" Give a whole number from 1 to {_MOST_MILLISECONDS:,}."
        )
    return check_options(replace(options, **floor)), (milliseconds or 0) / 1000
