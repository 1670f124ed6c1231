"""Which runtime, descriptor or model is the fastest at each point, and whether that is sure."""

from collections import defaultdict
from collections.abc import Sequence
from math import log1p
from statistics import median
from typing import NamedTuple

import numpy as np

from onnx_light.analysis.intervals import TAIL, Ratio, estimate_ratio, log_bounds
from onnx_light.records.report import Among, Row, Winner

__all__ = ["contender", "contests", "find_winners", "what_competes"]

# More models than this are a collection, not the variants of one.
_MOST_VARIANTS = 12


class _Ranking(NamedTuple):
    best: Row
    second: Row
    lead: Ratio
    # Of every contender, the best first.
    rounds: list[list[float]]


def what_competes(rows: Sequence[Row]) -> Among | None:
    if len({row.runtime for row in rows}) > 1:
        return "runtime"
    if len({row.cpu_id for row in rows}) > 1:
        return "descriptor"
    models = {row.family for row in rows}
    if 1 < len(models) <= _MOST_VARIANTS and _are_variants(rows):
        return "model"
    return None


def _are_variants(rows: Sequence[Row]) -> bool:
    """Users' models that take inputs of the same names and shapes at every point."""
    if any(row.source != "user" or row.kind != "model" for row in rows):
        return False
    for group in contests(rows, "model"):
        shapes = [row.input_shapes for row in group if row.input_shapes is not None]
        if len(group) < 2 or any(other != shapes[0] for other in shapes):
            return False
    return True


def contender(row: Row, among: Among) -> str:
    return {"runtime": row.runtime, "descriptor": row.cpu_id, "model": row.family}[among]


def contests(rows: Sequence[Row], among: Among) -> list[list[Row]]:
    """The baseline's rows, in groups that differ only in their contender."""
    groups: dict[object, list[Row]] = defaultdict(list)
    for row in rows:
        if not row.set_index:
            point = frozenset(row.dims.items()) if among == "model" else row.name
            groups[point, row.cpu_id if among == "runtime" else None].append(row)
    return list(groups.values())


def find_winners(rows: Sequence[Row], noise_floor: float) -> list[Winner]:
    """`noise_floor` is the least lead, in percent, that is called one."""
    if (among := what_competes(rows)) is None:
        return []
    # Only runtimes run back to back.
    paired = among == "runtime"
    groups = (_comparable(group, among) for group in contests(rows, among))
    rankings = [_rank(group, paired) for group in groups if len(group) > 1]
    sure = _beyond_noise(rankings, log1p(noise_floor / 100), paired)
    return [
        Winner(
            among=among,
            name=best.name,
            dims=best.dims,
            runtime=best.runtime,
            cpu_id=best.cpu_id,
            fastest=contender(best, among),
            runner_up=contender(second, among),
            lead=lead.value,
            interval=lead.interval,
            beyond_noise=None if lead.interval is None else index in sure,
        )
        for index, (best, second, lead, _) in enumerate(rankings)
    ]


def _comparable(group: list[Row], among: Among) -> list[Row]:
    """A row with wrong outputs, or with other data than the first, wins nothing."""
    rows = [row for row in group if row.is_timed]
    return [row for row in rows if among == "model" or row.case_hash == rows[0].case_hash]


def _rank(rows: list[Row], paired: bool) -> _Ranking:
    """The lead is the least over all others, which need not be that over the second median."""
    by_call = all(row.round_call_seconds for row in rows)

    def rounds(row: Row) -> list[float]:
        return row.round_call_seconds if by_call else row.round_seconds

    def led_by(best: Row) -> _Ranking:
        others = [row for row in rows if row is not best]
        leads = [
            (row, lead)
            for row in others
            if (lead := estimate_ratio(rounds(row), rounds(best), paired=paired))
        ]
        second, least = min(leads, key=lambda pair: pair[1].value)
        return _Ranking(best, second, least, [rounds(row) for row in (best, *others)])

    ranking = led_by(min(rows, key=lambda row: median(rounds(row))))
    if ranking.lead.value >= 1:
        return ranking
    # The machine changed pace, and the pairs contradict the medians.
    return max(map(led_by, rows), key=lambda each: each.lead.value)


def _beyond_noise(rankings: Sequence[_Ranking], floor: float, paired: bool) -> set[int]:
    """Benjamini and Hochberg's rule: the fewer points have a clear winner, the more each must show.

    So contenders that are alike get a winner at any point in at most 1 run in 20.
    """
    judged = {i for i, ranking in enumerate(rankings) if min(map(len, ranking.rounds)) > 1}
    sure = judged
    while sure:
        tail = TAIL * len(sure) / len(judged)
        kept = {index for index in sure if _beats_all(rankings[index], floor, tail, paired)}
        if kept == sure:
            break
        sure = kept
    return sure


def _beats_all(ranking: _Ranking, floor: float, tail: float, paired: bool) -> bool:
    best, *others = map(np.log, ranking.rounds)
    return all(
        log_bounds(other, best, tail, paired=paired and len(other) == len(best))[0] > floor
        for other in others
    )
