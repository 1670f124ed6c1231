"""A bundle as a stream of pieces, so that neither end holds it in memory.

The first piece lists the members and their sizes. The rest are their content, file by file.
"""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import TypeAlias

import msgspec

from onnx_light.cases.corpus.manifest import hash_files
from onnx_light.cases.layout import CaseError

__all__ = ["PIECE_BYTES", "Members", "digest_of", "pack", "size_of", "unpack"]

# By relative name. A name that ends in a slash is a folder, which may be empty.
Members: TypeAlias = dict[str, Path]

# Just under a size class of Redis's allocator, which would round a full MiB up by a quarter.
PIECE_BYTES = (1 << 20) - 1024


def size_of(members: Members) -> int:
    return sum(map(_size, members.values()))


def digest_of(members: Members) -> str:
    hashes = {name: hashlib.sha256() for name in members}
    for name, path in members.items():
        for piece in _pieces(path):
            hashes[name].update(piece)
    return hash_files({name: each.digest() for name, each in hashes.items()})


def pack(members: Members, digest: str) -> Iterator[bytes]:
    """The last piece is held back until the files have proved to match `digest`."""
    hashes = {name: hashlib.sha256() for name in sorted(members)}
    waiting = msgspec.msgpack.encode({os.fsencode(n): _size(members[n]) for n in hashes})
    for name in hashes:
        for piece in _pieces(members[name]):
            hashes[name].update(piece)
            yield waiting
            waiting = piece
    if hash_files({name: each.digest() for name, each in hashes.items()}) != digest:
        raise CaseError("They have changed since the run began. Restore them, or start a new run.")
    yield waiting


def unpack(pieces: Iterator[bytes], digest: str, folder: Path) -> None:
    """Write the members into a new folder, for this user alone. Takes no piece too many."""
    try:
        sizes = msgspec.msgpack.decode(next(pieces, b""), type=dict[bytes, int])
    except msgspec.DecodeError as error:
        raise CaseError(f"The bundle {digest} arrived damaged: {error}.") from None
    for name in sizes:
        if b"\0" in name or {b"", b".", b".."} & set(name.removesuffix(b"/").split(b"/")):
            raise CaseError(f"The bundle {digest} names a file outside its folder: {name!r}.")
    folder.mkdir(0o700)
    hashes = {}
    for name, size in sizes.items():
        *parents, leaf = os.fsdecode(name).split("/")
        for depth in range(len(parents)):
            folder.joinpath(*parents[: depth + 1]).mkdir(0o700, exist_ok=True)
        content = hashlib.sha256()
        if leaf:
            path = folder.joinpath(*parents, leaf)
            path.touch(0o600)
            with path.open("wb") as file:
                while file.tell() < size and (piece := next(pieces, b"")):
                    content.update(piece)
                    file.write(piece)
        hashes[os.fsdecode(name)] = content.digest()
    if hash_files(hashes) != digest:
        raise CaseError(f"The bundle {digest} arrived damaged: its content has another hash.")


def _size(path: Path) -> int:
    return 0 if path.is_dir() else path.stat().st_size


def _pieces(path: Path) -> Iterator[bytes]:
    if not path.is_dir():
        with path.open("rb") as file:
            yield from iter(lambda: file.read(PIECE_BYTES), b"")
