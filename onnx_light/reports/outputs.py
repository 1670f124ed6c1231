"""The files that `--output` and `--trace` name: checked beforehand, and written atomically."""

import os
import pkgutil
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from onnx_light.errors import UsageError
from onnx_light.files import refuse_overwriting, replacing

__all__ = ["Output", "check_outputs", "names_run", "outputs_of", "write_outputs", "write_report"]

# By name, so that a run loads only the libraries of the formats it writes.
_WRITERS = {
    ".csv": "reports.csv_file:write_csv",
    ".xlsx": "reports.xlsx:write_xlsx",
    ".json": "reports.json_file:write_json",
    ".html": "reports.html_file:write_html",
    ".md": "reports.markdown:write_markdown",
    ".xml": "reports.junit:write_junit",
}


class Output(NamedTuple):
    path: Path
    write: Callable[[Any, Path], None]
    flag: str = "--output"

    @property
    def target(self) -> Path:
        """A link is written through, not replaced."""
        return Path(os.path.realpath(self.path.expanduser()))

    def save(self, record: object) -> None:
        """On failure an existing file is left as it was."""
        with replacing(self.target) as draft:
            self.write(record, draft)


def _writer(name: str) -> Callable[[Any, Path], None]:
    return lambda record, path: pkgutil.resolve_name(f"onnx_light.{name}")(record, path)


def _output(path: Path, writers: Mapping[str, str]) -> Output:
    if name := writers.get(path.suffix.lower()):
        return Output(path, _writer(name))
    cause = f"unknown extension {path.suffix}" if path.suffix else "it has no extension"
    raise UsageError(f"Cannot write {path}: {cause}. Use one of {', '.join(writers)}.")


def outputs_of(
    paths: Iterable[Path | str] | None,
    trace: Path | str | None = None,
    writers: Mapping[str, str] = _WRITERS,
) -> list[Output]:
    """Each report in the format that its extension names, and the trace."""
    outputs = [_output(Path(path), writers) for path in paths or ()]
    if trace is not None:
        outputs.append(Output(Path(trace), _writer("reports.trace:write_trace"), "--trace"))
    return outputs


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


def check_outputs(outputs: Sequence[Output], inputs: Iterable[Path | str] = ()) -> None:
    """`inputs` are files that must not be overwritten."""
    seen: set[Path] = set()
    for output in outputs:
        path, target = output.path, output.target
        if obstacle := _obstacle(target):
            raise UsageError(f"Cannot write {path}: {obstacle}. Give {output.flag} another path.")
        if target in seen:
            raise UsageError(f"The output {path} is given twice. Name each file once.")
        seen.add(target)
    refuse_overwriting({output.path: output.flag for output in outputs}, inputs)


def write_report(record: object, path: Path | str) -> None:
    _output(Path(path), _WRITERS).save(record)


def write_outputs(record: object, outputs: Iterable[Output]) -> dict[Output, str]:
    """Write all that can be written, and tell why each of the others cannot."""
    failures = {}
    for output in outputs:
        try:
            output.save(record)
        # Whatever goes wrong in one format's library must not cost the other files.
        except Exception as error:
            cause = getattr(error, "strerror", None) or f"{type(error).__name__}: {error}"
            failures[output] = f"Cannot write {output.path}: {cause}."
    return failures


def names_run(path: Path, run_id: str) -> bool:
    """Every format names its run; a workbook does so in its title."""
    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                return run_id.encode() in archive.read("docProps/core.xml")
        with path.open("rb") as file:
            return any(run_id.encode() in line for line in file)
    except (OSError, KeyError, zipfile.BadZipFile):
        return False
