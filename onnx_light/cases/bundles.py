"""A user's case as one blob, so that it reaches each worker of a farm once, by content hash."""

import contextlib
import hashlib
import os
import re
import shutil
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from onnx_light.cases.corpus.manifest import hash_files
from onnx_light.cases.discovery import path_of, path_text
from onnx_light.cases.layout import CaseError, case_files, data_set_folders, find_model
from onnx_light.errors import UsageError
from onnx_light.files import cache_dir
from onnx_light.records.task import CaseRef

if TYPE_CHECKING:
    import onnx

__all__ = [
    "MAX_BUNDLE_BYTES",
    "MAX_RUN_BYTES",
    "bundle_digest",
    "check_bundle_sizes",
    "has_bundle",
    "localize",
    "pack_bundle",
    "store_bundle",
]

# One Redis value holds 512 MiB at most, and the broker keeps a run's bundles in memory.
MAX_BUNDLE_BYTES = 500_000_000
MAX_RUN_BYTES = 2_000_000_000
_UNUSED_SECONDS = 14 * 24 * 3600
_VERSION = 1


class _Bundle(msgspec.Struct):
    version: int
    # By relative path. A path that ends in a slash is a data set's folder, which may be empty.
    files: dict[bytes, bytes]


def _members(path: Path, model: "onnx.ModelProto | None" = None) -> dict[str, Path]:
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


def _size(members: dict[str, Path]) -> int:
    return sum(path.stat().st_size for path in members.values() if path.is_file())


def _digest_on_disk(members: dict[str, Path]) -> str:
    def content_hash(path: Path) -> bytes:
        if path.is_dir():
            return hashlib.sha256().digest()
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()

    return hash_files({name: content_hash(path) for name, path in members.items()})


def _digest(files: dict[bytes, bytes]) -> str:
    return hash_files({os.fsdecode(name): hashlib.sha256(files[name]).digest() for name in files})


def bundle_digest(path: Path, model: "onnx.ModelProto | None") -> str | None:
    """The hash of a case's files; None if they are too large to travel."""
    members = _members(path, model)
    return _digest_on_disk(members) if _size(members) <= MAX_BUNDLE_BYTES else None


def check_bundle_sizes(refs: Iterable[CaseRef]) -> None:
    """Refuse, before anything is sent, users' cases that are too large for a farm."""
    sizes = {}
    for ref in refs:
        if ref.source != "user":
            continue
        sizes[ref.bundle] = size = _size(_members(path_of(ref)))
        if size > MAX_BUNDLE_BYTES:
            raise UsageError(
                f"The files of {ref.name} take {size / 1e6:,.0f} MB, and a farm carries at most "
                f"{MAX_BUNDLE_BYTES / 1e6:,.0f} MB per case. Run it without --broker, "
                "or leave it out with --exclude."
            )
    if (total := sum(sizes.values())) > MAX_RUN_BYTES:
        raise UsageError(
            f"The selected cases take {total / 1e6:,.0f} MB, and a farm carries at most "
            f"{MAX_RUN_BYTES / 1e6:,.0f} MB per run. Split the run with --regex."
        )


def pack_bundle(ref: CaseRef) -> bytes:
    files = {
        os.fsencode(name): b"" if path.is_dir() else path.read_bytes()
        for name, path in sorted(_members(path_of(ref)).items())
    }
    if _digest(files) != ref.bundle:
        raise UsageError(
            f"The files of {ref.name} at {ref.path} have changed since the run began. "
            "Restore them, or start a new run."
        )
    return msgspec.msgpack.encode(_Bundle(_VERSION, files))


def _folder(digest: str | None) -> Path:
    if digest is None or not re.fullmatch("[0-9a-f]{16,64}", digest):
        raise CaseError(f"{digest!r} is not the hash of a bundle.")
    return cache_dir() / "bundles" / digest


def _stamp(folder: Path) -> str:
    """Follows every change of a file's size or time, at the price of a few `stat` calls."""
    states = {path: path.stat() for path in sorted(folder.rglob("*")) if path.is_file()}
    return ascii([(p.name, state.st_size, state.st_mtime_ns) for p, state in states.items()])


def has_bundle(digest: str) -> bool:
    """Whether this machine holds the bundle, undamaged."""
    folder = _folder(digest)
    try:
        os.utime(folder)
        return (folder / "stamp").read_text() == _stamp(folder / "case")
    except (OSError, UnicodeError):
        return False


def store_bundle(digest: str, data: bytes) -> None:
    folder = _folder(digest)
    files = _unpack(digest, data)
    folder.parent.mkdir(parents=True, exist_ok=True)
    _drop_unused(folder.parent)
    with tempfile.TemporaryDirectory(prefix=".", dir=folder.parent) as scratch:
        draft = Path(scratch, "new")
        try:
            _write(draft / "case", files)
            (draft / "stamp").write_text(_stamp(draft / "case"))
        except OSError as error:
            raise CaseError(f"Cannot store a case in {folder}: {error.strerror}.") from None
        # Another slot may be storing the same bundle; whichever comes first stays.
        with contextlib.suppress(OSError):
            if folder.exists() and not has_bundle(digest):
                folder.rename(Path(scratch, "damaged"))
        with contextlib.suppress(OSError):
            draft.rename(folder)


def _unpack(digest: str, data: bytes) -> dict[bytes, bytes]:
    try:
        bundle = msgspec.msgpack.decode(data, type=_Bundle)
    except msgspec.DecodeError as error:
        raise CaseError(f"The bundle {digest} arrived damaged: {error}.") from None
    if bundle.version != _VERSION:
        raise CaseError(f"The bundle {digest} is of another version. Install one build throughout.")
    if _digest(bundle.files) != digest:
        raise CaseError(f"The bundle {digest} arrived damaged: its content has another hash.")
    for name in bundle.files:
        if b"\0" in name or {b"", b".", b".."} & set(name.removesuffix(b"/").split(b"/")):
            raise CaseError(f"The bundle {digest} names a file outside its folder: {name!r}.")
    return bundle.files


def _write(folder: Path, files: dict[bytes, bytes]) -> None:
    folder.mkdir(parents=True)
    for name, content in files.items():
        path = folder / os.fsdecode(name)
        if name.endswith(b"/"):
            path.mkdir(parents=True, exist_ok=True)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)


def _drop_unused(bundles: Path) -> None:
    for folder in bundles.iterdir():
        with contextlib.suppress(OSError):
            if time.time() - folder.stat().st_mtime > _UNUSED_SECONDS:
                shutil.rmtree(folder)


def localize(ref: CaseRef) -> CaseRef:
    """Point a reference at this machine's copy of the files. The sender's path is never used."""
    if ref.source != "user":
        return ref
    return msgspec.structs.replace(ref, path=path_text(_folder(ref.bundle) / "case"))
