"""What a report says to people about tuning: each set's metrics, the winner and the advice."""

from onnx_light.records.report import Report, SetMetrics, TuningComparison
from onnx_light.records.wording import (
    counted,
    format_interval,
    format_parameters,
    format_ratio,
    format_seconds,
)
from onnx_light.reports.blocks import (
    Bad,
    Block,
    Caution,
    Column,
    Command,
    Faint,
    Good,
    Section,
    speedup_cell,
    tabulate,
)
from onnx_light.reports.views import listed_sets, on_descriptor, set_values

__all__ = ["tuning_sections", "tuning_verdict", "tuning_verdicts"]

_VERDICT_TONES = {"faster": Good, "slower": Bad, "inconclusive": Caution}


def _set_name(metrics: SetMetrics, tuning: TuningComparison) -> str:
    marks = {
        "default": metrics is tuning.values[0],
        "selected": metrics.selected,
        "pruned": metrics.pruned,
        "timed out": metrics.timed_out,
    }
    said = ", ".join(mark for mark, applies in marks.items() if applies)
    name = set_values(metrics) + (f" ({said})" if said else "")
    if metrics.selected and tuning.verdict == "faster":
        return Good(name)
    return Faint(name) if metrics.pruned else name


def _set_columns(tuning: TuningComparison) -> list[Column[SetMetrics]]:
    columns: list[Column[SetMetrics]] = [
        Column(", ".join(tuning.parameter_names), lambda m: _set_name(m, tuning), numeric=False),
        Column("average\nlatency", lambda m: format_seconds(m.average)),
        Column("sum of\nlatency", lambda m: format_seconds(m.sum)),
        Column("median\nlatency", lambda m: format_seconds(m.median)),
        Column("max\nlatency", lambda m: format_seconds(m.max_latency)),
        Column("average\nspeedup", lambda m: speedup_cell(m.average_speedup, m.speedup_interval)),
        Column("median\nspeedup", lambda m: speedup_cell(m.median_speedup, m.speedup_interval)),
        Column("max\nspeedup", lambda m: speedup_cell(m.max_speedup, m.speedup_interval)),
    ]
    if any(metrics.speedup_interval for metrics in tuning.values):
        columns.append(Column("95% range", lambda m: format_interval(m.speedup_interval)))
    return columns


def _title(report: Report, cpu_id: str) -> str:
    tuning = report.tuning_by_cpu[cpu_id]
    where = on_descriptor(report, cpu_id)
    return f"Tuning {tuning.kernel} {tuning.element_type} ({tuning.implementation}){where}"


def tuning_sections(report: Report) -> list[Section]:
    return [
        Section(
            _title(report, cpu_id),
            [
                f"Ranked by {tuning.criterion}, over the cases that use the kernel: "
                f"{tuning.cases_using_kernel:,} of {report.selected:,}.",
                tabulate(listed_sets(tuning), _set_columns(tuning)),
            ],
        )
        for cpu_id, tuning in report.tuning_by_cpu.items()
    ]


def _evidence(tuning: TuningComparison) -> list[str]:
    """The confirmed figure, unless the advice already quotes it."""
    confirmed = tuning.confirmation
    if not (confirmed and confirmed.speedup) or format_ratio(confirmed.speedup) in tuning.advice:
        return []
    text = f"Measured again against the default: {format_ratio(confirmed.speedup)}"
    if confirmed.interval:
        text += f", 95% range {format_interval(confirmed.interval)}"
    return [f"{text}."]


def tuning_verdict(tuning: TuningComparison, where: str = "") -> list[str]:
    """The winner with its verdict, then what the verdict rests on."""
    if tuning.selected_parameters is None:
        return [Bad(f"No set could be selected{where}.")]
    text = f"Selected {format_parameters(tuning.selected_parameters)}{where}"
    if tuning.verdict is None:
        return [Caution(f"{text}: not confirmed.")]
    if tuning.verdict == "baseline":
        return [f"{text}: the baseline."]
    text += f": {tuning.verdict}"
    if tuning.confirmation and tuning.confirmation.rounds:
        text += f" in {counted(tuning.confirmation.rounds, 'paired round')}"
    return [_VERDICT_TONES[tuning.verdict](f"{text}."), *_evidence(tuning)]


def tuning_verdicts(report: Report) -> list[Block]:
    blocks: list[Block] = []
    for cpu_id, tuning in report.tuning_by_cpu.items():
        blocks += tuning_verdict(tuning, on_descriptor(report, cpu_id))
        note = tuning.confirmation.note if tuning.confirmation else None
        if note and note not in tuning.advice:
            blocks.append(Faint(note))
        if tuning.advice:
            blocks.append(tuning.advice)
        if tuning.persist_command:
            blocks.append(Command(tuning.persist_command))
    return blocks
