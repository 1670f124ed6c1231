"""The files that `--output` names: checked before measuring, and written atomically after it."""

import os
import pkgutil
import tempfile
from collections.abc import Iterable
from pathlib import Path

from onnx_light.errors import UsageError
from onnx_light.files import replacing
from onnx_light.records.comparison import Comparison
from onnx_light.records.report import Report

__all__ = ["check_outputs", "write_report"]

# By name, so that a run loads only the libraries of the formats it writes.
_WRITERS = {
    ".csv": "csv_file:write_csv",
    ".xlsx": "xlsx:write_xlsx",
    ".json": "json_file:write_json",
    ".html": "html_file:write_html",
    ".md": "markdown:write_markdown",
    ".xml": "junit:write_junit",
}


def _writer_name(path: Path) -> str:
    try:
        return _WRITERS[path.suffix.lower()]
    except KeyError:
        cause = f"unknown extension {path.suffix}" if path.suffix else "it has no extension"
        raise UsageError(
            f"Cannot write {path}: {cause}. Use one of {', '.join(_WRITERS)} (JUnit)."
        ) from None


def _target(path: Path) -> Path:
    """A link is written through, not replaced."""
    return Path(os.path.realpath(path.expanduser()))


def _obstacle(target: Path) -> str | None:
    try:
        if target.is_dir():
            return "it is a folder"
        if target.exists() and not target.is_file():
            return "it is not an ordinary file"
        if target.exists() and not os.access(target, os.W_OK):
            return "it is read-only"
        if not target.parent.is_dir():
            return f"the folder {target.parent} does not exist"
        with tempfile.NamedTemporaryFile(dir=target.parent, prefix="."):
            return None
    except OSError as error:
        return f"it is not writable ({error.strerror})"


def check_outputs(paths: Iterable[Path | str], inputs: Iterable[str] = ()) -> None:
    """`inputs` are files that must not be overwritten."""
    kept = {_target(Path(path)) for path in inputs}
    seen: set[Path] = set()
    for path in map(Path, paths):
        _writer_name(path)
        target = _target(path)
        if obstacle := _obstacle(target):
            raise UsageError(f"Cannot write {path}: {obstacle}. Give --output another path.")
        if target in kept:
            raise UsageError(f"The output {path} is also an input. Give --output another path.")
        if target in seen:
            raise UsageError(f"The output {path} is given twice. Name each file once.")
        seen.add(target)


def write_report(record: Report | Comparison, path: Path | str) -> None:
    """Write the format that the extension names. On OSError an existing file is left as it was."""
    write = pkgutil.resolve_name(f"{__package__}.{_writer_name(Path(path))}")
    with replacing(_target(Path(path))) as draft:
        write(record, draft)
