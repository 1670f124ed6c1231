"""JSON: the complete record, and the one format that is read back."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

__all__ = ["json_chunks", "write_json"]


def json_chunks(record: msgspec.Struct) -> Iterator[bytes]:
    """Indented, but with one line for each case, which keeps large files small and greppable."""
    opening = b"{"
    for name, value in msgspec.structs.asdict(record).items():
        yield b'%s\n  "%s": ' % (opening, name.encode())
        opening = b","
        if name in ("cases", "winners") and value:
            for position, row in enumerate(value):
                line = msgspec.json.format(msgspec.json.encode(row), indent=0)
                yield (b",\n    " if position else b"[\n    ") + line
            yield b"\n  ]"
        else:
            yield msgspec.json.format(msgspec.json.encode(value), indent=2).replace(b"\n", b"\n  ")
    yield b"\n}\n"


def write_json(record: msgspec.Struct, path: Path) -> None:
    with path.open("wb") as file:
        file.writelines(json_chunks(record))
