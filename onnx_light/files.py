"""Where our files live, and how they are replaced."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from onnx_light.errors import UsageError

__all__ = ["cache_dir", "read_user_text", "replacing", "state_dir"]

_APPLICATION = "onnx-light"


def cache_dir() -> Path:
    return platformdirs.user_cache_path(_APPLICATION, appauthor=False)


def state_dir() -> Path:
    return platformdirs.user_state_path(_APPLICATION, appauthor=False)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to; it takes the place of `path` only if the block succeeds."""
    draft = path.with_name(f".{secrets.token_hex(6)}.part")
    try:
        yield draft
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def read_user_text(path: Path, what: str) -> str:
    """Read a file that may have been through an editor or PowerShell: any BOM, any line ends."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UsageError(f"Cannot read {what} {path}: {error.strerror}. Check the path.") from None
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        encoding = "utf-16"
    elif b"\0" in data[:2]:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    else:
        encoding = "utf-8-sig"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        cause = "is truncated" if error.end >= len(data) - 3 else "is not UTF-8 or UTF-16 text"
        raise UsageError(f"The {what} {path} {cause}. Save it again, whole, as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")
