"""The one sentence that ends a tuned report, and the command that goes with a real gain."""

import shlex

from onnx_light.analysis.criteria import is_speedup
from onnx_light.analysis.grid import Grid
from onnx_light.records.cpu import CpuDescriptor
from onnx_light.records.plugin import BUILT_IN, IMPLEMENTATION
from onnx_light.records.report import Confirmation, Report, TuningComparison
from onnx_light.records.task import DEFAULT
from onnx_light.records.wording import format_parameters

__all__ = ["advise", "persist_command"]

_REMEDIES = {
    "pending": "finish the run with `onnx-light resume`",
    "timeout": "raise --timeout, or leave the case out with --exclude",
}


def advise(comparison: TuningComparison, grid: Grid) -> str:
    if comparison.selected_parameters is None:
        return _why_nothing_is_selected(comparison, grid)
    if comparison.verdict == "baseline":
        if not any(of_set.average for of_set in comparison.values[1:]):
            return _why_the_baseline_is_alone(comparison)
        advice = f"Keep the current values: no set beat the baseline by {comparison.criterion}."
        if any(len(row.round_seconds) == 1 for row in grid.column(0)):
            advice += " One round can miss a gain: add --rounds 5."
        return advice
    winner = format_parameters(comparison.selected_parameters)
    if comparison.confirmation:
        return _interpret(comparison.confirmation, winner)
    if comparison.values[0].average is None:
        return (
            f"{winner} ranks first, but the baseline did not complete, so no gain can be confirmed."
        )
    return (
        f"{winner} ranks first, but that may be noise: run the sweep with --confirm and"
        f" --criterion {comparison.criterion} before you rely on it."
    )


def persist_command(comparison: TuningComparison, cpu: CpuDescriptor, report: Report) -> str | None:
    """None where there is nothing to persist: to use an implementation, load its plug-in."""
    values = {n: v for n, v in (comparison.selected_parameters or {}).items() if v != DEFAULT}
    implementation = str(values.pop(IMPLEMENTATION, comparison.implementation))
    if not values:
        return None
    # --set writes for the CPU it runs on, which need not be the one that a farm measured.
    if report.on_farm and not report.plugins:
        return shlex.join(["onnx-light", "kernel", "--import", report.run_id])
    words = ["onnx-light", "kernel", "--kernel", comparison.kernel]
    words += ["--dtype", comparison.element_type, "--threads", str(cpu.threads), "--isa", cpu.isa]
    if report.plugins and implementation != BUILT_IN:
        words += [word for file in report.plugins.files for word in ("--plugin", file)]
        words += ["--impl", implementation]
    for name, value in values.items():
        words += ["--set", f"{name}={value}"]
    return shlex.join(words)


def _interpret(confirmation: Confirmation, winner: str) -> str:
    if confirmation.speedup is None or confirmation.interval is None:
        return f"Keep the current values: {winner} could not be confirmed ({confirmation.note})."
    low, high = confirmation.interval
    figure = f"{confirmation.speedup:.2f}×, 95% interval {low:.2f} to {high:.2f}"
    caveat = f", but {confirmation.note}" if confirmation.note else ""
    if confirmation.verdict == "faster":
        return f"Use {winner}: it is faster than the baseline ({figure}){caveat}."
    if confirmation.verdict == "slower":
        return f"Keep the current values: measured again, {winner} is slower ({figure}){caveat}."
    return (
        f"Keep the current values: measured again, {winner} shows no gain clear of the"
        f" {confirmation.noise_floor:g}% noise floor ({figure}){caveat}."
    )


def _why_the_baseline_is_alone(comparison: TuningComparison) -> str:
    if len(comparison.values) == 1:
        return "Only the current values were measured: give --parameter some that differ from them."
    return "Keep the current values: no other set completed every case that counts."


def _why_nothing_is_selected(comparison: TuningComparison, grid: Grid) -> str:
    if not grid.counted and not comparison.kernel:
        return (
            f"Nothing is selected, because {grid.cases[0][0].runtime} supports none of the cases."
        )
    if not grid.counted:
        return (
            f"Nothing is selected, because no supported case uses {comparison.kernel} on"
            f" {comparison.element_type}: choose cases that do, or let `onnx-light kernel --kernel"
            f" {comparison.kernel} --dtype {comparison.element_type} --tune` make them."
        )
    failed = next((row for row in grid.column(0) if row.status != "completed"), None)
    if failed is None:
        return "Nothing is selected, because the times are too short to read: use --mode benchmark."
    remedy = _REMEDIES.get(failed.status, "mend the case, or leave it out with --exclude")
    if is_speedup(comparison.criterion) and any(of_set.average for of_set in comparison.values):
        remedy += ", or rank by a latency criterion such as median"
    return (
        f"Nothing is selected, because the baseline's row for {failed.name} has the status"
        f" {failed.status}: {remedy}."
    )
