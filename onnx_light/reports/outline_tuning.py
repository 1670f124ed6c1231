"""What a report says to people about tuning: each set's metrics, the winner and the advice."""

from onnx_light.records.report import (
    BestAlong,
    BestRange,
    Report,
    Row,
    SetMetrics,
    TuningComparison,
)
from onnx_light.records.wording import (
    MISSING,
    counted,
    format_parameters,
    some_of,
)
from onnx_light.reports.axes import Axes, Key
from onnx_light.reports.blocks import (
    Bad,
    Block,
    Caution,
    Code,
    Column,
    Command,
    Faint,
    Good,
    Section,
    speedup_cell,
    tabulate,
)
from onnx_light.reports.cells import (
    count_cell,
    interval_cell,
    latency_cell,
    quantity_cell,
    ranged_speedup_cell,
    seconds_cell,
)
from onnx_light.reports.pivot import main_rate
from onnx_light.reports.views import (
    best_sets,
    grouped,
    listed_sets,
    on_descriptor,
    set_values,
    subject_rows,
)

__all__ = ["tuning_section", "tuning_sections", "tuning_verdict", "tuning_verdicts"]

_MOST_SET_COLUMNS = 8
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
        Column("average\nlatency", lambda m: seconds_cell(m.average)),
        Column("sum of\nlatency", lambda m: seconds_cell(m.sum)),
        Column("median\nlatency", lambda m: seconds_cell(m.median)),
        Column("max\nlatency", lambda m: seconds_cell(m.max_latency)),
        Column("average\nspeedup", lambda m: speedup_cell(m.average_speedup, m.speedup_interval)),
        Column("median\nspeedup", lambda m: speedup_cell(m.median_speedup, m.speedup_interval)),
        Column("max\nspeedup", lambda m: speedup_cell(m.max_speedup, m.speedup_interval)),
    ]
    if any(metrics.speedup_interval for metrics in tuning.values[1:]):
        columns.append(
            Column(
                "95% range",
                lambda m: "" if m is tuning.values[0] else interval_cell(m.speedup_interval),
            )
        )
    return columns


def _speedup_column(index: int, title: str) -> Column[dict[int, Row]]:
    def cell(by_set: dict[int, Row]) -> str:
        if (row := by_set.get(index)) is None:
            return MISSING
        if row.status != "completed":
            return latency_cell(row)
        return ranged_speedup_cell(row.speedup, row.speedup_interval)

    return Column(title, cell)


def _key_column(key: Key) -> Column[dict[int, Row]]:
    return Column(key.title, lambda by_set: key.cell(by_set[0]), key.numeric)


def _case_blocks(report: Report, cpu_id: str, axes: Axes) -> list[Block]:
    """Each case's speedup under each set, for the cases that the sets can affect."""
    tuning = report.tuning_by_cpu[cpu_id]
    rows = [r for r in subject_rows(report) if r.cpu_id == cpu_id and r.uses_kernel is not False]
    cases = grouped(sorted(rows, key=axes.order), lambda row: row.name).values()
    lines = [{row.set_index: row for row in of_case} for of_case in cases]
    lines = [by_set for by_set in lines if 0 in by_set and by_set[0].status == "completed"]
    if not lines:
        return []
    keys, shown = axes.keys([by_set[0] for by_set in lines]), best_sets(tuning, _MOST_SET_COLUMNS)
    columns = [*map(_key_column, keys), Column("default", lambda by_set: latency_cell(by_set[0]))]
    if len(axes.cases) == 1 and (rate := main_rate(rows)):
        columns.append(
            Column(f"default\n{rate.unit}", lambda by_set: quantity_cell(rate.of(by_set[0])))
        )
    columns += [_speedup_column(index, set_values(tuning.values[index])) for index in shown]
    note = "The latency at the default, then the speedup under each other set"
    if len(shown) < len(tuning.values) - 1:
        note += f": the best {len(shown)} of them here, and all in the files"
    return [tabulate(lines, columns, keys=len(keys)), Faint(f"{note}.")]


def _stretch_blocks(tuning: TuningComparison) -> list[Block]:
    changing = [along for along in tuning.best_along if len(along.ranges) > 1]
    several = len({along.base_name for along in changing}) > 1

    def place(line: tuple[BestAlong, BestRange]) -> str:
        along = line[0]
        words = [along.base_name if several else "", format_parameters(along.fixed)]
        where = ", ".join(filter(None, words))
        return f"{along.axis} at {where}" if where else along.axis

    columns: list[Column[tuple[BestAlong, BestRange]]] = [
        Column("along", place, numeric=False),
        Column("from", lambda line: count_cell(line[1].first)),
        Column("to", lambda line: count_cell(line[1].last)),
        Column("best set", lambda line: ", ".join(map(str, line[1].parameters.values()))),
        Column("speedup", lambda line: ranged_speedup_cell(line[1].speedup, line[1].interval)),
    ]
    lines = [(along, stretch) for along in changing for stretch in along.ranges]
    return [tabulate(lines, columns)] if lines else []


def tuning_section(report: Report, cpu_id: str, axes: Axes) -> Section:
    tuning = report.tuning_by_cpu[cpu_id]
    title, scope = f"Tuning {tuning.runtime}", counted(tuning.cases_using_kernel, "case")
    if tuning.kernel:
        title = f"Tuning {tuning.kernel} {tuning.element_type} ({tuning.implementation})"
        scope = (
            f"the cases that use the kernel: {tuning.cases_using_kernel:,} of {report.selected:,}"
        )
    blocks = [
        f"Ranked by {tuning.criterion}, over {scope}.",
        tabulate(listed_sets(tuning), _set_columns(tuning)),
        *_stretch_blocks(tuning),
        *_case_blocks(report, cpu_id, axes),
    ]
    return Section(title + on_descriptor(report, cpu_id), blocks)


def tuning_sections(report: Report, axes: Axes) -> list[Section]:
    return [tuning_section(report, cpu_id, axes) for cpu_id in report.tuning_by_cpu]


def tuning_verdict(tuning: TuningComparison, where: str = "") -> str:
    if tuning.selected_parameters is None:
        return Bad(f"No set could be selected{where}.")
    text = f"Selected {format_parameters(tuning.selected_parameters)}{where}"
    if tuning.verdict is None:
        return Caution(f"{text}: not confirmed.")
    if tuning.verdict == "baseline":
        return f"{text}: the baseline."
    text += f": {tuning.verdict}"
    if tuning.confirmation and tuning.confirmation.rounds:
        text += f" in {counted(tuning.confirmation.rounds, 'paired round')}"
    return _VERDICT_TONES[tuning.verdict](f"{text}.")


def _along_axes(tuning: TuningComparison) -> list[str]:
    if changing := [along.axis for along in tuning.best_along if len(along.ranges) > 1]:
        return [f"No one set is the best everywhere: it changes along {some_of(changing)}."]
    axes = some_of(along.axis for along in tuning.best_along)
    return [f"The best set does not surely change along {axes}."] if axes else []


def tuning_verdicts(report: Report) -> list[Block]:
    blocks: list[Block] = []
    for cpu_id, tuning in report.tuning_by_cpu.items():
        blocks.append(tuning_verdict(tuning, on_descriptor(report, cpu_id)))
        if tuning.advice:
            blocks.append(tuning.advice)
        if tuning.persist_command:
            blocks.append(Command(tuning.persist_command))
        if tuning.apply_code:
            blocks.append(Code(tuning.apply_code.rstrip()))
        blocks += _along_axes(tuning)
    return blocks
