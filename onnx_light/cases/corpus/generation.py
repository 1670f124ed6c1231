"""Running the generator in a process of its own, and checking what it made."""

import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import msgspec

from onnx_light.cases.corpus import FULL_CORPUS_FLOOR
from onnx_light.cases.corpus.manifest import (
    CaseEntry,
    Manifest,
    hash_entries,
    hash_files,
    write_manifest,
)
from onnx_light.errors import FarmError, TooFewCasesError, UsageError

__all__ = ["GENERATOR", "Requirements", "generate", "is_release"]

GENERATOR = Path(__file__).with_name("generator.py")


@dataclass(frozen=True)
class Requirements:
    min_cases: int = FULL_CORPUS_FLOOR
    onnx: str | None = None
    numpy: str | None = None

    def __post_init__(self) -> None:
        if self.min_cases < 1:
            raise UsageError(f"--min-cases is {self.min_cases}. Give 1 or more.")
        for package, release in ("onnx", self.onnx), ("numpy", self.numpy):
            if release is not None and not re.fullmatch(r"\d+\.\d+(\.\d+)?", release):
                raise UsageError(
                    f"--require-{package} '{release}' is not a release. Write it as X.Y.Z or X.Y; "
                    "its rc and dev builds are accepted too."
                )


class _Versions(msgspec.Struct):
    onnx: str
    numpy: str
    ml_dtypes: str | None
    pillow: str | None
    registry_opset: int


class _Written(msgspec.Struct):
    files: dict[str, str]
    tag: str
    operators: tuple[str, ...]
    opset: int
    uninitialized: tuple[str, ...]


def is_release(version: str, release: str) -> bool:
    """Whether `version` is `release`, or an rc, dev or local build of it."""
    return re.match(rf"{re.escape(release)}(?!\d)", version) is not None


def generate(folder: Path, requirements: Requirements, python: str | None = None) -> Manifest:
    """Fill an empty folder with the node cases of the onnx that `python` has, and a manifest."""
    versions, written = _run(python or sys.executable, folder, requirements)
    count = sum(entry.name in written for entry in os.scandir(folder))
    if count < requirements.min_cases:
        cause = (
            "Lower --min-cases, which is above the size of a full corpus."
            if count >= FULL_CORPUS_FLOOR
            else "Its generator is probably incomplete or old: install onnx again."
        )
        raise TooFewCasesError(
            f"onnx {versions.onnx} gave {count} node cases, below the floor of "
            f"{requirements.min_cases}, so none was kept. {cause}"
        )
    max_opset = max(case.opset for case in written.values())
    if max_opset > versions.registry_opset:
        raise FarmError(
            f"The node cases of onnx {versions.onnx} use opset {max_opset}, but its schemas end at "
            f"{versions.registry_opset}. Two versions are mixed: install onnx again."
        )
    cases = {name: _entry(written[name]) for name in sorted(written)}
    manifest = Manifest(
        onnx_version=versions.onnx,
        numpy_version=versions.numpy,
        ml_dtypes_version=versions.ml_dtypes,
        pillow_version=versions.pillow,
        max_opset=max_opset,
        registry_opset=versions.registry_opset,
        case_count=len(cases),
        hash=hash_entries(cases),
        cases=cases,
    )
    write_manifest(manifest, folder)
    return manifest


def _entry(case: _Written) -> CaseEntry:
    digest = hash_files({name: bytes.fromhex(text) for name, text in case.files.items()})
    return CaseEntry(digest, case.operators, case.tag, case.uninitialized)


def _run(
    python: str, folder: Path, requirements: Requirements
) -> tuple[_Versions, dict[str, _Written]]:
    versions = None
    with tempfile.TemporaryFile() as log, _start(python, folder, log.fileno()) as process:
        assert process.stdout is not None
        answers = (line for line in process.stdout if line.startswith(b"{"))
        try:
            versions = msgspec.json.decode(next(answers, b""), type=_Versions)
            _check_versions(versions, requirements, python)
            return versions, msgspec.json.decode(next(answers, b""), type=dict[str, _Written])
        except msgspec.DecodeError:
            process.kill()
            log.seek(0)
            cause = log.read().decode(errors="replace").strip().rpartition("\n")[2]
            cause = cause or f"it ended with code {process.wait()}"
        finally:
            process.kill()
    if versions is None:
        raise UsageError(
            f"{python} cannot run onnx's generator ({cause}). "
            "Name the interpreter of an environment that has onnx."
        )
    raise FarmError(f"Generating the node cases of onnx {versions.onnx} failed: {cause}")


def _start(python: str, folder: Path, log: int) -> subprocess.Popen[bytes]:
    # Neither the order of a set nor a thread count may show in the bytes.
    environment = {**os.environ, "PYTHONHASHSEED": "0", "OPENBLAS_NUM_THREADS": "1"}
    try:
        return subprocess.Popen(
            [os.path.expanduser(python), GENERATOR, folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            env=environment,
        )
    except OSError as error:
        raise UsageError(
            f"Cannot run --python {python}: {error.strerror}. "
            "Name an interpreter, such as ENVIRONMENT/bin/python."
        ) from None


def _check_versions(versions: _Versions, requirements: Requirements, python: str) -> None:
    for package in "onnx", "numpy":
        found, required = getattr(versions, package), getattr(requirements, package)
        if required is not None and not is_release(found, required):
            raise UsageError(
                f"{package} {required} is required, but {python} has {package} {found}. "
                f"Install that release, or name another environment with --python."
            )
