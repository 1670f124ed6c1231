"""Comparing two corpora, case by case."""

import os
from pathlib import Path

import msgspec

from onnx_light.cases.corpus.cache import package_folder
from onnx_light.cases.corpus.causes import likely_cause
from onnx_light.cases.corpus.differences import case_difference
from onnx_light.cases.corpus.manifest import read_manifest
from onnx_light.cases.discovery import plain_name
from onnx_light.cases.known_failures import read_known_failures
from onnx_light.cases.layout import CaseError, data_set_folders, model_files, subfolders
from onnx_light.errors import ExitCode, UsageError

__all__ = ["CorpusComparison", "compare_corpora"]


class CorpusComparison(msgspec.Struct, kw_only=True):
    """Corpus `a` against the reference `b`."""

    schema_version: int = 1
    a: str
    b: str | None
    max_ulp: int
    # No reference was named and the installed onnx ships none, so nothing was compared.
    retired: bool = False
    identical: list[str] = []
    ulp: list[str] = []
    different: list[str] = []
    # In `b` alone, and in `a` alone.
    missing: list[str] = []
    extra: list[str] = []
    # For every case that is not identical.
    reasons: dict[str, str] = {}
    # The reason in the known-failures file, for the failing cases that it lists.
    known_failures: dict[str, str] = {}
    stale_known_failures: list[str] = []
    warnings: list[str] = []
    exit_code: int = 0

    @property
    def failing(self) -> list[str]:
        return self.different + self.missing + self.extra


def compare_corpora(
    a: Path, b: Path | None, max_ulp: int, known_failures: Path | None = None
) -> CorpusComparison:
    if max_ulp < 0:
        raise UsageError(f"--max-ulp is {max_ulp}. Give 0 or more.")
    ours = _named_corpus(a)
    reference = b or package_folder("onnx") / "backend" / "test" / "data" / "node"
    theirs = _named_corpus(b) if b else _cases_in(reference) if reference.is_dir() else {}
    if b and list(ours.values()) == [a] and list(theirs.values()) == [b]:
        theirs = dict.fromkeys(ours, b)
    names = sorted(ours.keys() | theirs.keys())
    families = {name: name for name in names}
    known = read_known_failures(known_failures, families) if known_failures else ()
    if not theirs:
        return CorpusComparison(a=str(a), b=None, max_ulp=max_ulp, retired=True)

    result = CorpusComparison(a=str(a), b=str(reference), max_ulp=max_ulp)
    manifests = [manifest for manifest in map(read_manifest, (a, reference)) if manifest]
    for name in names:
        if name not in ours or name not in theirs:
            (result.extra if name in ours else result.missing).append(name)
            result.reasons[name] = f"only in {a if name in ours else reference}"
        elif (difference := case_difference(ours[name], theirs[name])) is None:
            result.identical.append(name)
        else:
            close = difference.ulp is not None and difference.ulp <= max_ulp
            (result.ulp if close else result.different).append(name)
            result.reasons[name] = difference.reason + likely_cause(
                name, difference.file, manifests
            )

    failing = set(result.failing)
    for entry in known:
        excused = [name for name in entry.cases if name in failing]
        for name in excused:
            result.known_failures.setdefault(name, entry.reason)
        if not excused:
            result.stale_known_failures.append(entry.pattern)
            state = "what it matches does not fail" if entry.cases else "it matches no case"
            result.warnings.append(f"The known failure '{entry.pattern}' is stale: {state}.")
    if os.path.samefile(a, reference):
        result.warnings.append("Both paths lead to one folder, so this proves nothing.")
    result.exit_code = ExitCode.FAILED if failing - result.known_failures.keys() else ExitCode.OK
    return result


def _cases_in(folder: Path) -> dict[str, Path]:
    """The case folders in a corpus. A single case folder is a corpus of one."""
    cases = [folder] if data_set_folders(folder) else subfolders(folder)
    return {
        plain_name(Path(os.path.abspath(case)).name): case
        for case in cases
        if model_files(case) or data_set_folders(case)
    }


def _named_corpus(folder: Path) -> dict[str, Path]:
    advice = "Check the path, or write a corpus there with `onnx-light corpus materialize`."
    if not folder.is_dir():
        state = "is not a folder" if folder.exists() else "does not exist"
        raise UsageError(f"The corpus {folder} {state}. {advice}")
    try:
        cases = _cases_in(folder)
    except CaseError as error:
        raise UsageError(f"{error} Check its permissions.") from None
    if not cases:
        raise UsageError(f"The corpus {folder} is empty: it has no <name>/model.onnx. {advice}")
    return cases
