"""Messages between interpreters whose numpy may differ: plain values, then the arrays' bytes."""

from __future__ import annotations

import importlib
import pickle
from typing import Any

import numpy as np

__all__ = ["receive", "send"]

_PICKLE_PROTOCOL = 4


def send(file: Any, message: Any) -> None:
    arrays = []

    class Pickler(pickle.Pickler):
        def persistent_id(self, value: Any) -> Any:
            if not isinstance(value, (np.ndarray, np.generic)):
                return None
            array = np.asarray(value)
            if array.dtype.kind in "OSUT":
                return "object", array.shape, array.ravel().tolist()
            arrays.append(array)
            return array.dtype.name, array.shape, None

    Pickler(file, _PICKLE_PROTOCOL).dump(message)
    for array in arrays:
        file.write(_bytes_of(np.ascontiguousarray(array)))
    file.flush()


def receive(file: Any) -> Any:
    """Raises EOFError if the sender is gone."""
    arrays = []

    class Unpickler(pickle.Unpickler):
        def persistent_load(self, described: Any) -> Any:
            name, shape, items = described
            if items is not None:
                return np.array(items, object).reshape(shape)
            arrays.append(np.empty(shape, _element_type(name)))
            return arrays[-1]

    try:
        message = Unpickler(file).load()
    except pickle.UnpicklingError:
        raise EOFError from None
    for array in arrays:
        if file.readinto(_bytes_of(array)) != array.nbytes:
            raise EOFError
    return message


def _bytes_of(array: np.ndarray) -> memoryview:
    return array.reshape(-1).view(np.uint8).data


def _element_type(name: str) -> np.dtype:
    if hasattr(np, name) or name == "bool":
        return np.dtype(name)
    try:
        return np.dtype(getattr(importlib.import_module("ml_dtypes"), name))
    except (ImportError, AttributeError):
        raise NotImplementedError(f"Its environment needs ml_dtypes to hold {name}.") from None
