"""A distributed benchmark farm for ONNX CPU kernels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from onnx_light.runtime.evaluator import Evaluator
    from onnx_light.sweep.api import run_backend

__all__ = ["Evaluator", "run_backend"]

# Loaded on first use, so that `--help` does not pay for numpy, onnx and Celery.
_HOMES = {"Evaluator": "runtime.evaluator", "run_backend": "sweep.api"}
_SUBMODULES = ("kernel_tuning", "onnx_backend")


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in _SUBMODULES:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
