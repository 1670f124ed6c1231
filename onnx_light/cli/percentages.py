"""The thresholds that `compare`, `history` and `bisect` take."""

import math

import typer

from onnx_light.errors import UsageError

__all__ = ["percentage"]


def percentage(parameter: typer.CallbackParam, value: float | None) -> float | None:
    if value is not None and not 0 <= value < math.inf:
        raise UsageError(
            f"{parameter.opts[0]} is a percentage of 0 or more, such as 5; not {value:g}."
        )
    return value
