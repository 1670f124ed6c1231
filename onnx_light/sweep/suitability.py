"""Whether a worker can serve a run, and whether its rows could stand beside the others'."""

from collections.abc import Mapping, Sequence

from onnx_light.measure.host import harness_id
from onnx_light.records.cpu import PLUGINS, TUNING, WorkerInfo, runtime_key
from onnx_light.records.task import NATIVE, PROTOCOL_VERSION, Runtime
from onnx_light.runtime.build import build_id
from onnx_light.sweep.runtime_options import install_advice

__all__ = ["difference", "incompatibility", "lack", "needed_traits"]

_SAME_SOURCE = "Install the same source there and restart it."


def incompatibility(worker: WorkerInfo) -> str | None:
    """Why this installation cannot use the worker at all, if it cannot."""
    if worker.protocol != PROTOCOL_VERSION:
        return f"it speaks protocol {worker.protocol}, not {PROTOCOL_VERSION}. {_SAME_SOURCE}"
    if (build := worker.versions.get("build", "unknown")) != build_id():
        return f"its kernels are build {build}, not {build_id()}. {_SAME_SOURCE}"
    if (harness := worker.versions.get("harness", "unknown")) != harness_id():
        return f"its Python source is {harness}, not {harness_id()}. {_SAME_SOURCE}"
    return None


def needed_traits(runtimes: Sequence[Runtime]) -> list[str]:
    """The names of the traits that a worker must have, and that must agree in a descriptor."""
    # Generated cases come from onnx.
    names = ["onnx"]
    for runtime in runtimes:
        if runtime.environment:
            names.append(runtime_key("python", runtime.environment))
        names += [runtime.requirement] if runtime.requirement else []
        names += [TUNING] if runtime.name == NATIVE else []
        names += [PLUGINS] if runtime.brings_code else []
    return list(dict.fromkeys(names))


def lack(worker: WorkerInfo, needed: Sequence[str]) -> str | None:
    traits = worker.traits
    missing = next((name for name in needed if name not in traits), None)
    if missing is None:
        return None
    if missing == PLUGINS:
        return (
            "it runs no adapter file or plug-in. If you trust all who can write to the broker, "
            f"start it with {PLUGINS}."
        )
    name, _, environment = missing.partition("@")
    if name == "python":
        declared = [key.partition("@")[2] for key in traits if key.startswith("python@")]
        return (
            f"it has no environment {environment!r} (it has {', '.join(declared) or 'none'}). "
            "On a farm, name one that workers declare with --env NAME=PYTHON."
        )
    where = f"for its environment {environment}" if environment else "there"
    return f"it lacks {missing}. {install_advice(name)} {where} and restart it."


def difference(worker: WorkerInfo, wanted: Mapping[str, str]) -> str | None:
    traits = worker.traits
    for name, value in wanted.items():
        if traits.get(name) == value:
            continue
        if name == TUNING:
            return (
                "its tuning cache differs from the one that this run measures with. "
                "Align the hosts with `onnx-light kernel`."
            )
        return lack(worker, [name]) or (
            f"it has {name} {traits[name]}, and this run measures {value}. "
            "Install one version on all workers of a descriptor."
        )
    return None
