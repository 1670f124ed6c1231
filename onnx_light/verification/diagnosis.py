"""Finding where in a model two runtimes first part."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

from onnx_light.cases.case import Case, DataSet
from onnx_light.verification.agreement import agree
from onnx_light.verification.gaps import output_error
from onnx_light.verification.operators import all_nodes, is_quantised, is_random
from onnx_light.verification.pieces import Piece, Wiring
from onnx_light.verification.sides import Feeds, Opener, any_of
from onnx_light.verification.stepwise import Fault, check_piece, first_fault, rounding_points
from onnx_light.verification.verdict import judge

__all__ = ["Diagnosis", "diagnose"]


@dataclass(frozen=True)
class Diagnosis:
    fault: Fault | None
    nodes: int
    # Of the whole model's outputs, if they were compared.
    output_error: float | None = None
    # Both runtimes agree, and the case's own expected outputs say otherwise.
    contradicts_expected: bool = False


def diagnose(case: Case, judged: Opener, trusted: Sequence[Opener]) -> Diagnosis:
    """Each node alone; then the nodes that a runtime may fuse, since each alone was right."""
    model, nodes = case.model, len(case.model.graph.node)
    errors, contradicts = [], False
    for data_set in case.data_sets:
        feeds = data_set.inputs
        wiring = Wiring(model, feeds)
        fault = first_fault(wiring, feeds, wiring.computed, judged, trusted)
        if not fault and is_quantised(model):
            fault = first_fault(wiring, feeds, rounding_points(wiring), judged, trusted)
        if fault:
            return Diagnosis(fault, nodes)
        if any(map(is_random, all_nodes(model))):
            continue
        whole = Piece(model, feeds, wiring.working(range(nodes)))
        wanted = any_of(trusted)(model)(feeds)
        try:
            got = judged(model)(feeds)
        except (ValueError, RuntimeError):
            got = None
        difference = (
            got and agree(model, feeds, got, wanted, any_of(trusted), own_rounding=True).difference
        )
        if got is None or (difference and not difference.in_chaos):
            search = _Search(wiring, feeds, judged, trusted)
            return Diagnosis(search.narrowest() or check_piece(whole, judged, trusted), nodes)
        errors.append(output_error(got, wanted))
        alone = Case(case.name, model, [DataSet(feeds, data_set.expected)], case.tolerance)
        contradicts |= judge(alone, [got], judged).verified is False
    known = [error for error in errors if error is not None]
    return Diagnosis(None, nodes, max(known, default=None), contradicts)


@dataclass(frozen=True)
class _Search:
    """Bisects for the earliest and shortest stretch of nodes that is wrong as a whole."""

    wiring: Wiring
    feeds: Feeds
    judged: Opener
    trusted: Sequence[Opener]

    def narrowest(self) -> Fault | None:
        count = len(self.wiring.nodes)
        end = bisect_left(range(count + 1), True, key=lambda end: bool(self._check(0, end)))
        if end > count:
            return None
        start = bisect_left(range(end), True, key=lambda start: not self._check(start, end)) - 1
        fault = self._check(max(start, 0), end)
        return fault and (self._check(max(start, 0), end, fault.node.output) or fault)

    def _check(self, start: int, end: int, only: Sequence[str] | None = None) -> Fault | None:
        """Nodes start..end, of which only what the rest of the model reads is an output."""
        wiring = self.wiring
        needed = {name for reads in wiring.reads[end:] for name in reads}
        needed.update(each.name for each in wiring.model.graph.output)
        outputs = [
            name
            for name in wiring.computed
            if start <= wiring.producer[name] < end and name in needed and name in (only or needed)
        ]
        if not outputs:
            return None
        earlier = {name for name in wiring.computed if wiring.producer[name] < start}
        read = {name for index in wiring.cone(outputs, earlier) for name in wiring.reads[index]}
        given = dict(self.feeds)
        if inputs := sorted(earlier & read):
            before = wiring.piece(inputs, self.feeds)
            given.update(zip(inputs, any_of(self.trusted)(before.model)(before.feeds), strict=True))
        return check_piece(wiring.piece(outputs, given), self.judged, self.trusted)
