"""Sums of a profile's steps, and the same work found in two profiles."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from onnx_light.records.profile import Peak, Step, StepDifference

__all__ = ["OperatorTotal", "by_operator", "match_steps", "share_of_peak", "sum_alike"]


class OperatorTotal(NamedTuple):
    op: str
    steps: int
    seconds: float
    # None unless every step's is known, since a part of the work over all of the time misleads.
    flops: int | None
    bytes: int | None


def by_operator(steps: Iterable[Step]) -> list[OperatorTotal]:
    """The costliest first."""
    groups: dict[str, list[Step]] = defaultdict(list)
    for step in steps:
        groups[step.op].append(step)
    totals = [
        OperatorTotal(
            op,
            len(group),
            sum(step.seconds for step in group),
            _whole([step.flops for step in group]),
            _whole([step.bytes for step in group]),
        )
        for op, group in groups.items()
    ]
    return sorted(totals, key=lambda total: -total.seconds)


def _whole(counts: Sequence[int | None]) -> int | None:
    return None if None in counts else sum(filter(None, counts))


def share_of_peak(work: Step | OperatorTotal, peak: Peak | None) -> float | None:
    """The least time that the CPU's arithmetic and memory allow, over the time taken."""
    if not (peak and peak.flops_per_second and peak.bytes_per_second and work.seconds):
        return None
    computing = (work.flops or 0) / peak.flops_per_second
    moving = (work.bytes or 0) / peak.bytes_per_second
    return max(computing, moving) / work.seconds or None


def match_steps(a: Sequence[Step], b: Sequence[Step]) -> list[StepDifference]:
    """Split both profiles into the smallest groups that cover the same nodes of the model.

    Steps that share a node, directly or through others, fall in one group, so fusions that overlap
    are compared whole. Each step is in exactly one group. The largest difference comes first.
    """
    steps = [*a, *b]
    leaders = list(range(len(steps)))

    def leader(index: int) -> int:
        while leaders[index] != index:
            leaders[index] = leaders[leaders[index]]
            index = leaders[index]
        return index

    first_with: dict[tuple[str, str], int] = {}
    for index, step in enumerate(steps):
        # Work that a runtime added has no node, and is told apart by its operator alone.
        for key in [("node", name) for name in step.nodes if name] or [("op", step.op)]:
            leaders[leader(index)] = leader(first_with.setdefault(key, index))
    groups: dict[int, tuple[list[Step], list[Step]]] = defaultdict(lambda: ([], []))
    for index, step in enumerate(steps):
        groups[leader(index)][index >= len(a)].append(step)
    return _largest_first(
        StepDifference(
            nodes=list(dict.fromkeys(name for step in (*ours, *theirs) for name in step.nodes)),
            a_ops=list(dict.fromkeys(step.op for step in ours)),
            b_ops=list(dict.fromkeys(step.op for step in theirs)),
            a_seconds=sum(step.seconds for step in ours),
            b_seconds=sum(step.seconds for step in theirs),
        )
        for ours, theirs in groups.values()
    )


def sum_alike(differences: Iterable[StepDifference]) -> list[StepDifference]:
    """Join the groups that have the same operators, as the layers of a network do."""
    alike: dict[tuple[frozenset[str], frozenset[str]], list[StepDifference]] = defaultdict(list)
    for difference in differences:
        alike[frozenset(difference.a_ops), frozenset(difference.b_ops)].append(difference)
    return _largest_first(
        StepDifference(
            nodes=[name for difference in group for name in difference.nodes],
            a_ops=group[0].a_ops,
            b_ops=group[0].b_ops,
            a_seconds=sum(difference.a_seconds for difference in group),
            b_seconds=sum(difference.b_seconds for difference in group),
            places=sum(difference.places for difference in group),
        )
        for group in alike.values()
    )


def _largest_first(differences: Iterable[StepDifference]) -> list[StepDifference]:
    return sorted(differences, key=lambda d: -abs(d.b_seconds - d.a_seconds))
