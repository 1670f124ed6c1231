"""Checking runtimes before a run: that they exist, and have the options that were given."""

from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from msgspec.structs import replace

from onnx_light.adapters import BUILT_IN
from onnx_light.adapters.harness.loading import load_adapter
from onnx_light.errors import FarmError, UsageError, did_you_mean
from onnx_light.measure.guest_link import DiedError
from onnx_light.measure.inventory import describe_runtime
from onnx_light.records.task import DEFAULT, NATIVE, Parameters, Runtime
from onnx_light.sweep.values import parse_value

__all__ = ["Inspected", "inspect_runtime", "install_advice"]

_SYNONYMS = ({"1", "on", "yes", "true"}, {"0", "off", "no", "false"})


@dataclass(frozen=True)
class Inspected:
    runtime: Runtime
    # None where only a worker, or a row, can tell.
    version: str | None
    known: Mapping[str, Any] | None

    def checked(self) -> Runtime:
        """The runtime with its options in their one spelling."""
        options: Parameters = {}
        for given, value in self.runtime.options.items():
            if (name := self.find(given)) in options:
                raise UsageError(f"{name} is set twice on {self.runtime.label}. Give it one value.")
            if str(value).lower() != DEFAULT:
                options[name] = self.check(name, value)
        return replace(self.runtime, options=options)

    def find(self, name: str) -> str:
        if self.known is None or any(fnmatchcase(name, pattern) for pattern in self.known):
            return name
        if found := [each for each in self.known if each.casefold() == name.casefold()]:
            return found[0]
        hint = " To tune a kernel's parameters, add --kernel." if self.runtime.is_ours else ""
        raise UsageError(
            f"{self.runtime.label} has no option {name!r}.{did_you_mean(name, self.known)} "
            f"It has {', '.join(self.known) or 'none'}.{hint}"
        )

    def check(self, name: str, value: int | str) -> int | str:
        declared = (self.known or {}).get(name)
        if not isinstance(declared, list | tuple):
            if isinstance(declared, int) and not isinstance(value, int):
                raise UsageError(f"{name} cannot be {value!r}. Give a whole number.")
            return value
        choices, word = [parse_value(choice) for choice in declared], str(value).casefold()
        for words in ({word}, *(each for each in _SYNONYMS if word in each)):
            if found := [choice for choice in choices if str(choice).casefold() in words]:
                return found[0]
        names = list(map(str, choices))
        raise UsageError(
            f"{name} cannot be {value!r}.{did_you_mean(word, names)} Use {', '.join(names)}."
        )

    def default(self, name: str) -> int | str:
        """What the runtime was given, or else declares. `default` leaves the option unset."""
        declared = self.checked().options.get(name, (self.known or {}).get(name))
        first = declared[0] if isinstance(declared, list | tuple) else declared
        return DEFAULT if first is None else parse_value(first)


def inspect_runtime(runtime: Runtime, *, on_farm: bool, timeout: float = 0.0) -> Inspected:
    if on_farm and runtime.source is None:
        return Inspected(runtime, None, load_adapter(runtime.name).options())
    try:
        found = describe_runtime(runtime, None if on_farm else runtime.environment, timeout)
    except (FarmError, RuntimeError, TimeoutError) as error:
        # An adapter that crashes or hangs gives rows, and a farm may have what this machine lacks.
        if runtime.source is not None and (on_farm or isinstance(error, DiedError | TimeoutError)):
            return Inspected(runtime, None, None)
        where = f" with {runtime.environment}" if runtime.environment else ""
        fix = "" if runtime.source else f" {install_advice(runtime.name, runtime.environment)}."
        cause = "it did not start" if isinstance(error, DiedError) else str(error).rstrip(".")
        raise UsageError(f"{runtime.name} cannot measure{where}: {cause}.{fix}") from None
    return Inspected(runtime, None if on_farm else found.version, found.options)


def install_advice(name: str, python: str | None = None) -> str:
    """For a built-in runtime. On a package index, our own name is not ours."""
    pip = f"{python} -m pip" if python else "pip"
    if name == NATIVE:
        return f"Run `{pip} install .` in a clone of onnx-light farm"
    return f"Run `{pip} install {BUILT_IN[name][0]}`"
