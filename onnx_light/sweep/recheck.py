"""Gives further paired rounds to the cases that the regression gate cannot yet call.

On a shared machine two processes may differ by 10%, and a few rounds then show nothing. Quiet cases
are cleared at once, so the time goes to those that are noisy or look changed. Decisions follow from
stored measurements alone, so a resumed run retraces them.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from math import log
from typing import TypeAlias

from onnx_light.analysis.changes import LOOKS, NOISE_FLOOR
from onnx_light.analysis.regression import compare_runtimes
from onnx_light.records.comparison import CaseChange
from onnx_light.records.report import Report
from onnx_light.records.run import RunPlan, Target
from onnx_light.records.task import Cell, Task
from onnx_light.sweep.collector import Collector
from onnx_light.sweep.matrix import make_task

__all__ = ["recheck_suspects"]

# A case's name and its descriptor's id.
_Key: TypeAlias = tuple[str, str]

# How long all further rounds may take, against the planned ones, if over --max-confirm-time.
_TIME_FACTOR = 20


def recheck_suspects(collector: Collector) -> None:
    plan, report = collector.plan, collector.report()
    threshold = plan.options.fail_on_regression or 0
    subject, reference = labels = [runtime.label for runtime in plan.runtimes[:2]]
    costs = _round_seconds(report, labels)
    budget = max(plan.options.confirm_seconds, _TIME_FACTOR * report.rounds * sum(costs.values()))
    left, suspects = budget, set(costs)
    for done, look in zip((0, *LOOKS), LOOKS, strict=False):
        so_far = {c: m for c, m in collector.measurements("recheck").items() if c.round < done}
        cases = compare_runtimes(report, subject, reference, threshold, so_far).cases
        if done and any(case.regression for case in cases):
            return
        prices = {key: costs[key] * (look - done) for key in suspects}
        cases = [case for case in cases if _key(case) in suspects]
        # A change must outlast the planned rounds, which one spell of bad luck can cover.
        undecided = [c for c in cases if not c.settled or (not done and _is_change(c))]
        if sum(prices[_key(case)] for case in undecided) > left:
            # The gate cannot pass any more, but it can still find a regression.
            undecided = [case for case in undecided if case.ratio > 1 + threshold / 100]
        suspects = _affordable(undecided, prices, left)
        left -= sum(prices[key] for key in sorted(suspects))
        # A cleared case that looks changed gets its verdict too, while time is plentiful.
        unclear = [c for c in cases if _looks_changed(c, done) and _key(c) not in suspects]
        extras = _affordable(unclear, prices, left - budget / 2)
        left -= sum(prices[key] for key in sorted(extras))
        suspects |= extras
        if not suspects:
            return
        rounds = range(done, look)
        tasks = {t.cpu.id: _tasks(plan, t, labels, suspects, rounds) for t in plan.targets}
        collector.measure(tasks, len(suspects) * len(rounds), "Rechecking")


def _key(case: CaseChange) -> _Key:
    return case.name, case.cpu_id


def _is_change(case: CaseChange) -> bool:
    return case.verdict in ("faster", "slower")


def _looks_changed(case: CaseChange, done: int) -> bool:
    if case.verdict != "inconclusive" or not case.settled or not case.interval:
        return False
    margin = log(case.interval[1] / case.interval[0]) / 2
    # The interval of the planned rounds alone is wide, and they are cheap to follow up.
    return abs(log(case.ratio)) > max(NOISE_FLOOR / 2, margin * (0.6 if done else 0.2))


def _round_seconds(report: Report, labels: Sequence[str]) -> dict[_Key, float]:
    """What one round of both runtimes took, for each case."""
    costs: dict[_Key, float] = defaultdict(float)
    for row in report.cases:
        if not row.set_index and row.runtime in labels:
            costs[row.name, row.cpu_id] += (row.total_seconds or 0.0) / report.rounds
    return costs


def _affordable(
    cases: Sequence[CaseChange], prices: Mapping[_Key, float], seconds: float
) -> set[_Key]:
    """Those that look slowest come first."""
    chosen = set()
    for key in map(_key, sorted(cases, key=lambda case: -case.ratio)):
        if prices[key] <= seconds:
            seconds -= prices[key]
            chosen.add(key)
    return chosen


def _tasks(
    plan: RunPlan, target: Target, labels: list[str], suspects: Collection[_Key], rounds: range
) -> Iterator[Task]:
    cases = [case for case in plan.cases if (case.name, target.cpu.id) in suspects]
    for number in rounds:
        order = labels[::-1] if number % 2 else labels
        for case in cases:
            cells = [Cell(case.name, 0, target.cpu.id, side, "recheck", number) for side in order]
            yield make_task(plan, target, case, cells)
