"""The record of what a materialised corpus holds, and of what made it."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path

import msgspec

from onnx_light.cases.layout import CaseError, case_files, read_bytes

__all__ = [
    "MANIFEST_FILE",
    "MANIFEST_VERSION",
    "CaseEntry",
    "Manifest",
    "case_is_intact",
    "hash_entries",
    "hash_files",
    "is_our_corpus",
    "read_manifest",
    "write_manifest",
]

MANIFEST_FILE = "manifest.json"
MANIFEST_VERSION = 1
_FORMAT = "onnx-light node corpus"


class CaseEntry(msgspec.Struct, frozen=True, omit_defaults=True):
    hash: str
    operators: tuple[str, ...] = ()
    tag: str = ""
    # Files for which onnx's generator allocates memory and never fills it. They hold zeros.
    uninitialized: tuple[str, ...] = ()


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format: str = _FORMAT
    schema_version: int = MANIFEST_VERSION
    onnx_version: str
    numpy_version: str
    # These two also shape some cases. None if the package was not installed.
    ml_dtypes_version: str | None
    pillow_version: str | None
    # The highest default-domain opset among the cases, and the highest that onnx defines.
    max_opset: int
    registry_opset: int
    case_count: int
    # Of `cases`, so that an entry cannot be lost or changed unnoticed.
    hash: str
    cases: dict[str, CaseEntry]


def hash_files(content_hashes: Mapping[str, bytes]) -> str:
    """One hash for a set of files, from each one's relative path and SHA-256."""
    digest = hashlib.sha256()
    for name in sorted(content_hashes):
        digest.update(os.fsencode(name) + b"\0" + content_hashes[name])
    return digest.hexdigest()


def hash_entries(cases: Mapping[str, CaseEntry]) -> str:
    return hashlib.sha256(msgspec.json.encode(cases, order="deterministic")).hexdigest()


def write_manifest(manifest: Manifest, folder: Path) -> None:
    (folder / MANIFEST_FILE).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")


def read_manifest(folder: Path) -> Manifest | None:
    """None if the manifest is absent, damaged or of another version."""
    try:
        manifest = msgspec.json.decode(read_bytes(folder / MANIFEST_FILE), type=Manifest)
    except (CaseError, msgspec.DecodeError, UnicodeError):
        return None
    known = (manifest.format, manifest.schema_version) == (_FORMAT, MANIFEST_VERSION)
    return manifest if known and manifest.hash == hash_entries(manifest.cases) else None


def is_our_corpus(folder: Path) -> bool:
    """True even if the manifest is cut short or of another version."""
    try:
        return f'"{_FORMAT}"'.encode() in read_bytes(folder / MANIFEST_FILE)
    except CaseError:
        return False


def case_is_intact(folder: Path, entry: CaseEntry) -> bool:
    try:
        hashes = {
            path.relative_to(folder).as_posix(): hashlib.sha256(read_bytes(path)).digest()
            for path in case_files(folder)
        }
    except CaseError:
        return False
    return hash_files(hashes) == entry.hash
