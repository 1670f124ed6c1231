"""Filling a parent's caches, so that no measuring process has to."""

from onnx_light.adapters import native
from onnx_light.adapters.harness.bench import Bench
from onnx_light.cases.identity import case_hash
from onnx_light.cases.loading import load_case, warm_case_imports
from onnx_light.cases.shapes import input_shapes
from onnx_light.cases.work.counts import case_work
from onnx_light.machine.topology import allowed_cores, isolated_cores
from onnx_light.measure.engine import own_version
from onnx_light.measure.noise import NoiseWatch
from onnx_light.records.task import CaseRef
from onnx_light.runtime.evaluator import warn_once_if_stale
from onnx_light.runtime.registry import kernels, tuning_schemas
from onnx_light.verification import judge

__all__ = ["warm_up"]

_TINY_CASE = CaseRef(name="test_cc_abs", source="builtin")
# Python rewrites a function's code once it has run a few times, which in a fork copies its page.
_REHEARSALS = 10


def warm_up() -> None:
    warm_case_imports()
    warn_once_if_stale()
    tuning_schemas()
    kernels()
    own_version()
    isolated_cores()
    for _ in range(_REHEARSALS):
        _rehearse()


def _rehearse() -> None:
    """All of a measurement but running a kernel, which a parent never does."""
    case = load_case(_TINY_CASE)
    case_hash(case)
    bench = Bench(native, case.model, 1, {}, {"use_cache": False})
    bench.bind([each.inputs for each in case.data_sets], False)
    judge(case, [each.expected or [] for each in case.data_sets], lambda model: lambda feeds: [])
    case_work(case)
    input_shapes(case)
    NoiseWatch(allowed_cores()).warnings([1e-6] * 10)
