"""From a reference to the case itself, whatever its source."""

from dataclasses import replace

from onnx_light.cases.builtin.variants import materialize_variant
from onnx_light.cases.case import ONNX_TOLERANCE, Case
from onnx_light.cases.corpus.cache import cache_folder, ensure_node_case
from onnx_light.cases.discovery import path_of
from onnx_light.cases.errata import corrected
from onnx_light.cases.folders import read_case
from onnx_light.cases.layout import CaseError
from onnx_light.records.task import CaseRef

__all__ = ["load_case", "prepare_case", "warm_case_imports"]


def warm_case_imports() -> None:
    """Do once, before forking, what each measuring process would otherwise repeat."""
    from onnx_light.cases.builtin import builtin_cases
    from onnx_light.cases.builtin.declare import node
    from onnx_light.cases.builtin.inputs import uniform

    builtin_cases()
    # The first use of onnx's reference builds its table of operators, which takes 7 ms.
    node("Abs", {"x": uniform(1)}).materialize()
    cache_folder()


def prepare_case(ref: CaseRef) -> None:
    """Do the slow work that must not count towards the timeout: build or repair the node cache."""
    if ref.source == "node":
        ensure_node_case(ref.name)


def load_case(ref: CaseRef, seed: int = 0) -> Case:
    """Build or read the case. Only generated inputs depend on `seed`."""
    if ref.source == "user":
        return replace(read_case(ref.family, path_of(ref), ref.dims, seed), name=ref.name)
    if ref.source == "node":
        folder = cache_folder() / ref.name
        if not folder.is_dir() or folder.name != ref.name:
            ensure_node_case(ref.name)
        case = read_case(ref.name, folder, {})
        return corrected(replace(case, tolerance=case.tolerance or ONNX_TOLERANCE, private=False))

    from onnx_light.cases.builtin import builtin_cases

    if ref.variant:
        return materialize_variant(ref.name, ref.variant, seed)
    if (builtin := builtin_cases().get(ref.family)) is None:
        raise CaseError(f"This build has no built-in case {ref.family}.")
    return replace(builtin.at(ref.dims), name=ref.name).materialize(seed)
