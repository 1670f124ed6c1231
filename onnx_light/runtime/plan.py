"""A model made ready to run on our kernels."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import onnx

from onnx_light.cases.case import Value
from onnx_light.runtime.lowering import lower
from onnx_light.runtime.native import native
from onnx_light.runtime.registry import available_isas, resolve_isa
from onnx_light.runtime.schemas import check_values, find_schema

__all__ = ["BoundPlan", "Counters", "Plan", "Tuning"]

# Parameter values by kernel and element type.
Tuning: TypeAlias = Mapping[tuple[str, str], Mapping[str, int]]


class Counters(NamedTuple):
    """How the runs so far were executed."""

    parallel_regions: int
    tasks: int
    tiles: int


class BoundPlan:
    """A plan with its data sets, for the C++ timing loop."""

    def __init__(self, bound: Any) -> None:
        self._bound = bound

    def time(self, max_iterations: int, max_seconds: float) -> list[float]:
        """Seconds per iteration over all data sets. It runs at least once."""
        return self._bound.time(max_iterations, max_seconds)

    def outputs(self) -> list[list[Value]]:
        """What the last iteration gave, per data set."""
        return self._bound.outputs()


class Plan:
    def __init__(
        self,
        model: onnx.ModelProto,
        *,
        threads: int,
        isa: str | None = None,
        tuning: Tuning | None = None,
    ) -> None:
        self._tuning = []
        for key, values in (tuning or {}).items():
            schema = find_schema(*key)
            for name, value in check_values(schema, values).items():
                self._tuning.append(
                    (schema.kernel.rpartition(".")[2], schema.element_type, name, value)
                )
        self._threads = threads
        self._isa = available_isas().index(resolve_isa(isa))
        weights = {tensor.name for tensor in model.graph.initializer}
        self._overridable = frozenset(weights & {each.name for each in model.graph.input})
        # Feeding an initialiser undoes what was folded from it, which takes the model again.
        self._model = model if self._overridable else None
        self._default = self._compile(model, frozenset())
        self._variants = {frozenset[str](): self._default}
        if not self._overridable:
            # Straight to C++: one more Python frame would show in the time of a small model.
            self.run = self._default.run  # type: ignore[method-assign]

    def run(self, feeds: dict[str, Value]) -> list[Value]:
        """The graph's outputs, in memory of their own."""
        return self._variant_for(feeds).run(feeds)

    def bind(self, data_sets: Sequence[dict[str, Value]]) -> BoundPlan:
        return BoundPlan(native.BoundPlan([(self._variant_for(each), each) for each in data_sets]))

    def kernels_used(self) -> set[tuple[str, str]]:
        """The kernels and types that have run; before any run, those that are planned."""
        states = [state for plan in self._variants.values() for state in plan.kernels()]
        executed = {(kernel, each) for kernel, _, types in states for each in types}
        return executed or {(kernel, each) for kernel, types, _ in states for each in types}

    def counters(self) -> Counters:
        by_variant = [plan.counters() for plan in self._variants.values()]
        return Counters(*map(sum, zip(*by_variant, strict=True)))

    def _variant_for(self, feeds: dict[str, Value]) -> Any:
        overridden = self._overridable.intersection(feeds)
        if overridden not in self._variants:
            assert self._model is not None
            self._variants[overridden] = self._compile(self._model, overridden)
        return self._variants[overridden]

    def _compile(self, model: onnx.ModelProto, overridden: frozenset[str]) -> Any:
        builder, inputs = lower(model, overridden)
        return native.Plan(builder, inputs, self._threads, self._isa, self._tuning)
