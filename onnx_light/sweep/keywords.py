"""The one edge of `backend`: from its flags, or `run_backend`'s keywords, to typed options."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from onnx_light.cases.axes import parse_dims
from onnx_light.errors import did_you_mean
from onnx_light.records.run import CaseQuery, RunOptions
from onnx_light.records.task import NATIVE
from onnx_light.sweep.labels import parse_labels
from onnx_light.sweep.options import check_fields
from onnx_light.sweep.runtime_syntax import parse_runtimes
from onnx_light.sweep.values import as_list, parse_parameters, parse_values

__all__ = ["read_options"]

# Enough to tell a lead from noise, and the fewest that the gate takes.
_ROUNDS_TO_COMPARE = 5
# A repeatable flag is a keyword in the singular, as typed, or in the plural.
_ALIASES = {
    "cases": "paths",
    "cpu": "cpus",
    "dim": "dims",
    "label": "labels",
    "max_confirm_time": "confirm_seconds",
    "output": "outputs",
    "parameter": "parameters",
    "plugin": "plugins",
}
_QUERY_FIELDS = frozenset(CaseQuery.__struct_fields__)
_KEYWORDS = {*_QUERY_FIELDS, *RunOptions.__struct_fields__, *_ALIASES} - {"query"}


def _texts(value: Any) -> tuple[str, ...]:
    return tuple(map(str, as_list(value)))


def _word(value: Any) -> str:
    return str(value).strip().lower()


_READERS: dict[str, Callable[[Any], Any]] = {
    "against": _texts,
    "cpus": _texts,
    "dims": parse_dims,
    "dtype": str,
    "impl": lambda value: ",".join(_texts(value)),
    "isa": lambda value: tuple(dict.fromkeys(map(_word, parse_values("--isa", value)))),
    "labels": parse_labels,
    "mode": _word,
    "outputs": _texts,
    "parameters": parse_parameters,
    "paths": _texts,
    "plugins": _texts,
    "search": _word,
    "source": _word,
    "threads": lambda value: parse_values("--threads", value),
}


def read_options(keywords: Mapping[str, Any], *, on_farm: bool) -> RunOptions:
    """None leaves an option at its default. `check_options` comes next."""
    values: dict[str, Any] = {}
    for keyword, value in keywords.items():
        if keyword not in _KEYWORDS:
            raise TypeError(
                f"run_backend() got an unexpected keyword argument {keyword!r}."
                f"{did_you_mean(keyword, _KEYWORDS)}"
            )
        name = _ALIASES.get(keyword, keyword)
        if value is not None:
            if name in values:
                raise TypeError(f"run_backend() got {name} under two names. Give it once.")
            values[name] = _READERS.get(name, _plain)(value)
    query = CaseQuery(**{name: values.pop(name) for name in _QUERY_FIELDS & values.keys()})
    check_fields(query)
    texts = [str(values.pop("runtime", NATIVE)), *values.pop("against", ())]
    subject, *peers = parse_runtimes(texts, on_farm=on_farm)
    compares = peers or any(len(values.get(axis, ())) > 1 for axis in ("threads", "isa"))
    times = query.paths or query.mode == "benchmark"
    if (compares and times) or "fail_on_regression" in values:
        values.setdefault("rounds", _ROUNDS_TO_COMPARE)
    return RunOptions(query=query, runtime=subject, against=tuple(peers), **values)


def _plain(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    # numpy's numbers cannot be stored.
    return value.item() if isinstance(value, np.generic) else value
