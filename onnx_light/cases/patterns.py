"""ECMAScript regular expressions, searched within a bounded time.

The engine backtracks and cannot be interrupted, so it runs in a process of its own.
"""

import json
import re
import signal
import subprocess
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from onnx_light.errors import UsageError

__all__ = ["search_patterns"]

# Processor time for each pattern, so that a busy machine does not condemn a good one.
_SECONDS = 0.5
_SECONDS_PER_NAME = 1e-4

_SEARCHER = """
import json, signal, sys
folder, seconds, patterns, names = json.loads(sys.stdin.buffer.read())
sys.path.append(folder)
import regress
signal.signal(signal.SIGPROF, signal.SIG_DFL)
for pattern in patterns:
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        find = regress.Regex(pattern).find
        answer = [index for index, name in enumerate(names) if find(name) is not None]
    except (regress.RegressError, UnicodeError) as error:
        answer = str(error)
    print(json.dumps(answer), flush=True)
"""


def search_patterns(patterns: Sequence[tuple[str, str]], names: Sequence[str]) -> list[list[str]]:
    """For each (origin, pattern), the names in which it is found. Errors cite the origin."""
    if all(re.fullmatch(r"\w*", pattern, re.ASCII) for _, pattern in patterns):
        return [[name for name in names if pattern in name] for _, pattern in patterns]
    searcher = _run_searcher([pattern for _, pattern in patterns], names)
    answers = [json.loads(line) for line in searcher.stdout.split("\n")[:-1]]
    for (origin, pattern), answer in zip(patterns, answers, strict=False):
        if isinstance(answer, str):
            raise UsageError(
                f"{origin} '{pattern}' is not an ECMAScript regular expression: "
                f"{answer.rstrip('.')}. {_hint(pattern)}"
            )
    if len(answers) < len(patterns):
        origin, pattern = patterns[len(answers)]
        if searcher.returncode == -signal.SIGPROF:
            raise UsageError(
                f"{origin} '{pattern}' takes too long to match: it backtracks without end. "
                r"Remove the repeat inside a repeat, writing \w* for (\w+)*."
            )
        cause = searcher.stderr.strip().rpartition("\n")[2] or f"exit code {searcher.returncode}"
        raise UsageError(f"{origin} '{pattern[:200]}' could not be matched ({cause}). Simplify it.")
    return [[names[index] for index in answer] for answer in answers]


def _run_searcher(patterns: list[str], names: Sequence[str]) -> subprocess.CompletedProcess[str]:
    spec = find_spec("regress")
    if spec is None or spec.origin is None:
        raise UsageError("The regress package is missing. Install onnx-light-farm again.")
    seconds = _SECONDS + _SECONDS_PER_NAME * len(names)
    return subprocess.run(
        # Without `site`, an interpreter starts in a few milliseconds.
        [sys.executable, "-I", "-S", "-c", _SEARCHER],
        input=json.dumps([str(Path(spec.origin).parents[1]), seconds, patterns, list(names)]),
        capture_output=True,
        text=True,
    )


def _hint(pattern: str) -> str:
    if pattern.startswith(("*", "?")):
        rewritten = pattern.replace(".*", "*").replace("*", ".*").replace("?", ".")
        return f"It looks like a shell pattern: write '{rewritten}'."
    if re.search(r"\(\?[a-zA-Z]+\)|\(\?P", pattern):
        return "Python's (?i) and (?P<name>...) are written (?i:...) and (?<name>...)."
    return "Balance its brackets, and put a backslash before each one that is meant literally."
