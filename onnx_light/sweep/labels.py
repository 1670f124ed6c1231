"""The names under which a run is found again: its commit, its branch, and the user's own."""

import subprocess
from collections.abc import Mapping
from typing import Any

from onnx_light.errors import UsageError
from onnx_light.sweep.values import as_list

__all__ = ["checkout_labels", "parse_labels"]

_GIT_SECONDS = 10


def parse_labels(given: Any) -> dict[str, str]:
    """From NAME=VALUE texts, or a mapping."""
    if isinstance(given, Mapping):
        return {str(name): str(value) for name, value in given.items()}
    labels: dict[str, str] = {}
    for text in map(str, as_list(given)):
        name, equals, value = (part.strip() for part in text.partition("="))
        if not name or not equals:
            raise UsageError(f"Cannot read --label {text!r}. Write NAME=VALUE, as in host=ci-2.")
        if name in labels:
            raise UsageError(f"The label {name} is given twice. Give it one value.")
        labels[name] = value
    return labels


def checkout_labels() -> dict[str, str]:
    """Of the git checkout around the working folder. A detached one has no branch."""
    command = ["git", "rev-parse", "HEAD", "--abbrev-ref", "HEAD"]
    try:
        answer = subprocess.run(command, capture_output=True, check=True, timeout=_GIT_SECONDS)
    except (OSError, subprocess.SubprocessError):
        return {}
    commit, branch = answer.stdout.decode(errors="replace").split("\n")[:2]
    return {"commit": commit} if branch == "HEAD" else {"commit": commit, "branch": branch}
