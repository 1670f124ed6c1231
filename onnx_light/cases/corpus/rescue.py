"""What a user added to a corpus, or changed in it, outlives writing the corpus again."""

import filecmp
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from onnx_light.cases.corpus.manifest import (
    MANIFEST_FILE,
    CaseEntry,
    Manifest,
    case_is_intact,
    read_manifest,
)
from onnx_light.cases.layout import CaseError, case_files
from onnx_light.files import state_dir

__all__ = ["rescue_additions"]


def rescue_additions(folder: Path, draft: Path, manifest: Manifest) -> list[str]:
    """Copy them into the draft. Those that would pass for ONNX's go aside, with a warning."""
    previous = (read_manifest(folder) or manifest).cases
    displaced = []
    for path in sorted(folder.iterdir()):
        before, after = previous.get(path.name), manifest.cases.get(path.name)
        if before or after:
            kept = path.is_dir() and _carry_over(path, draft / path.name, before, after)
        elif path.is_dir() and (path.name.startswith("test_") or any(path.glob("*.onnx"))):
            kept = False
        else:
            kept = True
            if path.name != MANIFEST_FILE:
                _copy(path, draft / path.name)
        if not kept:
            displaced.append(path)
    if not displaced:
        return []
    state_dir().mkdir(parents=True, exist_ok=True)
    shelter = Path(tempfile.mkdtemp(prefix="removed-cases-", dir=state_dir()))
    for path in displaced:
        _copy(path, shelter / path.name)
    return [
        f"Cases that you added or changed ({len(displaced)}, such as {displaced[0].name}) "
        f"moved to {shelter}."
    ]


def _carry_over(old: Path, new: Path, before: CaseEntry | None, after: CaseEntry | None) -> bool:
    """Bring a case's added files into its new folder. False if that does not keep everything."""
    unchanged = before is not None and after is not None and before.hash == after.hash
    intact = unchanged or (before is not None and case_is_intact(old, before))
    try:
        # The files of another release's case give way, even where the new one has fewer.
        outdated = set() if unchanged else set(case_files(old))
    except CaseError:
        return False
    for path in _leaves(old):
        target = new / path.relative_to(old)
        if path in outdated:
            continue
        if after is None or any(parent.is_file() for parent in target.parents):
            intact = False
        elif not os.path.lexists(target):
            target.parent.mkdir(parents=True, exist_ok=True)
            _copy(path, target)
        elif not (path.is_dir() and target.is_dir() and not path.is_symlink()):
            intact = intact and path.is_file() and filecmp.cmp(path, target, shallow=False)
    return intact


def _leaves(folder: Path) -> Iterator[Path]:
    """Files, links and empty folders."""
    for path in folder.iterdir():
        if path.is_dir() and not path.is_symlink() and any(path.iterdir()):
            yield from _leaves(path)
        else:
            yield path


def _copy(path: Path, target: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.copytree(path, target, symlinks=True)
    else:
        shutil.copy2(path, target, follow_symlinks=False)
