"""All that verification knows of a runtime."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeAlias

from onnx import ModelProto

from onnx_light.cases.case import Value

__all__ = ["Feeds", "Opener", "Run", "Side", "any_of"]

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


def any_of(openers: Sequence[Opener]) -> Opener:
    """The first that does not refuse a model. An optimiser can fail on one that is valid."""

    def open_model(model: ModelProto) -> Run:
        for each in openers[:-1]:
            with suppress(NotImplementedError):
                return each(model)
        return openers[-1](model)

    return open_model
