"""Passes rely on inferred types, so whatever a rule says must be what its kernel gives."""

import numpy as np
import onnx
import pytest

from onnx_light.cases.builtin import builtin_cases
from onnx_light.cases.corpus.cache import node_manifest
from onnx_light.cases.loading import load_case
from onnx_light.errors import UnsupportedError
from onnx_light.records.task import CaseRef
from onnx_light.runtime.plan import Plan
from support.graphs import NO_PASSES, wrong_types


def with_integers_constant(model, feeds):
    """Shapes, axes and pads are inputs in most cases, where a rule cannot read them."""
    fixed = onnx.ModelProto()
    fixed.CopyFrom(model)
    known = {n: x for n, x in feeds.items() if isinstance(x, np.ndarray) and x.dtype == np.int64}
    fixed.graph.initializer.extend(onnx.numpy_helper.from_array(x, n) for n, x in known.items())
    return fixed, {name: x for name, x in feeds.items() if name not in known}


@pytest.mark.parametrize("source", ["builtin", "node"])
def test_every_inferred_type_and_size_is_the_real_one(source):
    if source == "node":
        names = [name for name in node_manifest().cases if "expanded" not in name]
    else:
        names = [name for name, case in builtin_cases().items() if not case.benchmark]
    wrong, checked = {}, 0
    for name in names:
        case = load_case(CaseRef(name=name, source=source))
        model, feeds = with_integers_constant(case.model, case.data_sets[0].inputs)
        try:
            found = wrong_types(Plan(model, threads=1, passes=NO_PASSES), feeds)
        except UnsupportedError:
            continue
        checked += 1
        wrong |= {name: found} if found else {}
    assert not wrong
    assert checked > 0.9 * len(names)
