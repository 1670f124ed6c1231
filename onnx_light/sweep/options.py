"""Checking a run's options, so that bad input is refused before anything is measured."""

import os
import tempfile
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

import msgspec
from msgspec.structs import replace

from onnx_light.analysis.criteria import check_criterion
from onnx_light.errors import UsageError
from onnx_light.records.run import RunOptions
from onnx_light.reports.outputs import check_outputs, outputs_of

__all__ = ["check_fields", "check_options", "prepare_model_folder"]

_FLAGS = {"confirm_seconds": "--max-confirm-time"}


def check_options(options: RunOptions) -> RunOptions:
    """The options in their one spelling, with paths that hold from any folder."""
    check_fields(options)
    if options.fail_on_regression is not None and not options.against:
        raise UsageError(
            "--fail-on-regression needs a peer to compare with. Add --against "
            "OTHER_VENV/bin/python, or gate two finished runs with `onnx-light compare`."
        )
    if options.search == "halving" and not (options.parameters or options.impl):
        raise UsageError("--search halving chooses among parameter sets. Add --parameter.")
    if options.save_models == "":
        raise UsageError("--save-models is empty. Name a folder, or `.` for this one.")
    check_outputs(outputs_of(options.outputs, options.trace))
    return replace(
        options,
        criterion=check_criterion(options.criterion),
        save_models=None if options.save_models is None else _absolute(options.save_models),
        plugins=tuple(dict.fromkeys(map(_absolute, options.plugins))),
        outputs=tuple(map(_absolute, options.outputs)),
        trace=None if options.trace is None else _absolute(options.trace),
        profile=options.profile or options.trace is not None,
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


def check_fields(record: msgspec.Struct) -> None:
    """Against the constraints that the record declares."""
    for field in msgspec.structs.fields(record):
        value = getattr(record, field.name)
        try:
            msgspec.convert(value, field.type)
        except msgspec.ValidationError as error:
            flag = _FLAGS.get(field.name, f"--{field.name.replace('_', '-')}")
            shown = ",".join(map(str, value)) if isinstance(value, tuple) else value
            fix = f"Give {wanted}" if (wanted := _description(field.type)) else error
            raise UsageError(f"{flag} {shown} is not valid. {fix}.") from None


def _description(kind: Any) -> str | None:
    if get_origin(kind) is Annotated:
        return kind.__metadata__[0].description
    return next(filter(None, map(_description, get_args(kind))), None)


def _absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))
