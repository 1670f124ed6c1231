"""Giving a runtime its plug-ins, once all that can be refused early has been."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from onnx_light.adapters.harness.bench import takes_plugins
from onnx_light.adapters.harness.loading import load_adapter
from onnx_light.cases.bundles import attach
from onnx_light.errors import UsageError
from onnx_light.records.plugin import PluginKernel
from onnx_light.records.task import Runtime
from onnx_light.runtime.plugins.building import is_source
from onnx_light.runtime.plugins.inspection import inspect_plugins

__all__ = ["with_plugins"]


def with_plugins(
    runtime: Runtime, files: Sequence[str]
) -> tuple[Runtime, tuple[PluginKernel, ...] | None]:
    """Also what they declare: None if they do not survive loading, and nothing for a peer's."""
    if not files:
        return runtime, ()
    paths = [Path(file).expanduser() for file in files]
    if not runtime.is_ours and (sources := [path.name for path in paths if is_source(path)]):
        raise UsageError(
            f"{sources[0]} is a kernel for our own runtime, and the subject is {runtime.label}. "
            "Give that runtime a custom-operator library (.so) of its own kind."
        )
    # A user's adapter is not imported here; its rows would say so.
    if runtime.source is None and not takes_plugins(load_adapter(runtime.name)):
        raise UsageError(
            f"{runtime.name} takes no plug-ins. Drop --plugin, or choose another --runtime."
        )
    attached = tuple(map(attach, paths))
    copies = [Path(each.path or "") for each in attached]
    declared = inspect_plugins(copies) if runtime.is_this_build else ()
    return replace(runtime, plugins=attached), declared
