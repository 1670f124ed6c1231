"""The cases on which a schema can be calibrated: its kernel's own, resized and retyped."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from math import prod
from typing import NamedTuple

import numpy as np
import onnx
from msgspec.structs import replace

from onnx_light.analysis.relevance import is_threshold
from onnx_light.cases.builtin import BuiltinCase, builtin_cases
from onnx_light.cases.builtin.declare import NodeCase
from onnx_light.cases.builtin.inputs import Uniform
from onnx_light.cases.builtin.variants import build_variant, size_entries
from onnx_light.cases.selection import is_big
from onnx_light.records.plugin import BUILT_IN
from onnx_light.records.task import CaseRef, KernelValues, Variant
from onnx_light.runtime.plan import Plan
from onnx_light.runtime.registry import TuningSchema, kernels

__all__ = ["Candidates", "find_candidates"]

# Shorter dimensions are part of a case's nature: a window, colour channels, coordinates.
_SHORTEST_RESIZED = 8
# Tried in turn: channels, for one, cannot be fewer than their groups.
_SHORTEST_RESULTS = (4, 16)
_MOST_RUNGS = 16
# A shorter ladder may not span the crossover, so the kernel's other cases join it.
_FEWEST_RUNGS = 6


@dataclass(frozen=True)
class Candidates:
    # One case at sizes that halve, largest first.
    ladder: tuple[CaseRef, ...]
    # The kernel's other shapes, as they are declared.
    shapes: tuple[CaseRef, ...]


class _Fit(NamedTuple):
    """A case, and how it runs the schema's type at each size, largest first."""

    case: NodeCase
    rungs: list[Variant]


def find_candidates(schema: TuningSchema, *, with_shapes: bool) -> Candidates:
    """Both are empty if no built-in case can be made to run the kernel on this type.

    It tries them out, so it runs kernels and starts threads in the calling process.
    """
    if schema.implementation != BUILT_IN:
        # Cases that suit our kernel suit a plug-in's, which must not be loaded here.
        schema = dataclasses.replace(schema, implementation=BUILT_IN, parameters=())
    own = [
        case
        for case in builtin_cases().values()
        if schema.kernel in case.operators and not is_big(case.name)
    ]
    nodes = [case for case in own if isinstance(case, NodeCase)]
    # Stable, so that the operator's first benchmark case of the right type leads.
    nodes.sort(key=lambda case: (not case.benchmark, not _declares(case, schema.element_type)))
    fits = (fit for case in nodes if (fit := _fit(case, schema)))
    passed_over = []
    for leader in fits:
        if _threshold_acts(leader, schema):
            break
        passed_over.append(leader)
    else:
        if not passed_over:
            return Candidates((), tuple(_declared(case) for case in own if case.kind == "model"))
        leader = passed_over.pop(0)
    short = len(leader.rungs) < _FEWEST_RUNGS
    others = chain(passed_over, fits) if with_shapes or short else ()
    return Candidates(
        ladder=tuple(_derived(leader.case, rung) for rung in leader.rungs),
        shapes=tuple(_derived(case, rungs[0]) for case, rungs in others if case.benchmark or short),
    )


def _fit(case: NodeCase, schema: TuningSchema) -> _Fit | None:
    dimensions = sorted({n for shape in _shapes(case) for n in shape if n >= _SHORTEST_RESIZED})
    for variant in _typings(case, schema):
        floors = _floors(variant, dimensions, schema)
        if floors or _try(variant, schema):
            return _Fit(case, [replace(variant, sizes=sizes) for sizes in _halvings(floors)])
    return None


def _threshold_acts(fit: _Fit, schema: TuningSchema) -> bool:
    """Some cases never split, however large: the output may be a view of the input."""
    lowest = {p.name: p.minimum for p in schema.parameters if is_threshold(p.name)}
    plans = (_try(rung, schema, lowest) for rung in (*fit.rungs[:0:-4], fit.rungs[0]))
    return not lowest or any(plan and plan.counters().tasks for plan in plans)


def _typings(case: NodeCase, schema: TuningSchema) -> Iterator[Variant]:
    """The case as it is, then retyped, at each opset in which the operator may gain the type."""
    if _declares(case, schema.element_type):
        yield Variant(template=case.name)
    kernel = next(each for each in kernels() if each.name == schema.kernel)
    accepting = [r for r in kernel.registrations if schema.element_type in r.element_types]
    newest = onnx.defs.onnx_opset_version()
    for registration in reversed(accepting):
        for opset in (None, min(registration.last_opset, newest)):
            yield Variant(
                template=case.name,
                element_type=schema.element_type,
                key_input=registration.key_input,
                opset=opset,
            )


def _floors(variant: Variant, dimensions: list[int], schema: TuningSchema) -> dict[int, int]:
    """How far each dimension may shrink. An attribute or another input can hold one in place."""
    smallest = {dimension: _halved_to(dimension, _SHORTEST_RESULTS[0]) for dimension in dimensions}
    if not smallest or _try(replace(variant, sizes=smallest), schema):
        return smallest
    floors: dict[int, int] = {}
    for dimension in reversed(dimensions):
        for floor in (_halved_to(dimension, shortest) for shortest in _SHORTEST_RESULTS):
            sizes = floors | {dimension: floor}
            if floor < dimension and _try(replace(variant, sizes=sizes), schema):
                floors = sizes
                break
    return floors


def _try(variant: Variant, schema: TuningSchema, values: KernelValues | None = None) -> Plan | None:
    """The plan after one run, if the variant is valid and uses the schema's kernel and type."""
    key = schema.kernel, schema.element_type
    try:
        case = build_variant(variant.template, variant)
        plan = Plan(
            case.model, threads=2 if values else 1, tuning={key: values} if values else None
        )
        plan.run(case.data_sets[0].inputs)
    except Exception:  # A variant that makes no sense may raise anything, in numpy, onnx or here.
        return None
    return plan if key in plan.kernels_used() else None


def _halvings(floors: dict[int, int]) -> list[dict[int, int]]:
    """From the declared size down, halving the longest dimension that may still shrink."""
    sizes = {dimension: dimension for dimension in floors}
    steps: list[dict[int, int]] = [{}]
    while len(steps) < _MOST_RUNGS and (free := [d for d in sizes if sizes[d] > floors[d]]):
        sizes[max(free, key=lambda dimension: sizes[dimension])] //= 2
        steps.append(dict(sizes))
    return steps


def _halved_to(dimension: int, shortest: int) -> int:
    while dimension >= 2 * shortest:
        dimension //= 2
    return dimension


def _shapes(case: NodeCase) -> list[tuple[int, ...]]:
    """Those of generated inputs, and values that may give the output's, if that is larger."""
    shapes, spelled = [], []
    for described in case.inputs.values():
        if isinstance(described, Uniform):
            shapes.append(described.shape)
        elif callable(described):
            value = described(np.random.default_rng(0))
            shapes.append(np.shape(value[0] if isinstance(value, list) and value else value))
            spelled.append(size_entries(value))
        elif isinstance(described, int | list | tuple):
            spelled.append(size_entries(np.asarray(described)))
    return shapes + [each for each in spelled if prod(each) > max(map(prod, shapes), default=0)]


def _declares(case: NodeCase, element_type: str) -> bool:
    types = [each.dtype for each in case.inputs.values() if isinstance(each, Uniform)]
    return element_type in types or not types


def _declared(case: BuiltinCase) -> CaseRef:
    return CaseRef(
        name=case.name, source="builtin", kind=case.kind, tag=case.tag, operators=case.operators
    )


def _derived(case: NodeCase, variant: Variant) -> CaseRef:
    if variant == Variant(template=case.name):
        return _declared(case)
    typed = f"_as_{variant.element_type.lower()}" if variant.element_type else ""
    sized = "_at_" + "x".join(map(str, variant.sizes.values())) if variant.sizes else ""
    return replace(_declared(case), name=case.name + typed + sized, variant=variant)
