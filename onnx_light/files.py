"""Where our files live, and how users' files are read and replaced."""

import json
import os
import secrets
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import platformdirs

from onnx_light.errors import UsageError

__all__ = [
    "cache_dir",
    "read_user_json",
    "read_user_text",
    "refuse_overwriting",
    "replacing",
    "state_dir",
]

_APPLICATION = "onnx-light"


def cache_dir() -> Path:
    return platformdirs.user_cache_path(_APPLICATION, appauthor=False)


def state_dir() -> Path:
    return platformdirs.user_state_path(_APPLICATION, appauthor=False)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to; it takes the place of `path` only if the block succeeds.

    Nobody can read the new file who could not read the old one.
    """
    draft = path.with_name(f".{secrets.token_hex(6)}.part")
    old = _status(path)
    try:
        if old:
            draft.touch(0o600, exist_ok=False)
        yield draft
        if old:
            _inherit_access(draft, old)
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def _status(path: Path) -> os.stat_result | None:
    try:
        return path.stat()
    except OSError:
        return None


def _inherit_access(draft: Path, old: os.stat_result) -> None:
    mode = stat.S_IMODE(old.st_mode)
    try:
        os.chown(draft, old.st_uid if os.geteuid() == 0 else -1, old.st_gid)
    except OSError:
        # What was granted to that group must not pass to ours.
        mode &= ~stat.S_IRWXG
    draft.chmod(mode)


def refuse_overwriting(outputs: Mapping[Path, str], inputs: Iterable[Path | str]) -> None:
    """Refuse an output, given with the flag that names it, that is an input under any name.

    `inputs` is not consumed unless an output exists, so it may be a costly generator.
    """
    existing = {(s.st_dev, s.st_ino): path for path in outputs if (s := _status(path.expanduser()))}
    for source in inputs if existing else ():
        status = _status(Path(source).expanduser())
        if status and (path := existing.get((status.st_dev, status.st_ino))):
            raise UsageError(
                f"{path} is also an input, and {outputs[path]} would write over it. "
                f"Give {outputs[path]} another path."
            )


def read_user_text(path: Path, what: str) -> str:
    with _reading(path, what, "UTF-8 text"):
        return path.read_text("utf-8-sig")


def read_user_json(path: Path, what: str) -> Any:
    """NaN and Infinity, which Python's own writer leaves, read as null."""
    with _reading(path, what, "valid JSON"):
        return json.loads(path.read_bytes(), parse_constant=lambda _: None)


@contextmanager
def _reading(path: Path, what: str, form: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UsageError(f"Cannot read {what} {path}: {error.strerror}. Check the path.") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(
            f"The {what} {path} is not {form} ({error}). Save it again, whole, as {form}."
        ) from None
