"""A model made ready to run on our kernels."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import onnx

from onnx_light.cases.case import Value
from onnx_light.errors import UsageError, did_you_mean
from onnx_light.records.plugin import tuning_name
from onnx_light.runtime.lowering import lower
from onnx_light.runtime.native import native
from onnx_light.runtime.plugins.loading import Loaded
from onnx_light.runtime.registry import (
    TuningSchema,
    available_isas,
    kernel_name,
    pass_names,
    plugin_schemas,
    resolve_isa,
)
from onnx_light.runtime.schemas import check_values, find_schema
from onnx_light.runtime.steps import PlanStep, plan_step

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

    def __init__(self, loop: Any) -> None:
        self._loop = loop

    def time(self, max_iterations: int, max_seconds: float) -> list[float]:
        """Seconds per iteration over all data sets. It runs at least once."""
        return self._loop.time(max_iterations, max_seconds)

    def outputs(self) -> list[list[Value]]:
        """What the last iteration gave, per data set."""
        return self._loop.outputs()


class _Variant(NamedTuple):
    plan: Any
    node_names: list[str]


class Plan:
    """`passes` switches graph passes by name; all are on by default.

    `plugins` get the nodes that they claim.
    """

    def __init__(
        self,
        model: onnx.ModelProto,
        *,
        threads: int,
        isa: str | None = None,
        tuning: Tuning | None = None,
        passes: Mapping[str, bool] | None = None,
        plugins: Sequence[Loaded] = (),
    ) -> None:
        self._options = {
            "threads": threads,
            "isa": available_isas().index(resolve_isa(isa)),
            "tuning": _tuning_values(tuning or {}, plugins),
            "disabled_passes": _disabled(passes or {}),
            "implementations": [each.implementation for each in plugins],
        }
        self._added = {(each.declared.domain, each.declared.op_type) for each in plugins}
        weights = {tensor.name for tensor in model.graph.initializer}
        self._overridable = frozenset(weights & {each.name for each in model.graph.input})
        # Feeding an initialiser undoes what was folded from it, which takes the model again.
        self._model = model if self._overridable else None
        default = self._compile(model, frozenset())
        self._variants = {frozenset[str](): default}
        if not self._overridable:
            # Straight to C++: one more Python frame would show in the time of a small model.
            self.run = default.plan.run  # type: ignore[method-assign]

    def run(self, feeds: dict[str, Value]) -> list[Value]:
        """The graph's outputs, in memory of their own."""
        return self._variant_for(feeds).plan.run(feeds)

    def bind(self, data_sets: Sequence[dict[str, Value]]) -> BoundPlan:
        loop = native.TimingLoop()
        for feeds in data_sets:
            loop.add(self._variant_for(feeds).plan, feeds)
        return BoundPlan(loop)

    def steps(self, feeds: dict[str, Value] | None = None) -> list[PlanStep]:
        """Those for these feeds' shapes, or else for any. A subgraph's follow their holder."""
        plan, node_names = self._variant_for(feeds or {})
        return [plan_step(each, node_names) for each in plan.steps(feeds)]

    def time_steps(
        self, feeds: dict[str, Value], max_iterations: int, max_seconds: float
    ) -> list[PlanStep]:
        """The steps that run, each once, with their real types and their median times."""
        plan, node_names = self._variant_for(feeds)
        timed = plan.profile(feeds, max_iterations, max_seconds)
        return [plan_step(each, node_names) for each in timed]

    def kernels_used(self) -> set[tuple[str, str]]:
        """The kernels and types that have run; before any run, those that are planned."""
        states = [state for each in self._variants.values() for state in each.plan.kernels()]

        def used(when: str) -> set[tuple[str, str]]:
            return {(kernel_name(s["domain"], s["op_type"]), t) for s in states for t in s[when]}

        return used("executed") or used("planned")

    def counters(self) -> Counters:
        by_variant = [Counters(**each.plan.counters()) for each in self._variants.values()]
        return Counters(*map(sum, zip(*by_variant, strict=True)))

    def _variant_for(self, feeds: dict[str, Value]) -> _Variant:
        overridden = self._overridable.intersection(feeds)
        if overridden not in self._variants:
            assert self._model is not None
            self._variants[overridden] = self._compile(self._model, overridden)
        return self._variants[overridden]

    def _compile(self, model: onnx.ModelProto, overridden: frozenset[str]) -> _Variant:
        builder, inputs, node_names = lower(model, overridden, self._added)
        return _Variant(native.Plan(builder=builder, inputs=inputs, **self._options), node_names)


def _schemas(tuning: Tuning, plugins: Sequence[Loaded]) -> Iterator[tuple[TuningSchema, Any]]:
    """Values for a plug-in that is not among these are left out."""
    added = {}
    for schema in plugin_schemas(each.declared for each in plugins):
        any_version = tuning_name(schema.kernel, schema.implementation), schema.element_type
        added[schema.key] = added[any_version] = schema
    for key, given in tuning.items():
        if key in added:
            yield added[key], given
        elif "@" not in key[0]:
            yield find_schema(*key), given


def _tuning_values(tuning: Tuning, plugins: Sequence[Loaded]) -> list[Any]:
    values = []
    for schema, given in _schemas(tuning, plugins):
        values += [
            native.TuningValue(
                domain=schema.domain,
                op_type=schema.kernel.rpartition(".")[2],
                implementation=schema.implementation,
                element_type=onnx.TensorProto.DataType.Value(schema.element_type),
                parameter=name,
                value=value,
            )
            for name, value in check_values(schema, given).items()
        ]
    return values


def _disabled(passes: Mapping[str, bool]) -> list[str]:
    for name, is_on in passes.items():
        if name not in pass_names():
            raise UsageError(
                f"Unknown pass {name!r}.{did_you_mean(str(name), pass_names())} "
                f"There are {', '.join(pass_names())}."
            )
        if is_on not in (True, False):
            raise UsageError(f"The pass {name} cannot be {is_on!r}. Give True or False.")
    return [name for name, is_on in passes.items() if not is_on]
