"""Reading `[LABEL=]NAME[@PYTHON][,OPTION=VALUE…]`."""

import os
import re
import shutil
import tokenize
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from msgspec.structs import replace

from onnx_light.adapters import BUILT_IN
from onnx_light.errors import UsageError, did_you_mean
from onnx_light.records.task import NATIVE, Parameters, Runtime
from onnx_light.sweep.values import parse_value

__all__ = ["parse_runtime", "parse_runtimes"]

_SYNTAX = "Write [LABEL=]NAME[@PYTHON][,OPTION=VALUE…]."
_HEAD = re.compile(
    rf"(?:(?P<label>[^=@/]*?)\s*=\s*)?"
    rf"(?:(?P<name>{'|'.join(BUILT_IN)}|.*?\.py)(?:\s*@\s*(?P<python>.*))?|(?P<bare>.*))",
    re.IGNORECASE | re.DOTALL,
)
_LABEL = re.compile(r"\w[\w .+@-]{0,63}")
_OTHER_BUILD = "other-build"
# What `verified_against` says of a case's own outputs.
_RESERVED_LABEL = "expected"
_LARGEST_ADAPTER = 1 << 18


def parse_runtimes(texts: Sequence[str], *, on_farm: bool = False) -> tuple[Runtime, ...]:
    """Each gets a label of its own."""
    parsed = [_parse(text, on_farm) for text in texts]
    taken = {_RESERVED_LABEL}
    for label in filter(None, (given for given, _ in parsed)):
        if label in taken or not _LABEL.fullmatch(label):
            raise UsageError(
                f"A runtime cannot have the label {label!r}. Give each a different one, of up to "
                f"64 letters, digits and `_.+@-`, other than {_RESERVED_LABEL!r}."
            )
        taken.add(label)
    runtimes = []
    for given, runtime in parsed:
        numbered = (f"{runtime.label}-{n}" if n > 1 else runtime.label for n in count(1))
        label = given or next(each for each in numbered if each not in taken)
        taken.add(label)
        runtimes.append(replace(runtime, label=label))
    return tuple(runtimes)


def parse_runtime(text: str) -> Runtime:
    return parse_runtimes([text])[0]


def _parse(text: str, on_farm: bool) -> tuple[str | None, Runtime]:
    """The label that was given, and the runtime under its default one."""
    # An interpreter's path may hold any of the separators.
    is_path = "/" in text and not text.lower().endswith(".py") and os.path.exists(_absolute(text))
    head, *settings = [text] if is_path else re.split(r",(?=[^,]*=)", text.strip().rstrip(","))
    parts = _HEAD.fullmatch(head.strip())
    assert parts
    options = _options(settings, text)
    if is_path or parts["name"] is None:
        other = _environment(text if is_path else parts["bare"], on_farm, is_bare=True)
        runtime = Runtime(label=_OTHER_BUILD, name=NATIVE, environment=other, options=options)
        return None if is_path else parts["label"], runtime
    name, source = parts["name"].lower(), None
    if name not in BUILT_IN:
        path = Path(_absolute(parts["name"]))
        name, source = path.name if on_farm else str(path), _read_adapter(path)
    python = None if parts["python"] is None else _environment(parts["python"], on_farm)
    label = Path(name).stem
    runtime = Runtime(label=label, name=name, environment=python, options=options, source=source)
    return parts["label"], runtime


def _options(settings: Sequence[str], text: str) -> Parameters:
    options: Parameters = {}
    for setting in settings:
        name, _, value = (part.strip() for part in setting.partition("="))
        if not name or not value:
            raise UsageError(f"Cannot read {setting!r} in the runtime {text!r}. {_SYNTAX}")
        if name in options:
            raise UsageError(f"{name} is set twice in {text!r}. Give it one value.")
        options[name] = parse_value(value)
    return options


def _environment(text: str, on_farm: bool, *, is_bare: bool = False) -> str:
    if on_farm:
        if re.fullmatch(r"[\w.-]+", text) and not (is_bare and did_you_mean(text, BUILT_IN)):
            return text
        hint = "On a farm, PYTHON is a NAME that workers declare with `worker --env NAME=PYTHON`."
    else:
        path = _absolute(text)
        inside = os.path.join(path, "bin", "python") if os.path.isdir(path) else path
        if text and (python := shutil.which(inside) or shutil.which(text)):
            return python
        hint = "PYTHON is another environment's interpreter, such as old/bin/python."
    if not is_bare:
        raise UsageError(f"There is no interpreter {text!r}. {hint}")
    raise UsageError(
        f"Unknown runtime {text!r}.{did_you_mean(text, BUILT_IN)} NAME is {', '.join(BUILT_IN)} "
        f"or an adapter's .py file. {_SYNTAX} {hint}"
    )


def _read_adapter(path: Path) -> str:
    try:
        with tokenize.open(path) as file:
            source = file.read(_LARGEST_ADAPTER + 1)
    except (OSError, SyntaxError, UnicodeDecodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise UsageError(f"Cannot read the adapter {path}: {cause}.") from None
    if len(source) > _LARGEST_ADAPTER:
        raise UsageError(
            f"The adapter {path} has over {_LARGEST_ADAPTER:,} characters, and travels with every "
            "task. Move most of it to a module that it imports."
        )
    return source


def _absolute(path: str) -> str:
    # Not resolved: a virtual environment's python is a link, and only works under its own name.
    return os.path.abspath(os.path.expanduser(path))
