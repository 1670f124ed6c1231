"""A stored run as a report."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import get_args

from msgspec.structs import replace

from onnx_light.analysis.peers import compare_with_peers
from onnx_light.analysis.ranking import rank_sets
from onnx_light.analysis.regression import compare_runtimes
from onnx_light.analysis.winners import find_winners
from onnx_light.records.comparison import Comparison
from onnx_light.records.report import Report, Row, RuntimeInfo
from onnx_light.records.run import RunPlan
from onnx_light.records.task import FAILURES, CaseRef, Cell, Measurement, Stage
from onnx_light.store.run_store import RunStore
from onnx_light.sweep.outcome import UNSUCCESSFUL, judge, known_failure_reasons
from onnx_light.sweep.plugin_results import condemn_rows, summarise_plugins
from onnx_light.sweep.rows import empty_row, fill_row

__all__ = ["assemble_report"]


def assemble_report(store: RunStore) -> Report:
    plan, findings = store.plan, store.findings
    options = plan.options
    measured = store.measurements("grid")
    runtimes = _runtimes(plan, measured)
    rows = list(_rows(store, measured))
    vetted = store.measurements("vet")
    condemn_rows(plan, rows, vetted)
    report = Report(
        run_id=plan.run_id,
        name_regex=options.query.regex,
        mode=options.query.mode,
        include_big=options.query.include_big,
        repeat=_common(target.limits.repeat for target in plan.targets),
        warmup=_common(target.limits.warmup for target in plan.targets),
        max_repeat_time=plan.targets[0].limits.max_repeat_time,
        timeout_seconds=plan.timeout,
        save_models=options.save_models,
        selected=len(plan.cases),
        timed_out=sum(row.timed_out for row in rows),
        counts=dict(Counter(row.status for row in rows)),
        collection_seconds=plan.collection_seconds,
        total_seconds=findings.total_seconds,
        versions=plan.versions,
        cpus=[target.cpu for target in plan.targets],
        cases=rows,
        started_at=plan.started_at,
        rounds=options.rounds,
        search=options.search,
        strict=options.strict,
        on_farm=plan.broker is not None,
        min_cases=options.min_cases,
        warnings=list(findings.warnings),
        runtimes=runtimes,
        labels=plan.labels,
        plugins=summarise_plugins(plan, rows, vetted),
        cold_cache=options.cold_cache,
        winners=find_winners(rows, options.noise_floor),
    )
    if plan.is_tuned:
        ranking = (options.criterion, findings.confirmations, options.noise_floor)
        report = rank_sets(report, plan.tuned, *ranking)
    if options.against:
        report = compare_with_peers(report)
    if findings.finished:
        report = replace(report, build_comparison=_against_first_peer(report, store))
    return judge(report, plan, _later_failures(store), finished=findings.finished)


def _later_failures(store: RunStore) -> list[Measurement]:
    """The subject's failures outside the grid, which no row shows."""
    # A heat's crash is tried again set by set, and then in the grid.
    failing = {"screen": {"mismatch"}, "confirm": FAILURES, "recheck": FAILURES}
    return [
        measurement
        for stage in get_args(Stage)
        if stage in failing
        for cell, measurement in store.measurements(stage).items()
        if cell.runtime == store.plan.subject and measurement.status in failing[stage]
    ]


def _runtimes(plan: RunPlan, measured: Mapping[Cell, Measurement]) -> list[RuntimeInfo]:
    """If descriptors had different versions of one, all are named."""
    seen = dict.fromkeys((cell.runtime, m.runtime_version) for cell, m in measured.items())
    return [
        RuntimeInfo(
            label=runtime.label,
            name=runtime.name,
            version=", ".join(sorted(v for label, v in seen if v and label == runtime.label))
            # A run that release 0.1 stored has only the submitter's.
            or plan.versions.get(runtime.label, ""),
            options=runtime.options,
        )
        for runtime in plan.runtimes
    ]


def _against_first_peer(report: Report, store: RunStore) -> Comparison | None:
    """For a gate, or for another build of the subject."""
    options = store.plan.options
    gated = options.fail_on_regression is not None
    if not options.against or not (gated or options.against[0].name == options.runtime.name):
        return None
    further = store.measurements("recheck") if gated and options.confirm else None
    labels = options.runtime.label, options.against[0].label
    return compare_runtimes(report, *labels, options.fail_on_regression, further)


def _rows(store: RunStore, measured: dict[Cell, Measurement]) -> Iterator[Row]:
    plan = store.plan
    models, reasons = store.models(), known_failure_reasons(plan)
    pruned = {cpu_id: set(indices) for cpu_id, indices in store.findings.pruned.items()}
    for case in plan.cases:
        rows = [
            empty_row(plan, target, case, set_index, runtime.label)
            for target in plan.targets
            for set_index in range(len(target.sets))
            for runtime in plan.runtimes
            if runtime in plan.runtimes_of(set_index)
            # Release 0.1 measured its peer beside every set.
            or Cell(case.name, set_index, target.cpu.id, runtime.label) in measured
        ]
        baselines = {(row.cpu_id, row.runtime): row for row in rows if not row.set_index}
        for row in rows:
            cells = (
                Cell(case.name, row.set_index, row.cpu_id, row.runtime, "grid", index)
                for index in range(plan.options.rounds)
            )
            # Popped, so that a large run is not held twice.
            if rounds := [measured.pop(cell) for cell in cells if cell in measured]:
                fill_row(row, rounds, plan.options.rounds)
                if row.status == "completed" and all(m.agrees_with_baseline for m in rounds):
                    _inherit_check(row, baselines[row.cpu_id, row.runtime])
            elif row.set_index in pruned.get(row.cpu_id, ()):
                row.status = "pruned"
            if row.status == "completed" and row.runtime == plan.subject:
                row.model_path = models.get(case.name)
            elif row.status in UNSUCCESSFUL and row.runtime == plan.subject:
                row.known_failure = reasons.get(case.name)
        _settle_kernel_use(plan, case, rows)
        yield from rows


def _inherit_check(row: Row, baseline: Row) -> None:
    """Peers run beside the baseline only, and vouch for a set through it."""
    if baseline.verified:
        row.verified, row.verified_against = True, baseline.verified_against


def _settle_kernel_use(plan: RunPlan, case: CaseRef, rows: list[Row]) -> None:
    """Using the kernel is the case's property, also for a row that ended before it could tell."""
    if plan.tuned is None:
        return
    ours = [row for row in rows if row.runtime == plan.subject]
    told = [row.uses_kernel for row in ours if row.uses_kernel is not None]
    uses = any(told) if told else plan.tuned.kernel in case.operators
    # Where every plug-in declined, ours would only be compared with itself.
    if {row.plugin_nodes for row in ours} - {None} == {0}:
        uses = False
    for row in ours:
        row.uses_kernel = uses


def _common(values: Iterable[int]) -> int | None:
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None
