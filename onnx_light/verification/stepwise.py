"""Checking a model piece by piece, both runtimes getting the same inputs for each piece.

An error then cannot spread, so the check stays sharp where whole outputs say little.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from onnx import NodeProto

from onnx_light.cases.case import Value
from onnx_light.verification.agreement import agree, differs
from onnx_light.verification.operators import (
    is_random,
    may_narrow_activations,
    nodes_within,
    rounds_its_input,
    rounds_its_output,
)
from onnx_light.verification.pieces import Piece, Wiring
from onnx_light.verification.sides import Feeds, Opener, any_of

__all__ = ["Fault", "check_piece", "first_fault", "rounding_points"]

# Many pieces share one session. These bound what is in memory at once.
_MOST_PIECES = 48
_MOST_WEIGHTS = 1 << 26
# Two right ways to hold activations in 8 bits differ by up to this share of a product's RMS.
_NARROWED_ROUNDING = 2e-2


@dataclass(frozen=True)
class Fault:
    """A piece on which two runtimes differ."""

    piece: Piece
    # Which of its nodes makes the wrong output.
    node: NodeProto
    message: str
    # None if the judged runtime raised instead.
    got: list[Value] | None
    wanted: list[Value]


def rounding_points(wiring: Wiring) -> list[str]:
    """Where to cut a quantised model so that its fused integer kernels stay whole."""
    points = {each.name for each in wiring.model.graph.output}
    for node in wiring.nodes:
        if rounds_its_input(node):
            points.add(node.input[0])
        # A normalisation's outputs end the residual stream, which every later piece would repeat.
        elif rounds_its_output(node) or node.op_type.endswith("LayerNormalization"):
            points.update(node.output)
        if any(map(is_random, nodes_within(node))):
            points.update(node.output)
    return [name for name in wiring.computed if name in points]


def first_fault(
    wiring: Wiring, feeds: Feeds, cuts: Sequence[str], judged: Opener, trusted: Sequence[Opener]
) -> Fault | None:
    """Compute each of `cuts` from the first trusted runtime's values of the cuts before it."""
    batches = list(_batches(wiring, cuts))
    last_use = {
        name: number
        for number, batch in enumerate(batches)
        for index in wiring.cone(batch, set(cuts))
        for name in wiring.reads[index]
    }
    known = dict(feeds)
    for number, batch in enumerate(batches):
        whole = wiring.piece(batch, known)
        known.update(zip(batch, any_of(trusted)(whole.model)(whole.feeds), strict=True))
        suspects = _suspects(wiring, batch, known, judged)
        for index in dict.fromkeys(wiring.producer[name] for name in suspects):
            outputs = [name for name in batch if wiring.producer[name] == index]
            if fault := check_piece(wiring.piece(outputs, known), judged, trusted):
                return fault
        known = {name: value for name, value in known.items() if last_use.get(name, 0) > number}
    return None


def check_piece(piece: Piece, judged: Opener, trusted: Sequence[Opener]) -> Fault | None:
    """It is right if it agrees with any of the trusted runtimes."""
    fault = _check_against(piece, judged, any_of(trusted))
    others = (any_of([*trusted[first:], *trusted[:first]]) for first in range(1, len(trusted)))
    return fault if fault and all(_check_against(piece, judged, each) for each in others) else None


def _check_against(piece: Piece, judged: Opener, trusted: Opener) -> Fault | None:
    if any(is_random(each) for node in piece.nodes for each in nodes_within(node)):
        return None
    wanted = trusted(piece.model)(piece.feeds)
    try:
        got = judged(piece.model)(piece.feeds)
    except MemoryError:
        raise
    except Exception as error:
        return Fault(piece, piece.nodes[-1], f"it does not run: {error}", None, wanted)
    rounding = _rounding(piece.nodes)
    difference = agree(piece.model, piece.feeds, got, wanted, trusted, rounding=rounding).difference
    if not difference:
        return None
    name = piece.model.graph.output[difference.output].name
    node = next((each for each in piece.nodes if name in each.output), piece.nodes[-1])
    return Fault(piece, node, difference.message, got, wanted)


def _suspects(wiring: Wiring, batch: list[str], known: Feeds, judged: Opener) -> list[str]:
    """The values that deserve a session of their own."""
    forced = wiring.piece(batch, known)
    try:
        results = judged(forced.model)(forced.feeds)
    except MemoryError:
        raise
    except Exception:
        return batch
    return [
        name
        for name, got in zip(batch, results, strict=True)
        if differs(
            got,
            known[name],
            in_steps=rounds_its_output(wiring.nodes[wiring.producer[name]]),
            rounding=_rounding(wiring.working(wiring.cone([name], known))),
        )
    ]


def _rounding(nodes: Sequence[NodeProto]) -> float:
    return _NARROWED_ROUNDING if any(map(may_narrow_activations, nodes)) else 0.0


def _batches(wiring: Wiring, cuts: Sequence[str]) -> Iterator[list[str]]:
    batch: list[str] = []
    given, weights = set(cuts), 0
    for name in cuts:
        same_node = batch and wiring.producer[batch[-1]] == wiring.producer[name]
        if not same_node and (len(batch) >= _MOST_PIECES or weights > _MOST_WEIGHTS):
            yield batch
            batch, weights = [], 0
        batch.append(name)
        weights += wiring.weight_elements(wiring.cone([name], given))
    if batch:
        yield batch
