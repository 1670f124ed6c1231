"""Getting hold of an adapter, and saying what went wrong in one."""

from __future__ import annotations

import importlib
import os
import sys
import traceback
from types import ModuleType
from typing import Any

__all__ = ["describe", "explain", "load_adapter"]

_USERS_MODULE = "users_adapter"


def load_adapter(name: str, source: str | None = None) -> Any:
    """A built-in adapter, or the user's from its text. It may import the files beside `name`."""
    if source is None:
        return importlib.import_module(f"...{name}", __name__)
    module = sys.modules[_USERS_MODULE] = ModuleType(_USERS_MODULE)
    module.__file__ = name
    if os.path.isabs(name):
        # Last, so that an adapter may have the name of the package that it wraps.
        sys.path.append(os.path.dirname(name))
    exec(compile(source, name, "exec", dont_inherit=True), module.__dict__)
    if "open" not in module.__dict__:
        raise AttributeError("It defines no open(model, threads, options).")
    return module


def describe(adapter: Any) -> dict[str, Any]:
    """Asking for the version also makes a built-in adapter import its runtime."""
    return {
        "version": str(getattr(adapter, "version", str)()),
        "options": dict(getattr(adapter, "options", dict)()),
    }


def explain(error: BaseException) -> tuple[str, str]:
    """Which kind of failure it is, and a message that points into the user's adapter."""
    kinds = {NotImplementedError: "unsupported", MemoryError: "memory", ImportError: "missing"}
    kind = next((word for cause, word in kinds.items() if isinstance(error, cause)), "error")
    plain = isinstance(error, (ValueError, RuntimeError, ImportError)) and str(error)
    places = [
        f" ({os.path.basename(frame.f_code.co_filename)}, line {line})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__") == _USERS_MODULE
    ]
    return kind, (plain or f"{type(error).__name__}: {error}") + "".join(places[-1:])
