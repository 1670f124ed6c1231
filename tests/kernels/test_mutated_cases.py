"""Mutants of ONNX's node cases: each is computed rightly, or refused with a message."""

import faulthandler
import multiprocessing
import os
import signal
import warnings
from collections import defaultdict

import numpy as np
from onnx.reference import ReferenceEvaluator

from onnx_light.adapters import onnxruntime
from onnx_light.cases.loading import load_case
from onnx_light.cases.selection import select_cases
from onnx_light.cases.tensors import compare_outputs
from onnx_light.errors import UnsupportedError
from onnx_light.records.run import CaseQuery
from onnx_light.runtime.plan import Plan
from onnx_light.verification.oracle import open_plain_oracle
from support.kernels import eager_tuning
from support.mutations import mutate, original

# Raise it for a longer search.
MUTANTS_PER_OPERATOR = int(os.environ.get("ONNX_LIGHT_MUTANTS", "12"))
RANDOM = {"Bernoulli", "Dropout", "RandomUniformLike"}
# A mutated trip count makes a valid loop that never ends.
ENDLESS = {"Loop"}
# How far the check of a mutant has come.
WAITING, STARTED, REFUSED, ASKING_ORACLES, RAN, COMPARING, VERIFIED = range(7)


def originals_by_operator():
    found = defaultdict(list)
    for ref in select_cases(CaseQuery(regex="^(?!.*_expanded)", source="node")).cases:
        if mutant := original(load_case(ref)):
            found[mutant.node.op_type].append(mutant)
    return {name: found[name] for name in sorted(found.keys() - ENDLESS)}


def agreed_outputs(mutant):
    """What both oracles give. They are not asked about NaNs, which ONNX mostly leaves open."""
    floats = [x for x in mutant.inputs.values() if x.dtype.kind == "f"]
    if mutant.extreme or not all(np.isfinite(x).all() for x in floats):
        return None
    try:
        first = open_plain_oracle(mutant.model())(mutant.feeds)
        # A cast that overflows is undefined, and both may happen to give the same for it.
        with np.errstate(invalid="raise"):
            second = ReferenceEvaluator(mutant.model()).run(None, mutant.feeds)
    except Exception:
        return None
    return None if compare_outputs(second, first, 1e-4, 1e-5) else first


def check(mutant):
    """Yields each stage that it reaches."""
    yield STARTED
    try:
        plan = Plan(mutant.model(), threads=1)
        outputs = plan.run(mutant.feeds)
    except (ValueError, IndexError, MemoryError, UnsupportedError):
        yield REFUSED
        return
    if mutant.node.op_type in RANDOM:
        yield RAN
        return
    other = Plan(
        mutant.model(), threads=3, isa="baseline", tuning=eager_tuning(plan.kernels_used())
    )
    assert compare_outputs(other.run(mutant.feeds), outputs, 1e-2, 1e-3) is None
    yield ASKING_ORACLES
    if (expected := agreed_outputs(mutant)) is None:
        yield RAN
        return
    yield COMPARING
    assert compare_outputs(outputs, expected, 1e-2, 1e-3) is None
    yield VERIFIED


def check_waiting(mutants, stages):
    warnings.simplefilter("ignore")
    faulthandler.disable()
    for index in np.flatnonzero(stages == WAITING):
        signal.alarm(60)
        for stage in check(mutants[index]):
            stages[index] = stage


def test_no_mutant_crashes_hangs_or_contradicts_both_oracles():
    mutants = [
        mutate(originals, np.random.default_rng([seed, *name.encode()]))
        for name, originals in originals_by_operator().items()
        for seed in range(MUTANTS_PER_OPERATOR)
    ]
    # Imported once, before the forks.
    onnxruntime.version()
    forking = multiprocessing.get_context("fork")
    stages = np.frombuffer(forking.RawArray("b", len(mutants)), np.int8)
    # A child ends at the first failure, and onnxruntime itself crashes on some mutants.
    while (waiting := np.count_nonzero(stages == WAITING)) > 0:
        child = forking.Process(target=check_waiting, args=(mutants, stages))
        child.start()
        child.join()
        assert np.count_nonzero(stages == WAITING) < waiting
    failed = np.flatnonzero(np.isin(stages, [STARTED, COMPARING]))
    assert not failed.size, "\n".join(str(mutants[index]) for index in failed)
    assert np.mean(stages == VERIFIED) > 0.25
    assert np.mean(stages == REFUSED) > 0.1
