"""Which of a user's files make up a case's bundle, and how large that may be."""

import contextlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from onnx_light.cases.bundles.packing import Members, digest_of, size_of
from onnx_light.cases.discovery import path_of
from onnx_light.cases.layout import CaseError, case_files, data_set_folders, find_model
from onnx_light.errors import UsageError
from onnx_light.records.task import CaseRef

if TYPE_CHECKING:
    import onnx

__all__ = ["MAX_BUNDLE_BYTES", "bundle_digest", "case_members", "check_bundle_sizes"]

# The broker holds a bundle in memory while workers fetch it.
MAX_BUNDLE_BYTES = 4_000_000_000


def case_members(path: Path, model: "onnx.ModelProto | None" = None) -> Members:
    """What travels. What is missing or forbidden stays behind, and the worker reports it."""
    from onnx_light.cases.protos import external_files, parse_model

    folder = path if path.is_dir() else path.parent
    members = {}
    files = set() if path.is_dir() else {path}
    with contextlib.suppress(CaseError):
        if path.is_dir():
            members = {f"{data_set.name}/": data_set for data_set in data_set_folders(path)}
            files.update(case_files(path))
            path = find_model(path)
        files |= external_files(model or parse_model(path), path)
    for file in files:
        if file.is_file() and os.access(file, os.R_OK):
            # A model that the user named may be a hidden file, which no worker would look at.
            name = file.relative_to(folder).as_posix()
            members[name.lstrip(".") if file == path else name] = file
    return members


def bundle_digest(path: Path, model: "onnx.ModelProto | None") -> str | None:
    """The hash of a case's files; None if they are too large to travel."""
    members = case_members(path, model)
    return digest_of(members) if size_of(members) <= MAX_BUNDLE_BYTES else None


def check_bundle_sizes(refs: Iterable[CaseRef]) -> None:
    """Refuse, before anything is sent, users' cases that are too large for a farm."""
    for ref in refs:
        if ref.source == "user" and ref.bundle is None:
            size = size_of(case_members(path_of(ref)))
            raise UsageError(
                f"The files of {ref.name} take {size / 1e6:,.0f} MB, "
                f"and a farm carries at most {MAX_BUNDLE_BYTES / 1e6:,.0f} MB per case. "
                "Run it without --broker, or leave it out with --exclude."
            )
