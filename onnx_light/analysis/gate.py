"""From estimates to verdicts, and the gate that fails on a regression."""

from collections.abc import Iterator
from math import exp, log
from statistics import median

from onnx_light.analysis.changes import Estimate
from onnx_light.errors import ExitCode
from onnx_light.records.comparison import CaseChange, Comparison
from onnx_light.records.wording import format_change, some_of

__all__ = ["apply_gate", "doubts", "judge_change", "rounds_needed"]

# The chance of even one false alarm, over all the cases of a comparison.
_RISK = 0.05
# The gate may be looked at after each batch of further rounds. To stop there takes evidence that
# risks only this share, so that the looks add little to the risk of the last.
_EARLY_SHARE = 0.05
# A case is cleared once a slowdown this far past the threshold has no more than this chance.
_MARGIN, _MISS_RISK = 1.09, 0.015
# Two builds of the same source differ by about this much, from where their code happens to lie.
_NOISE_FLOOR = 1.02


def rounds_needed(cases: int) -> int:
    """The fewest rounds that the gate will judge.

    A case is misread when most of its rounds are disturbed. If one round in fifty is, that befalls
    about one case in 13,000 with five rounds, and one in 190,000 with seven.
    """
    return 5 if cases <= 500 else 7


def judge_change(
    change: CaseChange, estimate: Estimate, cases: int, threshold_percent: float | None
) -> None:
    change.ratio = exp(estimate.centre)
    low, high = change.interval = estimate.interval(_RISK / 2 / cases)
    if threshold_percent is not None:
        limit = 1 + threshold_percent / 100
        # The gate looks one way only, so all of the risk goes to that end.
        change.regression = estimate.interval(_RISK / cases)[0] > limit
        convicted = estimate.interval(_EARLY_SHARE * _RISK / cases)[0] > limit
        cleared = change.ratio <= limit and estimate.interval(_MISS_RISK)[1] < limit * _MARGIN
        change.settled = convicted or cleared
    if change.regression or low > _NOISE_FLOOR:
        change.verdict = "slower"
    else:
        change.verdict = "faster" if high < 1 / _NOISE_FLOOR else "unchanged"


def doubts(comparison: Comparison) -> Iterator[str]:
    """What the reader should know before trusting the verdicts."""
    cases = comparison.cases
    if comparison.data_changed:
        yield (
            f"The case data differ for {some_of(comparison.data_changed)}: another model or other "
            "inputs under the same name, so the times are not compared."
        )
    if any(case.interval is None for case in cases):
        yield (
            "A single round is too little evidence to tell a change from noise. "
            f"Measure both sides with --rounds {rounds_needed(len(cases))}."
        )
    if unsure := [c.name for c in cases if c.settled is False and not c.regression]:
        remedy = "more --rounds" if comparison.paired else "more --rounds, or `backend --against`"
        yield (
            f"Too noisy for the gate to rule out a slowdown: {some_of(unsure)}. "
            f"To settle it, use a quieter machine or {remedy}."
        )
    shift = median(case.ratio for case in cases) if len(cases) >= 8 else 1
    if not comparison.paired and comparison.a.cpus == comparison.b.cpus and abs(log(shift)) > 0.03:
        yield (
            f"Most cases moved together, by {shift - 1:+.0%}, as they do when the machine drifts. "
            "`backend --against OTHER_VENV/bin/python` measures two builds free of drift."
        )


def _gate_failures(comparison: Comparison, threshold_percent: float) -> Iterator[str]:
    slower = [f"{c.name} ({format_change(c.ratio)})" for c in comparison.cases if c.regression]
    stopped = [
        f"{change.name} ({change.b_status})"
        for change in comparison.status_changed
        if change.a_status == "completed" and change.known_failure is None
    ]
    if slower:
        yield f"Slower by more than {threshold_percent:g}%: {some_of(slower)}."
    if comparison.vanished:
        yield f"Vanished: {some_of(comparison.vanished)}. Select the same cases on both sides."
    if stopped:
        yield f"Stopped completing: {some_of(stopped)}."
    if not comparison.cases:
        yield "There are no cases in common: none completed on both sides with the same data."


def apply_gate(comparison: Comparison, threshold_percent: float) -> None:
    needed = rounds_needed(len(comparison.cases))
    fewest = min((case.rounds for case in comparison.cases), default=needed)
    for case in comparison.cases:
        case.regression &= fewest >= needed
    comparison.problems = list(_gate_failures(comparison, threshold_percent))
    comparison.exit_code = int(ExitCode.FAILED if comparison.problems else ExitCode.OK)
    if fewest < needed:
        comparison.exit_code = int(ExitCode.USAGE)
        comparison.problems.append(
            f"Too few rounds to judge a slowdown: {fewest}. "
            f"Measure both sides with --rounds {needed} or more."
        )
