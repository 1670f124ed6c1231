"""Which runtimes an environment has, and what can be set on them."""

import importlib.util
from collections.abc import Iterable, Mapping
from contextlib import closing, suppress
from importlib import metadata
from typing import Any, NamedTuple

from onnx_light.adapters import BUILT_IN
from onnx_light.adapters.harness.loading import load_adapter
from onnx_light.errors import FarmError, UsageError
from onnx_light.measure.engine import own_version
from onnx_light.measure.guest_link import Guest, MissingError
from onnx_light.measure.guests import start_seconds
from onnx_light.records.cpu import runtime_key
from onnx_light.records.task import Runtime

__all__ = ["Description", "describe_runtime", "installed_runtimes"]

_BARE_ADAPTER = Runtime(
    label="python",
    name="python",
    source="from platform import python_version as version\nopen = None",
)


class Description(NamedTuple):
    version: str
    # As the adapter gives them: a list of choices with the default first, or any value's default.
    options: dict[str, Any]


def describe_runtime(runtime: Runtime, python: str | None, timeout: float = 0.0) -> Description:
    """Raises as `Guest` does. No code of a runtime's, or of the user's, runs in this process."""
    if python is None and runtime.source is None:
        version = own_version() if runtime.is_ours else _installed_version(runtime.name)
        return Description(version, load_adapter(runtime.name).options())
    with closing(Guest(runtime, python, start_seconds(runtime, timeout))) as guest:
        return Description(guest.version, guest.options)


def installed_runtimes(environments: Mapping[str, str]) -> dict[str, str]:
    """Versions by `Runtime.requirement`, in this environment and in the named ones."""
    found = {
        runtime_key("python", name): _python_version(each) for name, each in environments.items()
    }
    places: Iterable[tuple[str | None, str | None]] = [(None, None), *environments.items()]
    for environment, python in places:
        for name in BUILT_IN:
            runtime = Runtime(label=name, name=name, environment=environment)
            with suppress(FarmError, RuntimeError, TimeoutError):
                found[runtime.requirement or name] = describe_runtime(runtime, python).version
    return found


def _python_version(python: str) -> str:
    """An interpreter that can run an adapter at all has numpy."""
    try:
        return describe_runtime(_BARE_ADAPTER, python).version
    except (FarmError, RuntimeError, TimeoutError) as error:
        raise UsageError(
            f"{python} cannot measure: {error}. Give --env a Python 3.9 or later that has numpy."
        ) from None


def _installed_version(name: str) -> str:
    if importlib.util.find_spec(name) is None:
        raise MissingError(f"No module named {name!r}")
    for distribution in BUILT_IN[name]:
        with suppress(metadata.PackageNotFoundError):
            return metadata.version(distribution)
    return "unknown"
