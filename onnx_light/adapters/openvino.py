"""OpenVINO's CPU plug-in, set up for latency and in the model's own precision."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

_PROPERTIES = {
    "inference_precision": ("INFERENCE_PRECISION_HINT", ["model", "f32", "bf16", "f16"]),
    "dynamic_quantization_group_size": ("DYNAMIC_QUANTIZATION_GROUP_SIZE", 0),
    "enable_cpu_pinning": ("ENABLE_CPU_PINNING", ["yes", "no"]),
}


def _import() -> Any:
    # Importing its model converter would start threads and send usage statistics.
    sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]
    import openvino

    return openvino


def version() -> str:
    return _import().get_version().partition("-")[0]


def options() -> dict[str, Any]:
    properties = {name: values for name, (_, values) in _PROPERTIES.items()}
    return {**properties, "static_shapes": ["no", "yes"]}


def _config(threads: int, options: dict[str, Any]) -> dict[str, str]:
    config = {
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": str(threads),
        # Or else it would use only one of two sibling cores that it was given.
        "ENABLE_HYPER_THREADING": "YES",
        # Left alone it computes in bfloat16 where it can, and quantises activations and caches.
        "EXECUTION_MODE_HINT": "ACCURACY",
    }
    for name, value in options.items():
        if name in _PROPERTIES and value != "model":
            config[_PROPERTIES[name][0]] = {"yes": "YES", "no": "NO"}.get(value, str(value))
    return config


def advice(threads: int, options: dict[str, Any]) -> str:
    lines = ["import openvino", "", "core = openvino.Core()"]
    lines.append("model = core.read_model('model.onnx')")
    if options.get("static_shapes") == "yes":
        lines.append("model.reshape({name: list(value.shape) for name, value in feeds.items()})")
    lines.append(f"config = {_config(threads, options)}")
    return "\n".join([*lines, "compiled = core.compile_model(model, 'CPU', config)"])


class Session:
    def __init__(self, core: Any, model: Any, config: dict[str, str]) -> None:
        self._core, self._model, self._config = core, model, config
        self._request = core.compile_model(model, "CPU", config).create_infer_request()
        # It drops the inputs that no node reads.
        self._names = {name for port in model.inputs for name in port.get_names()}

    def run(self, feeds: dict[str, Any]) -> Any:
        return self._infer(self._request, feeds).to_tuple()

    def _infer(self, request: Any, feeds: dict[str, Any]) -> Any:
        if not self._names.issuperset(feeds):
            feeds = {name: value for name, value in feeds.items() if name in self._names}
        return request.infer(feeds, share_inputs=True, share_outputs=True)

    def profile(self, feeds: dict[str, Any], iterations: int, folder: str) -> list[dict[str, Any]]:
        config = {**self._config, "PERF_COUNT": "YES"}
        compiled = self._core.compile_model(self._model, "CPU", config)
        request = compiled.create_infer_request()
        # Its counters are means over all calls so far, the cold first one included.
        totals = []
        for calls in range(1, iterations + 2):
            self._infer(request, feeds)
            counters = request.profiling_info
            totals.append([each.real_time.total_seconds() * calls for each in counters])
        seconds = np.median(np.diff(totals, axis=0), axis=0)
        sources = {
            node.get_friendly_name(): node.get_rt_info()["originalLayersNames"].astype(str)
            for node in compiled.get_runtime_model().get_ordered_ops()
        }
        return [
            {
                "names": sources.get(each.node_name, "").split(","),
                "op": each.node_type,
                "implementation": each.exec_type,
                "seconds": max(0.0, float(seconds[index])),
            }
            for index, each in enumerate(counters)
            if each.status == each.Status.EXECUTED
        ]


def open(
    model: str, threads: int, options: dict[str, Any], shapes: dict[str, list[int]] | None = None
) -> Session:
    core = _import().Core()
    try:
        graph = core.read_model(model)
        if options.get("static_shapes") == "yes" and shapes:
            used = {name for port in graph.inputs for name in port.get_names()}
            graph.reshape({name: shape for name, shape in shapes.items() if name in used})
        return Session(core, graph, _config(threads, options))
    except MemoryError:
        raise
    except Exception as error:
        # Its messages begin with the places in its source that passed them on.
        lines = [line for line in str(error).splitlines() if line.strip() and "src/" not in line]
        raise NotImplementedError(f"OpenVINO cannot load the model: {' '.join(lines)}") from None
