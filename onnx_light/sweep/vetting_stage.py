"""The stage in which plug-ins are vetted."""

from collections.abc import Mapping, Sequence

from onnx_light.records.plugin import BUILT_IN, IMPLEMENTATION
from onnx_light.records.task import Cell
from onnx_light.sweep.collector import Collector
from onnx_light.sweep.matrix import make_task
from onnx_light.sweep.vetting import VETTING_LIMITS, faults_by_set, first_sets

__all__ = ["VETTING", "vet_implementations", "vet_winners"]

# The stage's label, by which an observer knows it.
VETTING = "Vetting"

# A fault that hangs would cost its time limit on every case, so a few go first.
_FIRST_CASES = 2


def vet_implementations(collector: Collector) -> None:
    _vet(collector, {target.cpu.id: first_sets(target) for target in collector.plan.targets})


def vet_winners(collector: Collector) -> None:
    """A parameter's value can break a kernel too. Then the next best set wins, and is vetted."""
    tried: set[tuple[str, int]] = set()
    while collector.plan.vetting:
        winners = {
            (cpu_id, index)
            for cpu_id, comparison in collector.report().tuning_by_cpu.items()
            for index, metrics in enumerate(comparison.values)
            if metrics.selected and metrics.parameters.get(IMPLEMENTATION) != BUILT_IN
        }
        if winners <= tried:
            return
        _vet(collector, {cpu_id: [index] for cpu_id, index in winners - tried})
        tried |= winners


def _vet(collector: Collector, sets: Mapping[str, Sequence[int]]) -> None:
    plan = collector.plan
    for cases in filter(None, (plan.vetting[:_FIRST_CASES], plan.vetting[_FIRST_CASES:])):
        condemned = faults_by_set(plan, collector.measurements("vet"))
        tasks = {
            target.cpu.id: [
                make_task(plan, target, case, [cell], limits=VETTING_LIMITS)
                for index in sets.get(target.cpu.id, ())
                if (target.cpu.id, index) not in condemned
                for case in cases
                for cell in [Cell(case.name, index, target.cpu.id, plan.subject, "vet")]
            ]
            for target in plan.targets
        }
        collector.measure(tasks, sum(map(len, tasks.values())), VETTING)
