"""The known-failures file: one name pattern a line, each with the reason why it fails."""

import re
from collections.abc import Mapping
from pathlib import Path

from onnx_light.cases.patterns import search_patterns
from onnx_light.errors import UsageError
from onnx_light.files import read_user_text
from onnx_light.records.run import KnownFailure

__all__ = ["read_known_failures"]

# A `#` ends a pattern that has spaces in it; otherwise the first space does.
_WITH_MARK = re.compile(r"(.+?)\s+#+\s*(.*)")
_WITHOUT_MARK = re.compile(r"(\S+?):?(?:\s+(.*))?")


def read_known_failures(path: Path, families: Mapping[str, str]) -> tuple[KnownFailure, ...]:
    """Each entry, with the cases in whose name its pattern is found.

    `families` gives each name its family, so that `^gemm$` excuses `gemm[M=1]` too.
    """
    entries = []
    for number, line in enumerate(read_user_text(path, "known-failures file").split("\n"), 1):
        line = line.strip().lstrip("\ufeff")
        if line and not line.startswith("#"):
            origin = f"{path}, line {number}:"
            entries.append((origin, *_split(line, origin)))
    patterns = [(origin, pattern) for origin, pattern, _ in entries]
    matches = map(set, search_patterns(patterns, list({*families, *families.values()})))
    return tuple(
        KnownFailure(pattern, reason, tuple(n for n in families if {n, families[n]} & found))
        for (_, pattern, reason), found in zip(entries, matches, strict=True)
    )


def _split(line: str, origin: str) -> tuple[str, str]:
    match = _WITH_MARK.fullmatch(line)
    # In `test_x  broken, see #12` the mark belongs to the reason.
    if not match or (re.search(r"\s", match[1]) and not re.search(r"\s#+(\s|$)", line)):
        match = _WITHOUT_MARK.fullmatch(line)
    if not match or not match[2]:
        raise UsageError(
            f"{origin} '{line}' gives no reason. Write one pattern a line, "
            "like: ^test_abs$  # why it fails"
        )
    return match[1], match[2]
