"""ONNX's node cases whose own expected data no correct runtime can meet, and what we check."""

from dataclasses import replace

import numpy as np

from onnx_light.cases.case import ONNX_TOLERANCE, Case, DataSet, Value
from onnx_light.cases.protos import attribute
from onnx_light.cases.tensors import compare_outputs

__all__ = ["corrected"]

_RANDOM_DRAWS = (
    "ONNX's expected outputs are random draws that ignore the node's seed. It was checked on "
    "probabilities of 0 and 1 instead, for which the result is certain."
)
_ROUNDING_NOISE = (
    "ONNX's expected outputs are further from the exact transform than their own tolerance. It "
    "was checked against the transform in float64 instead, at that tolerance."
)


def corrected(case: Case) -> Case:
    """The case as it is, unless it has one of the known faults. Then `note` gives the reason."""
    nodes = case.model.graph.node
    # Bernoulli's definition as a function draws with RandomUniformLike.
    if any(node.op_type in ("Bernoulli", "RandomUniformLike") for node in nodes):
        data_sets = [_certain(case, data_set) for data_set in case.data_sets]
        return replace(case, data_sets=data_sets, note=_RANDOM_DRAWS)
    if [node.op_type for node in nodes] == ["DFT"] and attribute(nodes[0], "inverse"):
        data_sets = [_exact(case, data_set) for data_set in case.data_sets]
        if any(
            compare_outputs(
                exact.expected or (), given.expected or (), *(case.tolerance or ONNX_TOLERANCE)
            )
            for exact, given in zip(data_sets, case.data_sets, strict=True)
        ):
            return replace(case, data_sets=data_sets, note=_ROUNDING_NOISE)
    return case


def _reference(case: Case, feeds: dict[str, Value], like: DataSet) -> list[Value]:
    from onnx.reference import ReferenceEvaluator

    outputs: list[Value] = list(ReferenceEvaluator(case.model).run(None, feeds))
    return [y.astype(given.dtype) for y, given in zip(outputs, like.expected or (), strict=True)]


def _certain(case: Case, given: DataSet) -> DataSet:
    inputs = {name: np.round(probabilities) for name, probabilities in given.inputs.items()}
    return DataSet(inputs, _reference(case, inputs, given))


def _exact(case: Case, given: DataSet) -> DataSet:
    wide = {n: x.astype(np.float64) if x.dtype.kind == "f" else x for n, x in given.inputs.items()}
    return DataSet(given.inputs, _reference(case, wide, given))
