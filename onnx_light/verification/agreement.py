"""Whether two results of one model differ by more than its arithmetic explains."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np
from onnx import ModelProto

from onnx_light.cases.case import Value
from onnx_light.cases.tensors import is_floating
from onnx_light.verification.gaps import flatten, form_difference, gap_between, locate
from onnx_light.verification.nudging import nudged_outputs
from onnx_light.verification.operators import (
    all_nodes,
    decides,
    is_quantised,
    rounds_its_output,
)
from onnx_light.verification.sides import Feeds, Opener

__all__ = ["Agreement", "Difference", "agree", "differs"]

# The RMS error that rounding alone may cause, as a share of the output's RMS. Correct float32
# networks stay under 3e-5.
_ROUNDING = {"float16": 2e-3, "bfloat16": 1.6e-2}
_FLOAT32_ROUNDING = 1e-4
# How much further than the RMS one element may be off.
_TAIL = 20
# A quantiser's result may fall on the other side of a tie in this share of the elements.
_FLIPPED_SHARE = 0.01

# Reordering a sum moves it by a few units of rounding.
_LAST_BITS, _NOISE_RUNS = 4, 4
_NOISE_MULTIPLE, _WORST_NOISE_MULTIPLE = 2.0, 4.0
# Runtimes may round a quantised model's values at other points. A quarter of an 8-bit step at full
# range flips as many roundings as that does.
_STEP_BITS = 8192
# A tie is near if it lies within what correct runtimes differ by at the end of a network.
_TIE_BITS, _TIE_RUNS = 64, 12
_CHAOTIC_NOISE = 0.25


@dataclass(frozen=True)
class Difference:
    output: int
    message: str
    # Last bits alone remake so much of this output that no bound on it can be trusted.
    in_chaos: bool = False


@dataclass(frozen=True)
class Agreement:
    difference: Difference | None = None
    # How far last-bit changes move the outputs, as a share of their RMS; 0 if nobody had to ask.
    noise: float = 0.0

    @property
    def allowed(self) -> float:
        return self.noise * _NOISE_MULTIPLE


@dataclass
class _Output:
    """One output of both sides, and what nudged runs have shown of it."""

    got: Value
    wanted: Value
    # Integers that stand for real numbers, so that being one off is a rounding error.
    in_steps: bool
    rounding: float
    noise_rms: float = 0.0
    noise_worst: float = 0.0
    most_changed: int = 0
    # What the runs chose, in the places where the two sides chose differently.
    choices: list[np.ndarray] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.ours, self.theirs = flatten(self.got), flatten(self.wanted)
        self.floating = is_floating(self.theirs.dtype)
        self.discrete = not (self.floating or self.in_steps)
        self.rounding += _ROUNDING.get(self.theirs.dtype.name, _FLOAT32_ROUNDING)
        self.disputed = np.flatnonzero(self.ours != self.theirs if self.discrete else [])

    def learn(self, nudged: Value, plain: Value, ties_only: bool) -> None:
        if form_difference(nudged, plain):
            return
        moved, unmoved = flatten(nudged), flatten(plain)
        if self.discrete:
            self.choices += [moved[self.disputed], unmoved[self.disputed]]
            if not ties_only:
                self.most_changed = max(self.most_changed, int((moved != unmoved).sum()))
        elif not ties_only:
            gap = gap_between(moved, unmoved)
            self.noise_rms = max(self.noise_rms, gap.rms)
            self.noise_worst = max(self.noise_worst, gap.worst)

    def noise(self) -> float:
        if self.discrete:
            return self.most_changed / max(self.theirs.size, 1)
        return self.noise_rms / gap_between(self.ours, self.theirs).scale

    def is_chaotic(self) -> bool:
        return self.floating and self.noise_rms > 0 and self.noise() > _CHAOTIC_NOISE

    def problem(self, flips_spread: bool) -> str | None:
        if self.discrete:
            return self._wrong_choice(flips_spread)
        gap = gap_between(self.ours, self.theirs, self.rounding * _TAIL if self.floating else 0)
        if self.floating:
            rms, worst = gap.scale * self.rounding, gap.scale * self.rounding * _TAIL
        else:
            rms, worst = max(_FLIPPED_SHARE, 1 / max(self.theirs.size, 1)) ** 0.5, 1
        rms += self.noise_rms * _NOISE_MULTIPLE
        worst += self.noise_worst * _WORST_NOISE_MULTIPLE
        if gap.rms <= rms and gap.worst <= worst:
            return None
        unit, per = ("of its RMS", gap.scale) if self.floating else ("steps", 1.0)
        if gap.rms <= rms:
            size = f"one element is off by {gap.worst / per:.2g} {unit}, {worst / per:.2g} allowed"
        else:
            size = f"the RMS error is {gap.rms / per:.2g} {unit}, {rms / per:.2g} allowed"
        at = gap.worst_at if gap.worst else gap_between(self.ours, self.theirs).worst_at
        return f"{size}; {self._example(at)}"

    def _wrong_choice(self, flips_spread: bool) -> str | None:
        # Where one flip spreads, which choices change is chance; only their number tells.
        if flips_spread and self.disputed.size <= self.most_changed * _NOISE_MULTIPLE:
            return None
        wrong = self.disputed[~self._tied()] if self.choices else self.disputed
        if not wrong.size:
            return None
        return f"{wrong.size} of {self.theirs.size} elements differ; {self._example(int(wrong[0]))}"

    def _tied(self) -> np.ndarray:
        """Both answers have come up; or so many have that these two need not."""
        seen = np.sort(self.choices, axis=0)
        ours, theirs = ((seen == side[self.disputed]).any(0) for side in (self.ours, self.theirs))
        return (ours & theirs) | ((seen[1:] != seen[:-1]).sum(0) >= 2)

    def _example(self, at: int) -> str:
        ours, theirs = (
            repr(each[:80]) if isinstance(each, str) else str(each)
            for each in (self.ours[at], self.theirs[at])
        )
        return f"at {locate(self.wanted, at)} got {ours}, expected {theirs}"


def differs(got: Value, wanted: Value, in_steps: bool = False, rounding: float = 0.0) -> bool:
    """Whether more than plain rounding lies between two values. It runs nothing."""
    return bool(
        form_difference(got, wanted) or _Output(got, wanted, in_steps, rounding).problem(False)
    )


def agree(
    model: ModelProto,
    feeds: Feeds,
    got: Sequence[Value],
    wanted: Sequence[Value],
    open_model: Opener,
    *,
    rounding: float = 0.0,
    ignored: Collection[int] = (),
    own_rounding: bool = False,
) -> Agreement:
    """Compare at each output's scale. Only if that fails is the model run, to measure its noise.

    `own_rounding` lets two runtimes of a quantised model differ by its whole quantisation noise.
    """
    in_steps = {node.output[0] for node in model.graph.node if rounds_its_output(node)}
    names = [each.name for each in model.graph.output]
    outputs = {}
    for index, name in enumerate(names):
        if index not in ignored:
            if problem := form_difference(got[index], wanted[index]):
                return Agreement(Difference(index, problem))
            outputs[index] = _Output(got[index], wanted[index], name in in_steps, rounding)
    quantised = is_quantised(model)

    def first_difference() -> Difference | None:
        problems = ((index, output.problem(quantised)) for index, output in outputs.items())
        found = [Difference(i, text, outputs[i].is_chaotic()) for i, text in problems if text]
        return min(found, key=lambda each: each.in_chaos, default=None)

    if not first_difference():
        return Agreement()
    plain = open_model(model)(feeds)
    outputs = {i: each for i, each in outputs.items() if each.problem(quantised)}
    # What the probing runtime gives in another shape says nothing of these two results.
    learners = {i: o for i, o in outputs.items() if not form_difference(plain[i], wanted[i])}

    def settled_by(last_bits: int, runs: int, ties_only: bool) -> bool:
        for nudged in nudged_outputs(model, feeds, open_model, last_bits, runs):
            for index, output in learners.items():
                output.learn(nudged[index], plain[index], ties_only)
            # Past a decision, everything changes with it: the other side of the tie must show up.
            for index in [i for i, each in learners.items() if not each.discrete and ties_only]:
                if not any(differs(a, b) for a, b in _crossed(nudged, plain, got, wanted, index)):
                    outputs.pop(index, None)
            if not first_difference():
                return True
        return False

    bits = _STEP_BITS if quantised and own_rounding else _LAST_BITS
    settled_by(bits, _NOISE_RUNS * (2 if quantised else 1), ties_only=False)
    may_tie = any(each.discrete for each in outputs.values()) or any(map(decides, all_nodes(model)))
    if may_tie and (left := first_difference()) and not left.in_chaos:
        settled_by(_TIE_BITS, _TIE_RUNS, ties_only=True)
    spreading = (each for each in outputs.values() if quantised or not each.discrete)
    noise = max((each.noise() for each in spreading), default=0.0)
    return Agreement(first_difference(), noise)


def _crossed(
    nudged: Sequence[Value],
    plain: Sequence[Value],
    got: Sequence[Value],
    wanted: Sequence[Value],
    index: int,
) -> list[tuple[Value, Value]]:
    """The plain run paired with the side that it resembles, and the nudged run with the other."""
    near, far = (wanted, got) if differs(plain[index], got[index]) else (got, wanted)
    return [(plain[index], near[index]), (nudged[index], far[index])]
