"""Failures that reach the user as one message, and the exit codes that go with them."""

from collections.abc import Iterable
from difflib import get_close_matches
from enum import IntEnum

__all__ = [
    "ExitCode",
    "FarmError",
    "IncompleteError",
    "TooFewCasesError",
    "UnsupportedError",
    "UsageError",
    "did_you_mean",
]


class ExitCode(IntEnum):
    """When several apply, the highest wins."""

    OK = 0
    FAILED = 1
    USAGE = 2
    TOO_FEW_CASES = 3
    INCOMPLETE = 4
    # A gate found no regression, but could not rule one out.
    UNDECIDED = 5
    INTERRUPTED = 130


class FarmError(Exception):
    """Its message names the cause and the fix, and is shown without a traceback."""

    exit_code = ExitCode.FAILED


class UsageError(FarmError, ValueError):
    """Bad usage or input, found before anything is measured."""

    exit_code = ExitCode.USAGE


class TooFewCasesError(FarmError):
    """Fewer cases than the floor were selected or written."""

    exit_code = ExitCode.TOO_FEW_CASES


class IncompleteError(FarmError):
    """The broker or the workers are absent, or went away."""

    exit_code = ExitCode.INCOMPLETE


class UnsupportedError(FarmError, NotImplementedError):
    """No kernel for an operator at this opset and element type."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the known names near `word`; or ''."""
    by_folded = {name.casefold(): name for name in known}
    near = get_close_matches(word.casefold(), by_folded, n=4)
    return f" Did you mean {', '.join(by_folded[name] for name in near)}?" if near else ""
