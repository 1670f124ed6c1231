"""Loading plug-ins into this process, which runs their code."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from onnx_light.cases.protos import kernel_name
from onnx_light.errors import UsageError
from onnx_light.records.plugin import BUILT_IN, PluginKernel
from onnx_light.runtime.native import native
from onnx_light.runtime.plugins.building import library_for, source_id

__all__ = ["Loaded", "choose", "load_plugins"]


class Loaded(NamedTuple):
    declared: PluginKernel
    implementation: Any


def load_plugins(paths: Iterable[str | os.PathLike[str]], isa: str | None = None) -> list[Loaded]:
    loaded: list[Loaded] = []
    for path in map(Path, paths):
        library, source = library_for(path, isa), source_id(path)
        try:
            implementations = native.load_plugin(os.fsencode(library))
        except ValueError as error:
            raise UsageError(f"The plug-in {path.name} is refused: {error}.") from None
        earlier = {(each.declared.kernel, each.declared.implementation) for each in loaded}
        for implementation in implementations:
            declared = _declared(implementation.describe(), source)
            if (declared.kernel, declared.implementation) in earlier:
                raise UsageError(
                    f"Two plug-ins have a {declared.kernel} named {declared.implementation!r}. "
                    f"Change `.implementation` in {path.name}."
                )
            loaded.append(Loaded(declared, implementation))
    return loaded


def choose(loaded: Iterable[Loaded], chosen: Mapping[str, str]) -> list[Loaded]:
    """Of a kernel that `chosen` names, only that implementation; of the others, all."""
    kept = [
        each
        for each in loaded
        if chosen.get(each.declared.kernel, each.declared.implementation)
        == each.declared.implementation
    ]
    for kernel, name in chosen.items():
        if name != BUILT_IN and all(each.declared.kernel != kernel for each in kept):
            raise UsageError(f"No plug-in has a {kernel} named {name!r}.")
    return kept


def _declared(described: Mapping[str, Any], source: str) -> PluginKernel:
    copied = ("domain", "op_type", "implementation", "first_opset", "last_opset", "key_input")
    return PluginKernel(
        kernel=kernel_name(described["domain"], described["op_type"]),
        element_types=tuple(described["element_types"]),
        parameters={
            each["name"]: (each["defaults"][0], each["minimum"], each["maximum"])
            for each in described["parameters"]
        },
        source=source,
        **{name: described[name] for name in copied},
    )
