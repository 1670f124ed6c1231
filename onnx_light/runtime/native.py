"""The compiled module, or the reason why it is missing."""

import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from pkgutil import extend_path
from typing import Any

from onnx_light.errors import UsageError

__all__ = ["PACKAGE_FOLDER", "native"]

PACKAGE_FOLDER = Path(__file__).resolve().parents[1]


def _load() -> Any:
    package = sys.modules["onnx_light"]
    if find_spec("onnx_light._native") is None:
        # Inside a checkout its source hides an installed copy. That copy's kernels will do, since
        # nothing is measured unless they were built from the source here.
        package.__path__ = extend_path(list(package.__path__), "onnx_light")
    try:
        return import_module("onnx_light._native")
    except ModuleNotFoundError:
        raise UsageError(
            f"Python imports onnx_light from {PACKAGE_FOLDER}, which has no compiled kernels. "
            "Build them with `./dev build` or `pip install -e .`."
        ) from None


native = _load()
