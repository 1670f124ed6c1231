"""Writing the node corpus into a folder of the user's choice."""

import os
import shutil
import tempfile
from pathlib import Path

import msgspec

from onnx_light.cases.corpus.causes import doubts
from onnx_light.cases.corpus.generation import Requirements, generate
from onnx_light.cases.corpus.manifest import MANIFEST_FILE, Manifest, is_our_corpus, read_manifest
from onnx_light.cases.corpus.swapping import drafting, swap_in
from onnx_light.errors import UsageError
from onnx_light.files import state_dir

__all__ = ["Materialized", "materialize"]


class Materialized(msgspec.Struct, kw_only=True):
    schema_version: int = 1
    path: str
    cases: int
    min_cases: int
    onnx_version: str
    numpy_version: str
    max_opset: int
    registry_opset: int
    hash: str
    # By case, the files that onnx's generator leaves to chance, and that hold zeros here.
    uninitialized: dict[str, tuple[str, ...]]
    warnings: list[str]


def materialize(path: Path, requirements: Requirements, python: str | None = None) -> Materialized:
    """Write the corpus as a whole or not at all. What it replaces must be a corpus of ours."""
    folder = Path(os.path.realpath(path.expanduser()))
    warnings = []
    try:
        _require_replaceable(folder)
        if Path.cwd().is_relative_to(folder):
            warnings.append(f"The current folder was replaced. Enter it again: cd '{Path.cwd()}'")
        with drafting(folder) as draft:
            manifest = generate(draft, requirements, python)
            _require_replaceable(folder)
            if folder.exists():
                shutil.copymode(folder, draft)
                warnings += _rescue_strangers(folder, draft, manifest)
            swap_in(draft, folder)
    except OSError as error:
        raise UsageError(
            f"Cannot write the corpus to {path}: {error.strerror or error}. "
            "Choose a new folder inside one that you can write to."
        ) from None
    uninitialized = {name: e.uninitialized for name, e in manifest.cases.items() if e.uninitialized}
    return Materialized(
        path=str(folder),
        cases=manifest.case_count,
        min_cases=requirements.min_cases,
        onnx_version=manifest.onnx_version,
        numpy_version=manifest.numpy_version,
        max_opset=manifest.max_opset,
        registry_opset=manifest.registry_opset,
        hash=manifest.hash,
        uninitialized=uninitialized,
        warnings=warnings + doubts(manifest, numpy_required=requirements.numpy is not None),
    )


def _require_replaceable(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise UsageError(f"{folder} is a file. Name a folder that is new or empty.")
    if folder.exists() and os.listdir(folder) and not is_our_corpus(folder):
        raise UsageError(
            f"{folder} is not empty, and this command did not write it (it has no {MANIFEST_FILE} "
            "of ours), so it is left as it is. Name a folder that is new or empty."
        )


def _rescue_strangers(folder: Path, draft: Path, manifest: Manifest) -> list[str]:
    """Keep what others added to the corpus. Cases among it move out: they would pass for ONNX's."""
    previous = read_manifest(folder)
    ours = {MANIFEST_FILE, *manifest.cases, *(previous.cases if previous else ())}
    cases = []
    for path in sorted(path for path in folder.iterdir() if path.name not in ours):
        if path.is_dir() and (path.name.startswith("test_") or any(path.glob("*.onnx"))):
            cases.append(path)
        else:
            _copy(path, draft)
    if not cases:
        return []
    state_dir().mkdir(parents=True, exist_ok=True)
    shelter = Path(tempfile.mkdtemp(prefix="removed-cases-", dir=state_dir()))
    for path in cases:
        _copy(path, shelter)
    return [
        f"Cases that are not onnx's ({len(cases)}, such as {cases[0].name}) moved to {shelter}."
    ]


def _copy(path: Path, into: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.copytree(path, into / path.name, symlinks=True)
    else:
        shutil.copy2(path, into, follow_symlinks=False)
