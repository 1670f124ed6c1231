"""The cases on which a schema can be calibrated: its kernel's own, resized and retyped."""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

import numpy as np
import onnx
from msgspec.structs import replace

from onnx_light.cases.builtin import BuiltinCase, builtin_cases
from onnx_light.cases.builtin.declare import NodeCase
from onnx_light.cases.builtin.inputs import Input, Uniform
from onnx_light.cases.builtin.variants import build_variant
from onnx_light.cases.case import Case
from onnx_light.records.task import CaseRef, Variant
from onnx_light.runtime.plan import Plan
from onnx_light.runtime.registry import TuningSchema, kernels

__all__ = ["Candidates", "find_candidates"]

# Shorter dimensions are part of a case's nature: a window, colour channels, coordinates.
_SHORTEST_RESIZED = 8
_SHORTEST_RESULT = 4
_MOST_RUNGS = 16
# Whatever a derived case that makes no sense raises, in numpy, in onnx or in our runtime.
_INVALID = Exception


@dataclass(frozen=True)
class Candidates:
    # One case at sizes that halve, largest first.
    ladder: tuple[CaseRef, ...]
    # The kernel's other shapes, as they are declared.
    shapes: tuple[CaseRef, ...]


def find_candidates(schema: TuningSchema, *, with_shapes: bool) -> Candidates:
    """Both are empty if no built-in case can be made to run the kernel on this type."""
    own = [
        case
        for case in builtin_cases().values()
        if schema.kernel in case.operators and "_big_" not in case.name
    ]
    nodes = [case for case in own if isinstance(case, NodeCase)]
    # Stable, so that the operator's first benchmark case of the right type leads.
    nodes.sort(key=lambda case: (not case.benchmark, not _declares(case, schema.element_type)))
    fitted = ((case, *fit) for case in nodes if (fit := _fit(case, schema)))
    first = next(fitted, None)
    if first is None:
        return Candidates((), tuple(_declared(case) for case in own if case.kind == "model"))
    template, variant, free = first
    rungs = [_derived(template, replace(variant, sizes=sizes)) for sizes in _halvings(free)]
    wanted = with_shapes or len(rungs) == 1
    others = [
        _derived(case, other)
        for case, other, _ in (fitted if wanted else ())
        if case.benchmark or len(rungs) == 1
    ]
    return Candidates(tuple(rungs), tuple(others))


def _fit(case: NodeCase, schema: TuningSchema) -> tuple[Variant, list[int]] | None:
    """How the case runs the schema's type, and which of its dimensions may then change."""
    dimensions = sorted({n for shape in _shapes(case) for n in shape if n >= _SHORTEST_RESIZED})
    for variant in _typings(case, schema):
        free = _free_dimensions(variant, dimensions, schema)
        if free or _runs(variant, schema):
            return variant, free
    return None


def _typings(case: NodeCase, schema: TuningSchema) -> Iterator[Variant]:
    """The case as it is, then retyped, at each opset in which the operator may gain the type."""
    if _declares(case, schema.element_type):
        yield Variant(template=case.name)
    (kernel,) = (each for each in kernels() if each.name == schema.kernel)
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


def _free_dimensions(variant: Variant, dimensions: list[int], schema: TuningSchema) -> list[int]:
    """All of them as a rule; else those that no attribute or other dimension holds in place."""

    def can_shrink(chosen: list[int]) -> bool:
        return _runs(replace(variant, sizes={n: _smallest(n) for n in chosen}), schema)

    if not dimensions or can_shrink(dimensions):
        return dimensions
    free: list[int] = []
    for dimension in reversed(dimensions if len(dimensions) > 1 else []):
        if can_shrink([*free, dimension]):
            free.append(dimension)
    return free


def _runs(variant: Variant, schema: TuningSchema) -> bool:
    try:
        case = build_variant(variant.template, variant)
        return (schema.kernel, schema.element_type) in _kernels_used(case)
    except _INVALID:
        return False


def _kernels_used(case: Case) -> set[tuple[str, str]]:
    # On one thread, so that this process starts no pool before it forks the worker.
    plan = Plan(case.model, threads=1)
    plan.run(case.data_sets[0].inputs)
    return plan.kernels_used()


def _halvings(free: list[int]) -> list[dict[int, int]]:
    """From the declared size down, halving the longest free dimension each time."""
    sizes = {dimension: dimension for dimension in free}
    steps: list[dict[int, int]] = [{}]
    while len(steps) < _MOST_RUNGS and max(sizes.values(), default=0) >= 2 * _SHORTEST_RESULT:
        sizes[max(sizes, key=lambda dimension: sizes[dimension])] //= 2
        steps.append(dict(sizes))
    return steps


def _smallest(dimension: int) -> int:
    while dimension >= 2 * _SHORTEST_RESULT:
        dimension //= 2
    return dimension


def _shapes(case: NodeCase) -> list[tuple[int, ...]]:
    """Those of generated inputs, and literals that may be the shape of the output."""
    shapes = [_shape_of(each) for each in case.inputs.values() if callable(each)]
    literals = [each for each in case.inputs.values() if isinstance(each, list | tuple)]
    whole = [tuple(each) for each in literals if all(type(n) is int for n in each)]
    return shapes + [each for each in whole if prod(each) > max(map(prod, shapes), default=0)]


def _shape_of(described: Input) -> tuple[int, ...]:
    if isinstance(described, Uniform):
        return described.shape
    value = described(np.random.default_rng(0))
    return np.shape(value[0] if isinstance(value, list) and value else value)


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
