"""Measures the selected set against the baseline again, on fresh data, to give the verdict.

The grid's own times cannot: the set was selected because they were good.
"""

from dataclasses import dataclass
from functools import partial
from itertools import accumulate

from onnx_light.adapters.harness.loading import load_adapter
from onnx_light.analysis.criteria import is_speedup
from onnx_light.analysis.grid import arrange
from onnx_light.analysis.verdicts import LOOKS, PairedRound, judge, round_speedups
from onnx_light.records.report import Confirmation, Report, Row
from onnx_light.records.run import RunPlan, Target
from onnx_light.records.task import DEFAULT, CaseRef, Cell, Parameters, Runtime, Task
from onnx_light.sweep.collector import Collector
from onnx_light.sweep.matrix import make_task
from onnx_light.sweep.stages import Outcomes, Steps, latency_of, run_steps, shared_limits

__all__ = ["confirm_selection"]

# Each side's measured time in a round. More would not help: processes differ more than that.
_SIDE_SECONDS = 0.025
_MOST_ITERATIONS = 300
# What a task costs beyond the life of its process.
_DISPATCH_SECONDS = 0.015
# The share of the time limit that the first look may take; it decides how many cases take part.
_FIRST_LOOK_SHARE = 0.6
# Far from the seeds of the grid's rounds.
_FIRST_SEED = 1_000_000


@dataclass(frozen=True)
class _Pair:
    """A case, with what the grid found for the baseline and the selected set."""

    case: CaseRef
    latency: float
    speedup: float
    # All that one process spends outside the timed phases.
    overhead: float

    @property
    def slower_latency(self) -> float:
        return self.latency / min(1.0, self.speedup)

    @property
    def repeat(self) -> int:
        fewest = 5 if self.slower_latency < _SIDE_SECONDS else 1
        return max(fewest, min(round(_SIDE_SECONDS / self.slower_latency), _MOST_ITERATIONS))

    @property
    def round_seconds(self) -> float:
        iterations = self.repeat + max(1, self.repeat // 5)
        return self.overhead + iterations * self.latency * (1 + 1 / self.speedup)


def confirm_selection(collector: Collector) -> None:
    """Add a confirmation for each descriptor on which a set other than the baseline won."""
    plan, findings = collector.plan, collector.findings
    report = collector.report()
    steps = {
        target.cpu.id: _confirm(plan, target, *contest)
        for target in plan.targets
        if target.cpu.id not in findings.confirmations
        and (contest := _find_contest(plan, report, target.cpu.id))
    }
    for cpu_id, confirmation in run_steps(collector, steps, "confirm", "Confirming"):
        findings.confirmations[cpu_id] = confirmation
        collector.save_findings()


def _find_contest(plan: RunPlan, report: Report, cpu_id: str) -> tuple[int, list[_Pair]] | None:
    comparison = report.tuning_by_cpu.get(cpu_id)
    if comparison is None:
        return None
    winner = next((i for i, of_set in enumerate(comparison.values) if of_set.selected), 0)
    if winner == 0 or comparison.values[winner].median_speedup is None:
        return None
    cases = {case.name: case for case in plan.cases}
    grid = arrange(report, cpu_id, comparison.kernel)
    return winner, [
        _Pair(cases[old.name], old.median_seconds or 0.0, new.speedup or 1.0, _overhead(old))
        for old, new in zip(grid.column(0), grid.column(winner), strict=True)
    ]


def _overhead(row: Row) -> float:
    untimed = (row.total_seconds or 0) - (row.run_seconds or 0) - (row.warmup_seconds or 0)
    return max(0.0, untimed) / max(1, len(row.round_seconds)) + _DISPATCH_SECONDS


def _confirm(
    plan: RunPlan, target: Target, winner: int, counted: list[_Pair]
) -> Steps[Confirmation]:
    options = plan.options
    allowed = options.confirm_seconds * _FIRST_LOOK_SHARE / min(LOOKS)
    pairs = _choose_cases(counted, options.criterion, allowed)
    conclude = partial(
        Confirmation,
        parameters=target.sets[winner],
        criterion=options.criterion,
        cases=len(pairs),
        noise_floor=options.noise_floor,
        code=None if plan.tuned else _code(options.runtime, target, target.sets[winner]),
    )
    rounds: list[PairedRound] = []
    spent = 0.0
    for look in LOOKS:
        if rounds and spent / len(rounds) * look > options.confirm_seconds:
            break
        numbers = range(len(rounds), look)
        outcomes = yield [_task(plan, target, winner, pair, n) for n in numbers for pair in pairs]
        if failure := _first_failure(outcomes):
            return conclude(
                speedup=None, interval=None, rounds=look, verdict="inconclusive", note=failure
            )
        spent += sum((outcome[0].total_seconds or 0) + _DISPATCH_SECONDS for outcome in outcomes)
        rounds += _paired_rounds(outcomes, winner, len(pairs))
        judgement = judge(_speedups(options.criterion, rounds), options.noise_floor)
        if judgement.settled:
            break
    notes = [_losses(pairs, rounds, options.noise_floor)] if judgement.verdict == "faster" else []
    if len(pairs) < len(counted):
        notes.append(f"there was time to confirm it on {len(pairs)} of {len(counted)} cases only")
    return conclude(
        speedup=judgement.speedup,
        interval=judgement.interval,
        rounds=len(rounds),
        verdict=judgement.verdict,
        note=", and ".join(filter(None, notes)) or None,
    )


def _code(runtime: Runtime, target: Target, winner: Parameters) -> str:
    """The lines of Python that set the runtime up as it was measured."""
    options = {name: v for name, v in (runtime.options | winner).items() if v != DEFAULT}
    if runtime.source is None:
        return load_adapter(runtime.name).advice(target.cpu.threads, options)
    call = f"adapter['open']('model.onnx', {target.cpu.threads}, {options})"
    return f"import runpy\n\nadapter = runpy.run_path({runtime.name!r})\nsession = {call}"


def _choose_cases(pairs: list[_Pair], criterion: str, seconds: float) -> list[_Pair]:
    """All cases if one round of them fits into `seconds`, or else those that best stand for all."""
    ranked = sorted(pairs, key=lambda p: -p.speedup if is_speedup(criterion) else -p.latency)
    totals = list(accumulate(pair.round_seconds for pair in ranked))
    if criterion in ("average", "sum", "max-latency", "max-speedup"):
        # The largest values decide these.
        return ranked[: max(1, sum(total <= seconds for total in totals))]
    count = max(1, min(len(ranked), int(len(ranked) * seconds / totals[-1])))
    while True:
        spread = [ranked[(2 * part + 1) * len(ranked) // (2 * count)] for part in range(count)]
        if count == 1 or sum(pair.round_seconds for pair in spread) <= seconds:
            return spread
        count -= 1


def _task(plan: RunPlan, target: Target, winner: int, pair: _Pair, number: int) -> Task:
    # The order decides whose buffers are placed first, which can be worth several percent.
    order = (winner, 0) if number % 2 else (0, winner)
    cells = [Cell(pair.case.name, i, target.cpu.id, plan.subject, "confirm", number) for i in order]
    seconds = 3 * pair.repeat * pair.slower_latency + _SIDE_SECONDS
    limits = shared_limits(plan.limits(target, pair.case), len(cells), pair.repeat, seconds)
    seed = _FIRST_SEED + number
    return make_task(plan, target, pair.case, cells, limits=limits, seed=seed, interleaved=True)


def _first_failure(outcomes: Outcomes) -> str | None:
    for outcome in outcomes:
        for index, measurement in outcome.items():
            if latency_of(measurement) is None:
                side = "the selected set" if index else "the baseline"
                cause = (measurement.error or "it was too short to time").rstrip(".")
                return f"{measurement.status} of {side} on {measurement.cell.case}: {cause}"
    return None


def _paired_rounds(outcomes: Outcomes, winner: int, cases: int) -> list[PairedRound]:
    old, new = ([latency_of(outcome[i]) or 0.0 for outcome in outcomes] for i in (0, winner))
    starts = range(0, len(outcomes), cases)
    return [PairedRound(old[at : at + cases], new[at : at + cases]) for at in starts]


def _speedups(criterion: str, rounds: list[PairedRound]) -> list[float]:
    if criterion == "max-speedup":
        # On the grid's best case. To pick the best again would be to select on noise again.
        return [paired.speedups[0] for paired in rounds]
    return round_speedups(criterion, rounds)


def _losses(pairs: list[_Pair], rounds: list[PairedRound], noise_floor: float) -> str | None:
    """A set can win by the criterion and still cost some cases dearly."""
    by_case = zip(*(paired.speedups for paired in rounds), strict=True)
    judged = zip(pairs, (judge(speedups, noise_floor) for speedups in by_case), strict=True)
    losses = [(j.speedup, pair.case.name) for pair, j in judged if j.verdict == "slower"]
    if not losses:
        return None
    speedup, name = min(losses)
    return f"it is slower on {len(losses)} of {len(pairs)} cases, most on {name} ({speedup:.2f}×)"
