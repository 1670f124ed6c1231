"""JSON: the complete record, and the one format that is read back."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from onnx_light.errors import UsageError
from onnx_light.files import read_user_text
from onnx_light.records.comparison import Comparison
from onnx_light.records.report import REPORT_SCHEMA_VERSION, Report

__all__ = ["encode_report", "json_chunks", "load_report", "report_schema", "write_json"]

_REMEDY = "Write it again with `onnx-light report RUN_ID -o FILE.json`."


class _Identity(msgspec.Struct):
    """Just enough to tell whose file this is, whatever its version."""

    schema_version: Any = None
    run_id: Any = None
    cases: msgspec.Raw = msgspec.Raw()
    paired: Any = None


def json_chunks(record: Report | Comparison) -> Iterator[bytes]:
    """Indented, but with one line for each case, which keeps large files small and greppable."""
    opening = b"{"
    for name, value in msgspec.structs.asdict(record).items():
        yield b'%s\n  "%s": ' % (opening, name.encode())
        opening = b","
        if name == "cases" and value:
            for position, row in enumerate(value):
                line = msgspec.json.format(msgspec.json.encode(row), indent=0)
                yield (b",\n    " if position else b"[\n    ") + line
            yield b"\n  ]"
        else:
            yield msgspec.json.format(msgspec.json.encode(value), indent=2).replace(b"\n", b"\n  ")
    yield b"\n}\n"


def encode_report(report: Report | Comparison) -> bytes:
    return b"".join(json_chunks(report))


def write_json(report: Report | Comparison, path: Path) -> None:
    with path.open("wb") as file:
        file.writelines(json_chunks(report))


def load_report(path: Path | str) -> Report:
    text = read_user_text(Path(path), "report")
    _check_identity(text, path)
    try:
        return msgspec.json.decode(text, type=Report, strict=False)
    except msgspec.ValidationError as error:
        raise UsageError(f"The report {path} is damaged: {error}. {_REMEDY}") from None


def _check_identity(text: str, path: Path | str) -> None:
    foreign = f"{path} is not an onnx-light report"
    wanted = "Give a file from `onnx-light backend -o FILE.json`, or a run id."
    if not text or text.isspace():
        raise UsageError(f"The report {path} is empty. {_REMEDY}")
    if not text.lstrip().startswith("{"):
        raise UsageError(f"{foreign}: it does not hold a JSON object. {wanted}")
    try:
        identity = msgspec.json.decode(text, type=_Identity)
    except (msgspec.DecodeError, RecursionError) as error:
        raise UsageError(f"The report {path} {_syntax_fault(text, error)}. {_REMEDY}") from None
    version = identity.schema_version
    if isinstance(version, str) and version.isdecimal():
        version = int(version)
    if identity.paired is not None:
        raise UsageError(f"{foreign}: it is the result of `compare`. {wanted}")
    ours = isinstance(version, int | float) and (identity.run_id is not None or identity.cases)
    if ours and version > REPORT_SCHEMA_VERSION:
        raise UsageError(
            f"The report {path} is newer than this program: it has schema version {version}, and "
            f"we read up to {REPORT_SCHEMA_VERSION}. Upgrade onnx-light-farm."
        )
    if not (ours and identity.run_id is not None and identity.cases and version >= 1):
        raise UsageError(f"{foreign}: it lacks `schema_version`, `run_id` or `cases`. {wanted}")


def _syntax_fault(text: str, error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "is nested too deeply to be one"
    try:
        json.loads(text)
    except json.JSONDecodeError as located:
        # The standard decoder gives a line, but blames a cut-off token at its start.
        if "truncated" in str(error) or not set(text[located.pos :].strip()) & set("]}"):
            return "is truncated: it ends before its JSON does"
        return f"is not valid JSON at line {located.lineno}: {located.msg.lower()}"
    return f"is not strict JSON, which has null for NaN and Infinity ({error})"


def report_schema() -> dict[str, Any]:
    """The JSON Schema of the report, as published in docs/report.schema.json."""
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": f"onnx-light report, schema version {REPORT_SCHEMA_VERSION}",
        **msgspec.json.schema(Report),
    }


if __name__ == "__main__":
    print(json.dumps(report_schema(), indent=2, ensure_ascii=False))
