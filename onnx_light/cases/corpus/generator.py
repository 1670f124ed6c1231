"""Write ONNX's node cases in the layout that onnx shipped until 1.22.

This file is also run as a script by other interpreters, so it imports nothing but onnx and numpy.
`python generator.py FOLDER` prints two lines of JSON: the versions at once, the cases at the end.
"""

from __future__ import annotations

import hashlib
import importlib
import json
import os
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

__all__ = ["case_contents", "describe_model", "serialize_value"]

_DEFAULT_DOMAINS = ("", "ai.onnx")
_DEFAULT_TOLERANCES = (1e-3, 1e-7)


def describe_model(model: onnx.ModelProto) -> tuple[str, list[str]]:
    """The operator domains other than the default one, and the operators."""
    nodes = model.graph.node
    domains = {node.domain for node in nodes}.difference(_DEFAULT_DOMAINS)
    return ",".join(sorted(domains)), sorted({node.op_type for node in nodes})


def serialize_value(value: Any, declared: onnx.ValueInfoProto) -> bytes:
    kind = declared.type.WhichOneof("value")
    if hasattr(value, "SerializeToString"):
        proto = value
    elif kind == "map_type":
        proto = numpy_helper.from_dict(value, declared.name)
    elif kind == "sequence_type":
        proto = numpy_helper.from_list(value, declared.name)
    elif kind == "optional_type":
        proto = numpy_helper.from_optional(value, declared.name)
    else:
        proto = numpy_helper.from_array(np.asarray(value), declared.name)
    return proto.SerializeToString()


def _values(case: Any) -> Iterator[tuple[str, Any, onnx.ValueInfoProto]]:
    """Each value of a case, with its file name and its declaration in the graph."""
    graph = case.model.graph
    if not case.data_sets:
        raise ValueError(f"{case.name} has no data set")
    for number, (inputs, outputs) in enumerate(case.data_sets):
        for role, values, slots in (
            ("input", inputs, graph.input),
            ("output", outputs, graph.output),
        ):
            if len(values) != len(slots):
                raise ValueError(
                    f"data set {number} of {case.name} has {len(values)} {role}s, "
                    f"but its graph has {len(slots)}"
                )
            for index, slot in enumerate(slots):
                yield f"test_data_set_{number}/{role}_{index}.pb", values[index], slot


def case_contents(case: Any) -> dict[str, bytes]:
    """The files of one of onnx's TestCase objects, by relative path."""
    files = {"model.onnx": case.model.SerializeToString()}
    files.update((name, serialize_value(value, slot)) for name, value, slot in _values(case))
    if (case.rtol, case.atol) != _DEFAULT_TOLERANCES:
        files["data.json"] = json.dumps(
            {"atol": float(case.atol), "rtol": float(case.rtol)}
        ).encode()
    return files


@contextmanager
def _zeroed_allocations() -> Iterator[dict[int, np.ndarray]]:
    """Make `np.empty` give zeros, and yield the arrays that the cases got from it, by id.

    A case that never fills such an array would publish whatever the heap held, anew each time.
    """
    allocated: dict[int, np.ndarray] = {}
    originals = {"empty": np.empty, "empty_like": np.empty_like}

    def zeroing(allocate: Any) -> Any:
        def replacement(*arguments: Any, **keywords: Any) -> np.ndarray:
            array = allocate(*arguments, **keywords)
            caller = sys._getframe(1).f_globals.get("__name__", "")
            if caller.startswith("onnx.") and array.size and not array.dtype.hasobject:
                array.ravel("K").view(np.uint8).fill(0)
                if caller.startswith("onnx.backend."):
                    allocated[id(array)] = array
            return array

        return replacement

    vars(np).update({name: zeroing(allocate) for name, allocate in originals.items()})
    try:
        yield allocated
    finally:
        vars(np).update(originals)


def _never_filled(value: Any, allocated: dict[int, np.ndarray]) -> bool:
    if isinstance(value, list):
        return any(_never_filled(item, allocated) for item in value)
    if not isinstance(value, np.ndarray) or not value.size:
        return False
    return (id(value) in allocated or id(value.base) in allocated) and not any(value.tobytes())


def _write_case(case: Any, folder: str, allocated: dict[int, np.ndarray]) -> dict[str, Any]:
    files = case_contents(case)
    root = os.path.join(folder, case.name)
    # Two cases of one name fail here; neither replaces the other.
    os.mkdir(root)
    for number in range(len(case.data_sets)):
        os.mkdir(os.path.join(root, f"test_data_set_{number}"))
    for name, content in files.items():
        with open(os.path.join(root, name), "wb") as file:
            file.write(content)
    tag, operators = describe_model(case.model)
    opsets = [
        entry.version for entry in case.model.opset_import if entry.domain in _DEFAULT_DOMAINS
    ]
    return {
        "files": {name: hashlib.sha256(content).hexdigest() for name, content in files.items()},
        "tag": tag,
        "operators": operators,
        "opset": max(opsets, default=0),
        "uninitialized": [
            name for name, value, _ in _values(case) if _never_filled(value, allocated)
        ],
    }


def _version_of(package: str) -> str | None:
    try:
        return importlib.import_module(package).__version__
    except ImportError:
        return None


def _exit_with_parent() -> None:
    # The parent holds the other end of stdin, and never writes to it.
    os.read(0, 1)
    os._exit(1)


def _main(folder: str) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    answers, sys.stdout = sys.stdout, sys.stderr
    versions = {
        "onnx": onnx.__version__,
        "numpy": np.__version__,
        "ml_dtypes": _version_of("ml_dtypes"),
        "pillow": _version_of("PIL"),
        "registry_opset": onnx.defs.onnx_opset_version(),
    }
    print(json.dumps(versions), file=answers, flush=True)
    # The cases overflow and divide by zero on purpose.
    warnings.simplefilter("ignore")
    with _zeroed_allocations() as allocated:
        from onnx.backend.test.case.node import collect_testcases

        cases = collect_testcases(None)
    written = {case.name: _write_case(case, folder, allocated) for case in cases}
    print(json.dumps(written), file=answers, flush=True)
    # Taking the cases apart object by object would only add time.
    os._exit(0)


if __name__ == "__main__":
    _main(sys.argv[1])
