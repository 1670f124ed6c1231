"""onnxruntime behind the same `run` as our Evaluator."""

import os
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import onnx
import psutil

from onnx_light.cases.weights import with_data_inside
from onnx_light.errors import UnsupportedError
from onnx_light.machine.topology import allowed_cores

__all__ = ["OnnxruntimeSession", "import_onnxruntime"]

_FATAL_LOGS_ONLY = 4
# The first IR version with every feature, bar newer element types, that models use today.
_WIDELY_READ_IR_VERSION = 10


def import_onnxruntime() -> ModuleType:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        import onnxruntime
    except ImportError:
        raise UnsupportedError(
            "onnxruntime is not installed. Install the `peers` extra, or `pip install onnxruntime`."
        ) from None
    return onnxruntime


class OnnxruntimeSession:
    """The peer with its default optimisations, on `threads` threads."""

    def __init__(self, model: onnx.ModelProto, threads: int) -> None:
        onnxruntime = import_onnxruntime()
        onnxruntime.set_default_logger_severity(_FATAL_LOGS_ONLY)
        options = onnxruntime.SessionOptions()
        # With an explicit count it leaves its threads on the cores that we pinned.
        options.intra_op_num_threads = threads
        options.inter_op_num_threads = 1
        if places := _helper_places(threads):
            options.add_session_config_entry("session.intra_op_thread_affinities", places)
        options.log_severity_level = _FATAL_LOGS_ONLY
        try:
            session = onnxruntime.InferenceSession(
                _with_oldest_versions(model), options, providers=["CPUExecutionProvider"]
            )
        except MemoryError:
            raise
        except Exception as error:
            raise UnsupportedError(f"onnxruntime cannot load the model: {error}") from None
        # Its own bound method: a wrapper would add to the peer's time.
        self.run: Any = session.run


def _helper_places(threads: int) -> str:
    """Keep its helper threads off the caller's core, as ours are. Without that, a short run can
    end before the scheduler has spread them, and the peer looks up to a third slower than it is.
    """
    cores = allowed_cores()
    if sys.platform != "linux" or not 1 < threads == len(cores):
        return ""
    here = psutil.Process().cpu_num()
    # It counts cores from 1.
    return ";".join([str(core + 1) for core in cores if core != here][: threads - 1])


def _with_oldest_versions(model: onnx.ModelProto) -> bytes:
    """The model under the lowest opset that gives each of its operators the same definition.

    onnxruntime trails onnx, and refuses a version number that it does not know even when the
    model uses nothing new.
    """
    stamped = with_data_inside(model)
    stamped.ir_version = min(model.ir_version, _WIDELY_READ_IR_VERSION)
    for opset in stamped.opset_import:
        if opset.domain in ("", "ai.onnx") and not model.functions:
            operators = {node.op_type for node in _nodes(model.graph) if not node.domain}
            try:
                since = [onnx.defs.get_schema(op, opset.version).since_version for op in operators]
            except onnx.defs.SchemaError:
                continue
            # Its graph optimisations are best exercised from opset 13 on, so go no lower.
            opset.version = max([min(opset.version, 13), *since])
    return stamped.SerializeToString()


def _nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _nodes(attribute.g)
