"""The compiled module, or the reason why it is missing."""

from importlib import import_module
from pathlib import Path
from typing import Any

from onnx_light.errors import UsageError

__all__ = ["PACKAGE_FOLDER", "native"]

PACKAGE_FOLDER = Path(__file__).resolve().parents[1]

try:
    native: Any = import_module("onnx_light._native")
except ModuleNotFoundError:
    raise UsageError(
        f"Python imports onnx_light from {PACKAGE_FOLDER}, which has no compiled kernels. In a "
        "checkout, use `./dev COMMAND` or `pip install -e .`; for an installed copy, run "
        "`onnx-light`, or `python -m onnx_light` from another folder."
    ) from None
