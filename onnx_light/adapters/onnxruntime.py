"""onnxruntime's CPU provider."""

from __future__ import annotations

import bisect
import ctypes
import json
import os
import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

_FATAL_LOGS_ONLY = 4
_KERNEL_EVENT = "_kernel_time"
# For each option, its enumeration and the members, the default first.
_ENUMERATIONS = {
    "graph_optimization_level": (
        "GraphOptimizationLevel",
        {
            "all": "ORT_ENABLE_ALL",
            "extended": "ORT_ENABLE_EXTENDED",
            "basic": "ORT_ENABLE_BASIC",
            "disabled": "ORT_DISABLE_ALL",
        },
    ),
    "execution_mode": (
        "ExecutionMode",
        {"sequential": "ORT_SEQUENTIAL", "parallel": "ORT_PARALLEL"},
    ),
}
_SWITCHES = {
    "enable_mem_pattern": [1, 0],
    "enable_cpu_mem_arena": [1, 0],
    "enable_mem_reuse": [1, 0],
    "use_deterministic_compute": [0, 1],
}


def _import() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    onnxruntime.set_default_logger_severity(_FATAL_LOGS_ONLY)
    return onnxruntime


def version() -> str:
    return _import().__version__


def options() -> dict[str, Any]:
    enumerated = {name: list(members) for name, (_, members) in _ENUMERATIONS.items()}
    config_keys = dict.fromkeys(("session.*", "optimization.*", "mlas.*", "ep.*"))
    return {**enumerated, "allow_spinning": [1, 0], **_SWITCHES, **config_keys}


def _translate(threads: int, options: dict[str, Any]) -> tuple[dict[str, Any], dict[str, str]]:
    """Attributes of SessionOptions, with a pair of names for an enumerated one; config entries."""
    # With an explicit count it leaves its threads on the cores that we pinned.
    attributes: dict[str, Any] = {"intra_op_num_threads": threads}
    attributes["inter_op_num_threads"] = (
        threads if options.get("execution_mode") == "parallel" else 1
    )
    entries = {}
    for name, value in options.items():
        if name in _ENUMERATIONS:
            enumeration, members = _ENUMERATIONS[name]
            attributes[name] = (enumeration, members[value])
        elif name in _SWITCHES:
            attributes[name] = bool(value)
        elif name == "allow_spinning":
            entries["session.intra_op.allow_spinning"] = str(value)
            entries["session.inter_op.allow_spinning"] = str(value)
        else:
            entries[name] = str(value)
    return attributes, entries


def advice(threads: int, options: dict[str, Any]) -> str:
    attributes, entries = _translate(threads, options)
    lines = ["import onnxruntime", "", "options = onnxruntime.SessionOptions()"]
    for name, value in attributes.items():
        spelt = ".".join(("onnxruntime", *value)) if isinstance(value, tuple) else value
        lines.append(f"options.{name} = {spelt}")
    lines += [f"options.add_session_config_entry{entry!r}" for entry in entries.items()]
    return "\n".join([*lines, "session = onnxruntime.InferenceSession('model.onnx', options)"])


def _settings(threads: int, options: dict[str, Any], plugins: Sequence[str]) -> Any:
    onnxruntime = _import()
    settings = onnxruntime.SessionOptions()
    settings.log_severity_level = _FATAL_LOGS_ONLY
    attributes, entries = _translate(threads, options)
    for name, value in attributes.items():
        if isinstance(value, tuple):
            value = getattr(getattr(onnxruntime, value[0]), value[1])
        setattr(settings, name, value)
    for key, value in {**_helper_places(threads), **entries}.items():
        settings.add_session_config_entry(key, value)
    for library in plugins:
        settings.register_custom_ops_library(library)
    return settings


def _helper_places(threads: int) -> dict[str, str]:
    """Keep its helper threads off the caller's core, as ours are. Without that, a short run can
    end before the scheduler has spread them, and it looks up to a third slower than it is.
    """
    cores = os.sched_getaffinity(0)
    if not 1 < threads == len(cores):
        return {}
    others = sorted(cores - {ctypes.CDLL(None).sched_getcpu()})[: threads - 1]
    # It counts cores from 1.
    return {"session.intra_op_thread_affinities": ";".join(str(core + 1) for core in others)}


def _load(model: str | bytes, settings: Any) -> Any:
    try:
        return _import().InferenceSession(model, settings, providers=["CPUExecutionProvider"])
    except MemoryError:
        raise
    except Exception as error:
        # The path may be that of a temporary copy.
        cause = re.sub("Load model from .*? failed:", "", str(error)).strip()
        raise NotImplementedError(f"onnxruntime cannot load the model: {cause}") from None


class Session:
    def __init__(self, model: str | bytes, settings: Callable[[], Any]) -> None:
        self._model, self._settings = model, settings
        # No Python frame of ours lies in the timed call.
        self.run = partial(_load(model, settings()).run, None)

    def profile(self, feeds: dict[str, Any], iterations: int, folder: str) -> list[dict[str, Any]]:
        settings = self._settings()
        settings.enable_profiling = True
        settings.profile_file_prefix = os.path.join(folder, "profile")
        session = _load(self._model, settings)
        for _ in range(iterations + 1):
            session.run(None, feeds)
        events = json.loads(Path(session.end_profiling()).read_bytes())
        runs = _outermost_by_run(events)[1:]
        timings: dict[str, list[float]] = {}
        for event in (event for run in runs for event in run):
            timings.setdefault(event["name"], []).append(event["dur"] / 1e6)
        return [_step(event, median(timings[event["name"]])) for event in runs[-1]]


def _outermost_by_run(events: list[dict[str, Any]]) -> list[list[dict[str, Any]]]:
    """The kernels of each run. Those inside an If or a Loop are part of its time."""
    starts = sorted(event["ts"] for event in events if event["name"] == "model_run")
    runs: list[list[dict[str, Any]]] = [[] for _ in starts]
    # An event is written as it ends, so those of a body come before their owner's.
    for event in events:
        if event["name"].endswith(_KERNEL_EVENT):
            run = runs[bisect.bisect_right(starts, event["ts"]) - 1]
            if event["args"]["op_name"] in ("If", "Loop", "Scan", "SequenceMap"):
                run[:] = [each for each in run if each["ts"] < event["ts"]]
            run.append(event)
    return runs


def _step(event: dict[str, Any], seconds: float) -> dict[str, Any]:
    details = event["args"]
    shapes = {
        f"{side}_shapes": [
            shape for each in details.get(f"{side}_type_shape", []) for shape in each.values()
        ]
        for side in ("input", "output")
    }
    name = event["name"].removesuffix(_KERNEL_EVENT)
    return {"names": [name], "op": details["op_name"], "seconds": seconds, **shapes}


def open(
    model: str | bytes, threads: int, options: dict[str, Any], plugins: Sequence[str] = ()
) -> Session:
    return Session(model, partial(_settings, threads, options, plugins))
