"""Tensors whose data stays on disk, beside the model or in it: checked once, read when needed."""

import math
import mmap
import os
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import quote, unquote_to_bytes
from weakref import WeakValueDictionary

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from onnx_light.cases.layout import CaseError

__all__ = [
    "anchor",
    "bring_inside",
    "element_bits",
    "external_chunks",
    "external_span",
    "is_in_place",
    "leave_in_place",
    "locate",
    "stored_bytes",
    "tensor_array",
    "with_data_inside",
    "without_place",
]

_LARGEST_MODEL = 2**31 - 2**20
_CHUNK = 1 << 20
_PACKED_BITS = {"INT2": 2, "UINT2": 2, "INT4": 4, "UINT4": 4, "FLOAT4E2M1": 4}
_PACKED_BITS |= {"FLOAT6E2M3": 6, "FLOAT6E3M2": 6}
# Where the model's file had the data. A case's hash sees whether `data_location` spelt that out.
_BESIDE, _INSIDE, _INSIDE_BY_FIELD = "beside", "inside", "inside-by-field"

# Any model may carry a `basepath`, so one counts only if it leads to a file that we checked.
_allowed: set[Path] = set()
# One mapping a file, because each holds a descriptor.
_mappings: WeakValueDictionary[tuple[int, ...], mmap.mmap] = WeakValueDictionary()


class Span(NamedTuple):
    path: Path
    offset: int
    length: int


def element_bits(element_type: int) -> int:
    packed = _PACKED_BITS.get(onnx.TensorProto.DataType.Name(element_type))
    return packed or 8 * helper.tensor_dtype_to_np_dtype(element_type).itemsize


def stored_bytes(tensor: onnx.TensorProto) -> int:
    return -(-math.prod(tensor.dims) * element_bits(tensor.data_type) // 8)


def locate(location: str, owner: Path) -> Path:
    """The file that `owner` names, provided that it lies in the owner's folder."""
    relative = PurePosixPath(location.replace("\\", "/"))
    path = owner.parent / relative
    # Download caches link a model and its data alike into one folder of blobs.
    folders = owner.parent.resolve(), owner.resolve().parent
    if (
        relative.is_absolute()
        or ".." in relative.parts
        or "\0" in location
        or (path.exists() and not any(path.resolve().is_relative_to(f) for f in folders))
    ):
        raise CaseError(
            f"{owner} keeps external data at {location!r}, which is outside its folder. "
            "Save it with the data beside it."
        )
    if not path.is_file():
        raise CaseError(f"{path}, the external data of {owner.name}, is missing. Copy it too.")
    if not os.access(path, os.R_OK):
        raise CaseError(f"Cannot read {path}. Check its permissions.")
    return path


def anchor(tensors: Iterable[onnx.TensorProto], owner: Path) -> None:
    """Check where the external ones among `owner`'s tensors lie, and make that place absolute."""
    files: dict[str, tuple[Path, Path, int]] = {}
    for tensor in filter(uses_external_data, tensors):
        try:
            info, length = ExternalDataInfo(tensor), stored_bytes(tensor)
        except (ValueError, KeyError):
            info, length = ExternalDataInfo(onnx.TensorProto()), -1
        if length < 0 or (info.length or length) < length:
            raise CaseError(
                f"{owner} gives {tensor.name!r} an offset or a length that does not fit its type "
                "and shape. Export it again."
            )
        if info.location not in files:
            path = locate(info.location, owner)
            files[info.location] = path, path.resolve(), path.stat().st_size
        (path, real, size), offset = files[info.location], info.offset or 0
        if offset + length > size:
            raise CaseError(
                f"{path} has {size} bytes, but {owner.name} wants {length} from offset {offset}. "
                "Copy it again, whole."
            )
        _point(tensor, real, offset, _BESIDE)


def leave_in_place(tensor: onnx.TensorProto, model: Path, offset: int, length: int) -> None:
    """Make a tensor of the model's own file external, in place of reading its `raw_data`."""
    known = tensor.data_type in helper.get_all_tensor_dtypes()
    if not known or tensor.data_type == tensor.STRING or stored_bytes(tensor) != length:
        raise CaseError(
            f"The data of {tensor.name!r} in {model} does not fit its type and shape. "
            "Export it again."
        )
    place = _INSIDE_BY_FIELD if tensor.HasField("data_location") else _INSIDE
    _point(tensor, model.resolve(), offset, place)


def _point(tensor: onnx.TensorProto, file: Path, offset: int, place: str) -> None:
    _allowed.add(file)
    tensor.data_location = onnx.TensorProto.EXTERNAL
    del tensor.external_data[:]
    # Protocol Buffers hold only valid Unicode, and a path need not be that.
    folder, name = (quote(os.fsencode(part)) for part in (file.parent, file.name))
    entries = {"basepath": folder, "location": name, "offset": offset}
    for key, value in (*entries.items(), ("checksum", f"{place} {_stamp(file)}")):
        tensor.external_data.add(key=key, value=str(value))


def _stamp(file: Path) -> str:
    state = file.stat()
    return f"{state.st_size}-{state.st_mtime_ns}"


def _place(tensor: onnx.TensorProto) -> str:
    return (ExternalDataInfo(tensor).checksum or "").partition(" ")[0]


def is_in_place(tensor: onnx.TensorProto) -> bool:
    """Such data is copied and never mapped: people export over a model that is still in use."""
    return _place(tensor) != _BESIDE


def without_place(tensor: onnx.TensorProto) -> onnx.TensorProto:
    """An external tensor as it would be inside its model, but for the data."""
    header = onnx.TensorProto()
    header.CopyFrom(tensor)
    for field in "data_location", "external_data", "raw_data":
        header.ClearField(field)
    if _place(tensor) == _INSIDE_BY_FIELD:
        header.data_location = onnx.TensorProto.DEFAULT
    return header


def external_span(tensor: onnx.TensorProto) -> Span:
    info = ExternalDataInfo(tensor)
    path = Path(*(os.fsdecode(unquote_to_bytes(part)) for part in (info.basepath, info.location)))
    if path not in _allowed:
        raise ValueError(
            f"The data of {tensor.name!r} is in another file. Pass the model's path, "
            "or load it with its external data."
        )
    if not (path.exists() and (info.checksum or "").endswith(f" {_stamp(path)}")):
        raise CaseError(f"{path} changed while its model was in use. Run it again.")
    return Span(path, info.offset or 0, stored_bytes(tensor))


def external_chunks(tensor: onnx.TensorProto) -> Iterator[bytes]:
    """An external tensor's bytes. Reading them, unlike mapping, adds nothing to peak memory.

    onnx's own reader refuses hard and symbolic links, of which download caches are made.
    """
    path, offset, length = external_span(tensor)
    with path.open("rb") as file:
        file.seek(offset)
        for start in range(0, length, _CHUNK):
            yield file.read(min(_CHUNK, length - start))


def bring_inside(tensors: Iterable[onnx.TensorProto], owner: Path | str) -> None:
    external = list(filter(uses_external_data, tensors))
    if sum(map(stored_bytes, external)) > _LARGEST_MODEL:
        raise CaseError(
            f"{owner} has more than 2 GiB of external data, which is too much for one ONNX file."
        )
    for tensor in external:
        data = b"".join(external_chunks(tensor))
        tensor.CopyFrom(without_place(tensor))
        tensor.raw_data = data


def with_data_inside(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy of what `read_model` gave that can be serialised, for programs other than ours."""
    whole = onnx.ModelProto()
    whole.CopyFrom(model)
    bring_inside(whole.graph.initializer, "The model")
    return whole


def _mapping(path: Path) -> mmap.mmap:
    with path.open("rb") as file:
        state = os.fstat(file.fileno())
        key = state.st_dev, state.st_ino, state.st_size
        if (mapping := _mappings.get(key)) is None:
            mapping = _mappings[key] = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return mapping


def tensor_array(tensor: onnx.TensorProto) -> np.ndarray:
    """Any tensor. An external one is a read-only view of its file, which the view keeps mapped.

    It is a copy if the file is the model's own, packs several elements into a byte, or misaligns
    them.
    """
    if not uses_external_data(tensor):
        return numpy_helper.to_array(tensor)
    path, offset, length = external_span(tensor)
    dtype = helper.tensor_dtype_to_np_dtype(tensor.data_type)
    if element_bits(tensor.data_type) < 8 or not length or is_in_place(tensor):
        data = b"".join(external_chunks(tensor))
        whole = onnx.TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=data)
        return numpy_helper.to_array(whole)
    view = np.frombuffer(_mapping(path), dtype, math.prod(tensor.dims), offset)
    return np.require(view.reshape(tuple(tensor.dims)), requirements="A")
