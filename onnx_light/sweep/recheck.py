"""Gives further paired rounds to the cases that the regression gate cannot yet call.

On a shared machine two processes may differ by 10%, and a few rounds then show nothing. Most cases
are cleared quickly, so the time goes to the few that are noisy or look slower. Decisions follow
from stored measurements alone, so a resumed run retraces them.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from onnx_light.analysis.regression import CaseKey, compare_builds, paired_rounds
from onnx_light.records.comparison import Comparison
from onnx_light.records.report import Report
from onnx_light.records.run import RunPlan, Target
from onnx_light.records.task import Cell, Task
from onnx_light.sweep.collector import Collector
from onnx_light.sweep.matrix import make_task

__all__ = ["recheck_suspects"]

# The numbers of further rounds after which the gate looks again.
_LOOKS = (6, 16, 32, 56, 96)
# How long all of them may take, against the planned rounds, if that is over --max-confirm-time.
_TIME_FACTOR = 3
# The share of that time kept for cases that do look too slow, lest the merely noisy use it up.
_RESERVE = 1 / 3


def recheck_suspects(collector: Collector) -> None:
    plan, report = collector.plan, collector.report()
    costs = _round_seconds(report)
    allowed = max(plan.options.confirm_seconds, _TIME_FACTOR * report.rounds * sum(costs.values()))
    reserve, limit = _RESERVE * allowed, 1 + (plan.options.fail_on_regression or 0) / 100
    suspects = list(costs)
    for done, look in zip((0, *_LOOKS), _LOOKS, strict=False):
        so_far = {c: m for c, m in collector.measurements("recheck").items() if c.round < done}
        comparison = compare_builds(report, plan.options.fail_on_regression, paired_rounds(so_far))
        unsettled, suspects = _unsettled(comparison, set(suspects)), []
        for case, ratio in unsettled.items():
            cost = costs[case] * (look - done)
            if cost <= (allowed if ratio > limit else allowed - reserve):
                allowed -= cost
                suspects.append(case)
        if not suspects:
            return
        rounds = range(done, look)
        tasks = {t.cpu.id: _tasks(plan, t, suspects, rounds) for t in plan.targets}
        collector.measure(tasks, len(suspects) * len(rounds), "Rechecking")


def _round_seconds(report: Report) -> dict[CaseKey, float]:
    """What one round of both builds took, for each case."""
    costs: dict[CaseKey, float] = defaultdict(float)
    for row in report.cases:
        if not row.set_index:
            costs[row.name, row.cpu_id] += (row.total_seconds or 0.0) / report.rounds
    return costs


def _unsettled(comparison: Comparison, among: set[CaseKey]) -> dict[CaseKey, float]:
    """Their ratios, the highest first; none once a regression is certain: the gate has failed."""
    if any(case.regression and case.settled for case in comparison.cases):
        return {}
    cases = sorted((c for c in comparison.cases if c.settled is False), key=lambda c: -c.ratio)
    return {(c.name, c.cpu_id): c.ratio for c in cases if (c.name, c.cpu_id) in among}


def _tasks(
    plan: RunPlan, target: Target, suspects: Sequence[CaseKey], rounds: range
) -> Iterator[Task]:
    wanted = set(suspects)
    cases = [case for case in plan.cases if (case.name, target.cpu.id) in wanted]
    for number in rounds:
        order = plan.runtimes[::-1] if number % 2 else plan.runtimes
        for case in cases:
            cells = [
                Cell(case.name, 0, target.cpu.id, side.label, "recheck", number) for side in order
            ]
            yield make_task(plan, target, case, cells)
