"""What a run's plug-ins come to: the rows that they spoil, their summary, and an idle run."""

from collections.abc import Mapping, Sequence

from onnx_light.records.plugin import PluginSummary
from onnx_light.records.report import Row
from onnx_light.records.run import RunPlan
from onnx_light.records.task import Cell, Measurement
from onnx_light.sweep.vetting import faults_by_set, was_vetted

__all__ = ["condemn_rows", "summarise_plugins"]


def condemn_rows(plan: RunPlan, rows: Sequence[Row], vetted: Mapping[Cell, Measurement]) -> None:
    """A plug-in that is wrong on any case of its operator gets no speed on another."""
    faults = faults_by_set(plan, vetted)
    for row in rows:
        fault = faults.get((row.cpu_id, row.set_index))
        if fault and row.status == "completed" and row.plugin_nodes:
            row.status = "error" if fault.status == "timeout" else fault.status
            row.verified = False
            row.error = f"The plug-in fails on {fault.cell.case} ({fault.status}): {fault.error}"


def summarise_plugins(
    plan: RunPlan, rows: Sequence[Row], vetted: Mapping[Cell, Measurement]
) -> PluginSummary | None:
    if not plan.options.plugins:
        return None
    nodes: dict[str, int] = {}
    for row in rows:
        if row.plugin_nodes is not None:
            nodes[row.name] = max(nodes.get(row.name, 0), row.plugin_nodes)
    return PluginSummary(
        files=list(plan.options.plugins),
        nodes=sum(nodes.values()) if nodes else None,
        cases=sum(map(bool, nodes.values())),
        vetted_cases=len({cell.case for cell, each in vetted.items() if was_vetted(each)}),
    )
