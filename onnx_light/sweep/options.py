"""Checking a run's options, so that bad input is refused before anything is measured."""

import math
import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

import msgspec

from onnx_light.analysis.criteria import check_criterion
from onnx_light.errors import UsageError, did_you_mean
from onnx_light.records.run import RunOptions
from onnx_light.records.task import NATIVE, ONNXRUNTIME, OTHER_BUILD, Runtime
from onnx_light.reports.outputs import check_outputs, outputs_of

__all__ = ["check_options", "parse_peer", "prepare_model_folder"]

_MAX_SECONDS = 1e6
_MAX_ITERATIONS = 10**9
_MAX_ROUNDS = 1000


def check_options(options: RunOptions) -> RunOptions:
    """The options in their one spelling, with paths that hold from any folder."""
    _check_count("--repeat", options.repeat, 1, _MAX_ITERATIONS)
    _check_count("--warmup", options.warmup, 0, _MAX_ITERATIONS)
    _check_count("--rounds", options.rounds, 1, _MAX_ROUNDS)
    for threads in options.threads:
        _check_count("--threads", threads, 1)
    _check_count("--min-cases", options.min_cases, 1)
    _check_count("--max-tasks-per-child", options.max_tasks_per_child, 0)
    _check_seconds("--timeout", options.timeout)
    _check_seconds("--max-repeat-time", options.max_repeat_time)
    _check_seconds("--max-confirm-time", options.confirm_seconds)
    _check_percent("--noise-floor", options.noise_floor)
    _check_percent("--fail-on-regression", options.fail_on_regression)
    if options.fail_on_regression is not None and not any(p.environment for p in options.against):
        raise UsageError(
            "--fail-on-regression needs another build to compare with. Add "
            "--against OTHER_VENV/bin/python, or gate two finished runs with `onnx-light compare`."
        )
    search = _choose("--search", options.search, ("grid", "halving"))
    if search == "halving" and not options.parameters:
        raise UsageError("--search halving chooses among parameter sets. Add --parameter.")
    if options.save_models == "":
        raise UsageError("--save-models is empty. Name a folder, or `.` for this one.")
    check_outputs(outputs_of(options.outputs, options.trace))
    mode = _choose("--mode", options.query.mode, ("test", "benchmark"))
    return msgspec.structs.replace(
        options,
        query=msgspec.structs.replace(options.query, mode=mode),
        criterion=check_criterion(options.criterion),
        search=search,
        isa=tuple(isa.strip().lower() for isa in options.isa),
        save_models=None if options.save_models is None else _absolute(options.save_models),
        outputs=tuple(map(_absolute, options.outputs)),
        trace=None if options.trace is None else _absolute(options.trace),
    )


def prepare_model_folder(folder: str) -> None:
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        cause = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise UsageError(
            f"Cannot save models in {folder}: {cause}. Give --save-models a writable folder."
        ) from None


def _check_count(flag: str, value: int | None, lowest: int, highest: float = math.inf) -> None:
    if value is not None and not lowest <= value <= highest:
        span = f"of at least {lowest}" if highest == math.inf else f"from {lowest} to {highest:,}"
        raise UsageError(f"{flag} {value} is out of range. Give a whole number {span}.")


def _check_seconds(flag: str, value: float | None) -> None:
    if value is not None and not 0 < value <= _MAX_SECONDS:
        raise UsageError(
            f"{flag} {value:g} is out of range. "
            f"Give a positive, finite number of seconds, at most {_MAX_SECONDS:,.0f}."
        )


def _check_percent(flag: str, value: float | None) -> None:
    if value is not None and not 0 <= value < math.inf:
        raise UsageError(f"{flag} {value:g} is out of range. Give a finite percentage, 0 or more.")


def _choose(flag: str, value: str, choices: Sequence[str]) -> str:
    choice = value.strip().lower()
    if choice not in choices:
        raise UsageError(
            f"Unknown {flag} {value!r}.{did_you_mean(choice, choices)} Use {' or '.join(choices)}."
        )
    return choice


def parse_peer(against: str) -> Runtime:
    if against.strip().lower() == ONNXRUNTIME:
        return Runtime(label=ONNXRUNTIME, name=ONNXRUNTIME)
    path = _absolute(against)
    python = shutil.which(os.path.join(path, "bin", "python") if os.path.isdir(path) else path)
    python = python or shutil.which(against)
    if python is None:
        raise UsageError(
            f"--against {against} is neither onnxruntime nor a program."
            f"{did_you_mean(against, [ONNXRUNTIME])} Give onnxruntime or OTHER_VENV/bin/python."
        )
    return Runtime(label=OTHER_BUILD, name=NATIVE, environment=python)


def _absolute(path: str) -> str:
    # Not resolved: a virtual environment's python is a link, and only works under its own name.
    return os.path.abspath(os.path.expanduser(path))
