"""Running plug-ins on every case of their operators, before any speed of theirs counts."""

from collections.abc import Iterable, Iterator, Mapping

from onnx_light.cases.builtin import builtin_cases
from onnx_light.cases.corpus.cache import node_manifest
from onnx_light.records.plugin import BUILT_IN, IMPLEMENTATION
from onnx_light.records.run import RunPlan, Target
from onnx_light.records.task import FAILURES, CaseRef, Cell, Limits, Measurement

__all__ = ["VETTING_LIMITS", "faults_by_set", "first_sets", "vetting_cases", "was_vetted"]

# A plain first version may be a hundred times slower than ours.
VETTING_LIMITS = Limits(repeat=1, warmup=0, max_repeat_time=1.0, timeout=20.0, fit_timeout=False)

# One element, less than a vector, vectors and a tail, and enough for several threads.
_AWKWARD_CAPS = (1, 7, 35, 259, 100_003)
_SIZEABLE_PER_OPERATOR = 3


def vetting_cases(kernels: Iterable[str]) -> tuple[CaseRef, ...]:
    """Our test cases of these kernels, ONNX's, and our benchmark cases at awkward sizes."""
    refs: dict[str, CaseRef] = {}
    for kernel in dict.fromkeys(kernels):
        own = [c for c in builtin_cases().values() if c.kind == "node" and kernel in c.operators]
        sizeable = [case for case in own if case.benchmark and case.dims]
        found = [CaseRef(name=case.name, source="builtin") for case in own if not case.benchmark]
        for case in sizeable[:_SIZEABLE_PER_OPERATOR]:
            found += _at_awkward_sizes(case.name, case.dims)
        if not sizeable:
            plain = [case.name for case in own if case.benchmark][:_SIZEABLE_PER_OPERATOR]
            found += [CaseRef(name=name, source="builtin") for name in plain]
        if own:
            found += _node_cases(kernel)
        refs |= {ref.name: ref for ref in found}
    return tuple(refs.values())


def _node_cases(kernel: str) -> Iterator[CaseRef]:
    for name, entry in sorted(node_manifest().cases.items()):
        # An expanded case spells out another operator, and tests that one.
        if kernel in entry.operators and "_expanded" not in name:
            yield CaseRef(name=name, source="node")


def _at_awkward_sizes(name: str, usual: Mapping[str, int]) -> Iterator[CaseRef]:
    for cap in _AWKWARD_CAPS:
        # No two alike, so that one taken for another shows.
        dims = {
            dim: max(1, min(cap + 2 * position * (cap > 1), size - 1 | 1))
            for position, (dim, size) in enumerate(usual.items())
        }
        point = ",".join(f"{dim}={size}" for dim, size in dims.items())
        yield CaseRef(name=f"{name}[{point}]", source="builtin", dims=dims, base_name=name)


def first_sets(target: Target) -> list[int]:
    """Each implementation's first set. Ours needs no vetting."""
    firsts: dict[object, int] = {}
    for index, values in enumerate(target.sets):
        firsts.setdefault(values.get(IMPLEMENTATION), index)
    return [index for name, index in firsts.items() if name != BUILT_IN]


def was_vetted(measurement: Measurement) -> bool:
    return bool(measurement.verified and measurement.plugin_nodes)


def faults_by_set(
    plan: RunPlan, vetted: Mapping[Cell, Measurement]
) -> dict[tuple[str, int], Measurement]:
    """By descriptor and set. A fault in an implementation's first set condemns all its sets."""
    faults: dict[tuple[str, int], Measurement] = {}
    targets = {target.cpu.id: target for target in plan.targets}
    for cell, measurement in sorted(vetted.items(), key=lambda item: item[0].case):
        # An awkward size may make no sense for the case, which then cannot even be made.
        was_reached = measurement.materialization_seconds is not None
        failed = measurement.status in FAILURES | {"timeout"}
        if not (failed and was_reached and measurement.plugin_nodes != 0):
            continue
        target = targets[cell.cpu_id]
        name = target.sets[cell.set_index].get(IMPLEMENTATION)
        for index, values in enumerate(target.sets):
            alike = cell.set_index in first_sets(target) and values.get(IMPLEMENTATION) == name
            if alike or index == cell.set_index:
                faults.setdefault((cell.cpu_id, index), measurement)
    return faults
