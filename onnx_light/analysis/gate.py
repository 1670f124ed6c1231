"""The regression gate, which passes only what it has checked."""

from collections.abc import Iterator, Sequence
from math import log
from statistics import median

from msgspec.structs import replace

from onnx_light.analysis.changes import FEWEST_ROUNDS
from onnx_light.errors import ExitCode
from onnx_light.records.comparison import Comparison
from onnx_light.records.wording import format_change, some_of

__all__ = ["doubts", "gated"]

# Fewer cases than this do not tell what they share.
_CROWD = 8


def gated(comparison: Comparison, unchecked: Sequence[str] = ()) -> Comparison:
    """With the gate's outcome, if one was asked for. `unchecked` are gaps found beforehand."""
    threshold = comparison.threshold_percent
    if threshold is None:
        return comparison
    failures = list(_failures(comparison, threshold))
    gaps = [f"Not checked: {gap}" for gap in (*unchecked, *_gaps(comparison, threshold))]
    code = ExitCode.FAILED if failures else ExitCode.UNDECIDED if gaps else ExitCode.OK
    fewest = min((case.rounds for case in comparison.cases), default=FEWEST_ROUNDS)
    if fewest < FEWEST_ROUNDS:
        code = ExitCode.USAGE
        gaps.append(
            f"Too few rounds to judge a slowdown: {fewest}. "
            f"Measure both sides with --rounds {FEWEST_ROUNDS} or more."
        )
    return replace(comparison, exit_code=int(code), problems=[*failures, *gaps])


def doubts(comparison: Comparison) -> Iterator[str]:
    """What the reader should know before trusting the verdicts."""
    if comparison.data_changed and comparison.threshold_percent is None:
        yield (
            f"The case data differ for {some_of(comparison.data_changed)}: another model or other "
            "inputs under the same name, so the times are not compared."
        )
    if any(case.interval is None for case in comparison.cases):
        yield (
            "A single round is too little evidence to tell a change from noise. "
            f"Measure both sides with --rounds {FEWEST_ROUNDS}."
        )
    ratios = [case.ratio for case in comparison.cases if case.peer is None]
    shift = median(ratios) if len(ratios) >= _CROWD else 1
    if not comparison.paired and comparison.a.cpus == comparison.b.cpus and abs(log(shift)) > 0.03:
        yield (
            f"Most cases moved together, by {shift - 1:+.0%}, as they do when the machine drifts. "
            "`backend --against OTHER_VENV/bin/python` measures two builds free of drift."
        )


def _failures(comparison: Comparison, threshold: float) -> Iterator[str]:
    title = comparison.title_of
    slower = [f"{title(c)} ({format_change(c.ratio)})" for c in comparison.cases if c.regression]
    stopped = [
        f"{title(change)} ({change.b_status})"
        for change in comparison.status_changed
        if change.a_status == "completed"
        and change.b_status != "pending"
        and change.known_failure is None
    ]
    if slower:
        yield f"Slower by more than {threshold:g}%: {some_of(slower)}."
    if comparison.vanished:
        yield f"Vanished: {some_of(comparison.vanished)}. Select the same cases on both sides."
    if stopped:
        yield f"Stopped completing: {some_of(stopped)}."


def _gaps(comparison: Comparison, threshold: float) -> Iterator[str]:
    title = comparison.title_of
    noisy = [
        f"{title(case)} (up to {format_change(case.interval[1])})"
        for case in comparison.cases
        if not case.settled and case.interval and case.rounds >= FEWEST_ROUNDS
    ]
    if noisy:
        remedy = "--max-confirm-time" if comparison.paired else "`backend --against`"
        yield (
            f"too noisy, or too near {threshold:g}%, to call: {some_of(noisy)}. "
            f"Use more --rounds, {remedy} or a quieter machine."
        )
    if comparison.data_changed:
        yield (
            f"the case data differ for {some_of(comparison.data_changed)}. "
            "Give both sides the same model and inputs, or --exclude the case."
        )
    pending, untimed = [], []
    for change in (*comparison.status_changed, *comparison.untimed):
        statuses = {change.a_status, change.b_status}
        # No flag can excuse what a peer does not run, so that is listed and no more.
        excused = change.known_failure is not None or change.peer
        if "pending" in statuses:
            pending.append(title(change))
        elif (len(statuses) == 1 or "completed" not in statuses) and not excused:
            untimed.append(f"{title(change)} ({change.b_status})")
    if pending:
        yield f"still pending: {some_of(pending)}. Finish the run with `onnx-light resume`."
    if untimed:
        yield (
            f"neither side has a time for {some_of(untimed)}. "
            "Mend the case, raise --timeout, or list it in --known-failures."
        )
    if all(case.peer for case in comparison.cases):
        yield "there are no cases in common that both sides completed on the same data."
