"""Loading a case from a folder in ONNX's test-data layout, or from a bare model."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx

from onnx_light.cases.case import ONNX_TOLERANCE, Case, DataSet, Value
from onnx_light.cases.layout import (
    CaseError,
    data_set_folders,
    find_model,
    read_tolerance,
    refuse_strays,
    value_files,
)
from onnx_light.cases.protos import read_model, read_value, required_inputs
from onnx_light.cases.seeded.dimensions import symbolic_dimensions, tensor_type
from onnx_light.cases.seeded.inputs import seeded_inputs
from onnx_light.records.wording import some_of

__all__ = ["read_case"]

_LONGEST_LIST = 8
_BFLOAT16 = onnx.TensorProto.BFLOAT16


def read_case(name: str, path: Path, dims: Mapping[str, int], seed: int = 0) -> Case:
    """`path` is a case folder or a model file. A model without data sets gets seeded inputs."""
    is_folder = path.is_dir()
    if is_folder:
        refuse_strays(path)
    model_path = find_model(path) if is_folder else path
    model = read_model(model_path)
    given = read_tolerance(path) if is_folder else {}
    tolerance = ONNX_TOLERANCE._replace(**given) if given else None
    case = partial(Case, name, model, tolerance=tolerance, model_path=model_path, private=True)
    if is_folder and (folders := data_set_folders(path)):
        return case(_read_data_sets(folders, model.graph))
    try:
        inputs = seeded_inputs(model, dims, name, seed)
    except CaseError as error:
        raise CaseError(f"{model_path}: {error}") from None
    return case([DataSet(inputs, None)], advice=_advice(model.graph) if inputs else "")


def _advice(graph: onnx.GraphProto) -> str:
    remedy = "put a data set (test_data_set_0) beside the model and name their folder"
    if symbols := symbolic_dimensions(graph):
        remedy = f"set {some_of(symbols, _LONGEST_LIST)} with --dim, or {remedy}"
    return f"The inputs were made up, and may not suit the model: {remedy}."


def _read_data_sets(folders: Sequence[Path], graph: onnx.GraphProto) -> list[DataSet]:
    data_sets = [_read_data_set(folder, graph) for folder in folders]
    has_outputs = [each.expected is not None for each in data_sets]
    if any(has_outputs) and not all(has_outputs):
        raise CaseError(
            f"{folders[has_outputs.index(False)] / 'output_0.pb'} is missing, though "
            f"{folders[has_outputs.index(True)].name} has outputs. Give all data sets theirs."
        )
    return data_sets


def _read_data_set(folder: Path, graph: onnx.GraphProto) -> DataSet:
    files = value_files(folder, "input")
    required = required_inputs(graph)
    # Files may also override initialisers that are listed as inputs.
    slots = required if len(files) <= len(required) else list(graph.input)
    _check_count(folder, "input", len(files), len(required), len(slots))
    inputs = _read_values(files, slots, graph.input)
    if missing := [value.name for value in required if value.name not in inputs]:
        raise CaseError(f"{folder} has no file for the input {missing[0]!r}. Add one.")
    if not (files := value_files(folder, "output")):
        return DataSet(inputs, None)
    _check_count(folder, "output", len(files), len(graph.output), len(graph.output))
    outputs = _read_values(files, graph.output, graph.output, check=False)
    return DataSet(inputs, [outputs[value.name] for value in graph.output])


def _check_count(folder: Path, role: str, count: int, least: int, most: int) -> None:
    if count < least:
        path = folder / f"{role}_{count}.pb"
        raise CaseError(f"{path} is missing: the model has {least} {role}s. Restore it.")
    if count > most:
        path = folder / f"{role}_{most}.pb"
        raise CaseError(f"{path} is one too many: the model has {most} {role}s. Remove it.")


def _read_values(
    files: Sequence[Path],
    slots: Sequence[onnx.ValueInfoProto],
    declared: Sequence[onnx.ValueInfoProto],
    check: bool = True,
) -> dict[str, Value]:
    """Match files to the graph by name if each bears a name of its own there, else by position."""
    slots = slots[: len(files)]
    read = [read_value(path, slot.type) for path, slot in zip(files, slots, strict=True)]
    by_name = {value.name: value for value in declared}
    names = [name for name, _ in read]
    if len(by_name.keys() & names) == len(files):
        slots = [by_name[name] for name in names]
    values = {}
    for path, slot, (_, value) in zip(files, slots, read, strict=True):
        values[slot.name] = _as_declared(value, tensor_type(slot.type).elem_type)
        if check:
            _check_input(path, values[slot.name], slot)
    return values


def _as_declared(value: Value, element_type: int) -> Value:
    """Undo what writing a value does to its type."""
    if isinstance(value, list):
        return [_as_declared(item, element_type) for item in value]
    if isinstance(value, dict) and element_type == onnx.TensorProto.FLOAT:
        return {key: _as_score(item) for key, item in value.items()}
    # Before numpy had a bfloat16 to offer, onnx wrote the bits of one as UINT16.
    is_bits = isinstance(value, np.ndarray) and value.dtype == np.uint16
    return value.view(ml_dtypes.bfloat16) if is_bits and element_type == _BFLOAT16 else value


def _as_score(item: Value) -> Value:
    """onnxruntime gives a map's values as Python's floats, which onnx then writes as doubles."""
    is_number = isinstance(item, np.ndarray) and item.dtype.kind == "f" and item.size == 1
    return item.astype(np.float32).reshape(()) if is_number else item


def _check_input(path: Path, value: Value, slot: onnx.ValueInfoProto) -> None:
    """Blame the file for an input that does not fit, before a kernel gets the blame."""
    declared = slot.type.tensor_type
    if not isinstance(value, np.ndarray) or not declared.elem_type:
        return
    element_type = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
    if element_type != declared.elem_type:
        found, wanted = map(onnx.TensorProto.DataType.Name, (element_type, declared.elem_type))
        raise CaseError(f"{path} holds {found}, but the input {slot.name!r} is {wanted}.")
    sizes = [dim.dim_value if dim.dim_value > 0 else "?" for dim in declared.shape.dim]
    if sizes and (
        len(sizes) != value.ndim
        or any(size not in ("?", actual) for size, actual in zip(sizes, value.shape, strict=True))
    ):
        raise CaseError(
            f"{path} has the shape {list(value.shape)}, but the input {slot.name!r} has "
            f"[{', '.join(map(str, sizes))}]."
        )
