"""The verdict on one runtime's outputs for one case."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace

from onnx_light.cases.case import Case, Value
from onnx_light.cases.tensors import compare_outputs
from onnx_light.records.noise import CHECKED_BY_NODE
from onnx_light.verification.agreement import Agreement, agree, differs
from onnx_light.verification.gaps import holds_a_value, output_error
from onnx_light.verification.operators import all_nodes, describe_node, is_quantised, is_random
from onnx_light.verification.oracle import (
    ORACLE,
    ORACLES,
    has_oracle,
    open_oracle,
    open_plain_oracle,
    saturates,
)
from onnx_light.verification.pieces import Wiring
from onnx_light.verification.sides import Feeds, Opener, Side
from onnx_light.verification.stepwise import first_fault, rounding_points

__all__ = ["EXPECTED", "Verdict", "judge"]

EXPECTED = "expected"
# Where rounding alone moves the outputs further than this, comparing them proves too little.
_LOOSEST_PROOF = 0.03
_NOTHING_TO_COMPARE = (
    "Unverified: on these inputs every output is empty or NaN, in both runtimes. "
    "Give it a data set of realistic inputs."
)


@dataclass(frozen=True)
class Verdict:
    # None: nothing is known to be wrong, and nothing was proved right.
    verified: bool | None
    against: str | None = None
    output_error: float | None = None
    # What is wrong, why nothing could be proved, or how a large error was found harmless.
    message: str | None = None


def judge(
    case: Case,
    outputs: list[list[Value]],
    open_model: Opener,
    reference: Side | None = None,
    *,
    may_saturate: bool = False,
) -> Verdict:
    """Judge the outputs of each data set by `reference`'s, or else by the case's own.

    Outputs within plain rounding cost no run. Others can cost some twenty runs of the model.
    `may_saturate` is for another project's runtime, whose saturating sums are no fault of the run.
    """
    verdicts = []
    for index, (data_set, got) in enumerate(zip(case.data_sets, outputs, strict=True)):
        wanted = reference.outputs[index] if reference else data_set.expected
        if wanted is None:
            continue
        hearing = _Hearing(case, data_set.inputs, got, open_model, reference, may_saturate)
        verdict = hearing.verdict(wanted)
        # Expected outputs may be so on purpose, but made-up inputs often just miss the model.
        if verdict.verified and reference and not any(map(holds_a_value, wanted)):
            verdict = Verdict(None, message=_NOTHING_TO_COMPARE)
        if verdict.message and len(outputs) > 1:
            verdict = replace(verdict, message=f"Data set {index}: {verdict.message}")
        verdicts.append(replace(verdict, output_error=output_error(got, wanted)))
        if verdict.verified is False:
            return verdicts[-1]
    if not verdicts:
        return Verdict(None)
    if len(verdicts) < len(outputs):
        verdicts.append(Verdict(None, message="Some of its data sets have no expected outputs."))
    errors = [each.output_error for each in verdicts if each.output_error is not None]
    weakest = max(verdicts, key=lambda each: (each.verified is None, bool(each.message)))
    return replace(weakest, output_error=max(errors, default=None))


@dataclass(frozen=True)
class _Hearing:
    """One data set, by the case's tolerance or else at the model's own scale."""

    case: Case
    feeds: Feeds
    got: list[Value]
    open_model: Opener
    reference: Side | None
    may_saturate: bool

    def verdict(self, wanted: list[Value]) -> Verdict:
        against = self.reference.label if self.reference else EXPECTED
        if tolerance := self.case.tolerance:
            problem = compare_outputs(self.got, wanted, tolerance.rtol, tolerance.atol)
            if problem and self.reference:
                return self._wrong(against, problem)
            return Verdict(not problem, against, message=problem)
        if len(self.got) != len(wanted):
            return Verdict(False, against, message=f"{len(self.got)} outputs for {len(wanted)}")
        if not any(map(differs, self.got, wanted)):
            return Verdict(True, against)
        varying = self._varying_outputs()
        model, quantised = self.case.model, is_quantised(self.case.model)
        prober = self._prober(varying)
        if not prober:
            return self._wrong(against, "Its outputs change from run to run, with nothing random")
        agreement = agree(model, self.feeds, self.got, wanted, prober, ignored=varying)
        if agreement.difference and quantised and (maker := self._maker_of(wanted)):
            if has_oracle() and saturates(maker):
                against, wanted = ORACLE, open_oracle(model)(self.feeds)
            agreement = agree(
                model, self.feeds, self.got, wanted, prober, ignored=varying, own_rounding=True
            )
        if (difference := agreement.difference) and not difference.in_chaos:
            name = model.graph.output[difference.output].name
            return self._wrong(against, f"Output {name!r}: {difference.message}")
        if varying:
            name = model.graph.output[varying[0]].name
            return Verdict(
                None,
                message=f"Unverifiable: the model's output {name!r} changes from run to run. "
                "To verify it, export it without random operators, or feed it zero noise.",
            )
        if quantised or agreement.allowed > _LOOSEST_PROOF:
            return self._piece_by_piece(against, agreement, quantised)
        return Verdict(True, against)

    def _prober(self, varying: list[int]) -> Opener | None:
        """Who measures the model's noise. A sloppy or racy runtime must not excuse itself."""
        if has_oracle():
            with suppress(Exception):
                open_oracle(self.case.model)(self.feeds)
                return open_oracle
        if self.reference:
            return self.reference.open_model
        again = self.open_model(self.case.model)(self.feeds)
        steady = all(i in varying or not differs(again[i], y) for i, y in enumerate(self.got))
        return self.open_model if steady else None

    def _varying_outputs(self) -> list[int]:
        """A runtime that varies on a model without random operators is wrong, not unverifiable."""
        openers = [self.reference.open_model] if self.reference else []
        if any(map(is_random, all_nodes(self.case.model))):
            openers.append(self.open_model)
        varying: set[int] = set()
        for open_model in openers:
            run = open_model(self.case.model)
            first, *others = (run(self.feeds) for _ in range(3))
            for other in others:
                varying.update(i for i, value in enumerate(first) if differs(other[i], value))
        return sorted(varying)

    def _maker_of(self, wanted: list[Value]) -> Opener | None:
        """A runtime that gives `wanted` for this very model, which shows that they belong to it."""
        if self.reference:
            return self.reference.open_model
        for open_model in (open_plain_oracle, *ORACLES) if has_oracle() else ():
            with suppress(Exception):
                if not any(map(differs, open_model(self.case.model)(self.feeds), wanted)):
                    return open_model
        return None

    def _piece_by_piece(self, against: str, agreement: Agreement, quantised: bool) -> Verdict:
        moves = f"last-bit changes move the model's outputs by {_percent(agreement.noise)}"
        obstacle = "Install onnxruntime to have it checked node by node."
        if has_oracle():
            wiring = Wiring(self.case.model, self.feeds)
            cuts = rounding_points(wiring) if quantised else wiring.computed
            try:
                fault = first_fault(wiring, self.feeds, cuts, self.open_model, ORACLES)
            except MemoryError:
                raise
            except Exception as error:
                obstacle = f"onnxruntime could not check it node by node: {error}"
            else:
                if not fault and agreement.difference:
                    return Verdict(
                        None,
                        message=f"Unverified: every node agrees with onnxruntime, but {moves}, and "
                        "these differ by even more. Give it a data set of realistic inputs.",
                    )
                if not fault:
                    note = f"{CHECKED_BY_NODE}, because {moves}."
                    return Verdict(True, against, message=note)
                where = f"{describe_node(fault.node)}, on the same inputs as onnxruntime's"
                if fault.got is not None:
                    return self._wrong(ORACLE, f"{where}: {fault.message}")
                obstacle = f"{describe_node(fault.node)} could not be checked: {fault.message}"
        if agreement.allowed <= _LOOSEST_PROOF:
            return Verdict(True, against)
        return Verdict(None, message=f"Unverified: {moves}, so they prove little. {obstacle}")

    def _wrong(self, against: str, problem: str) -> Verdict:
        if self.may_saturate and is_quantised(self.case.model) and saturates(self.open_model):
            return Verdict(
                None,
                message="Unverified: this runtime's uint8 × int8 sums saturate on this CPU, so its "
                f"results differ from exact ones. {problem}.",
            )
        other = "" if against == EXPECTED else f"Differs from {against}. "
        advice = "`onnx-light diagnose` finds the first wrong node."
        return Verdict(False, against, message=f"{other}{problem}. {advice}")


def _percent(share: float) -> str:
    return f"{float(f'{100 * share:.2g}'):g}%" if math.isfinite(share) else "any amount"
