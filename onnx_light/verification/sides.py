"""All that verification knows of a runtime."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from onnx import ModelProto

from onnx_light.cases.case import Value

__all__ = ["Feeds", "Opener", "Run", "Side"]

Feeds: TypeAlias = dict[str, Value]
Run: TypeAlias = Callable[[Feeds], list[Value]]
# Opens any model on one runtime: the case's own, a nudged copy, or a piece of it.
Opener: TypeAlias = Callable[[ModelProto], Run]


@dataclass(frozen=True)
class Side:
    """What a runtime gave for each of a case's data sets."""

    label: str
    outputs: list[list[Value]]
    open_model: Opener
