"""Writing the node corpus into a folder of the user's choice."""

import os
import shutil
from pathlib import Path

import msgspec

from onnx_light.cases.corpus.causes import doubts
from onnx_light.cases.corpus.generation import Requirements, generate
from onnx_light.cases.corpus.manifest import MANIFEST_FILE, is_our_corpus
from onnx_light.cases.corpus.rescue import rescue_additions
from onnx_light.cases.corpus.swapping import drafting, swap_in
from onnx_light.errors import UsageError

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
                warnings += rescue_additions(folder, draft, manifest)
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
