"""ONNX's test-data layout: which files of a folder make up a case."""

import math
import os
import re
from pathlib import Path

import msgspec

from onnx_light.errors import FarmError, UsageError
from onnx_light.files import read_user_text

__all__ = [
    "MODEL_FILE",
    "TOLERANCES_FILE",
    "CaseError",
    "case_files",
    "data_set_folders",
    "find_model",
    "model_files",
    "read_bytes",
    "read_tolerance",
    "subfolders",
    "value_files",
]

MODEL_FILE = "model.onnx"
TOLERANCES_FILE = "data.json"
# Protocol Buffers cannot hold more.
_LARGEST_FILE = 2**31 - 1


class CaseError(FarmError):
    """A case's files are invalid. The message names the file."""


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    """The entries of a folder, without the hidden litter of editors and archivers."""
    try:
        with os.scandir(folder) as entries:
            kept = [e for e in entries if not e.name.startswith((".", "__MACOSX"))]
    except OSError as error:
        raise CaseError(f"Cannot read the folder {folder}: {error.strerror}.") from None
    return sorted(kept, key=lambda entry: entry.name)


def _numbered(folder: Path, pattern: str) -> list[tuple[int, Path]]:
    matches = (re.fullmatch(pattern, e.name, re.IGNORECASE | re.ASCII) for e in _entries(folder))
    return sorted((int(match[1]), folder / match[0]) for match in matches if match)


def subfolders(folder: Path) -> list[Path]:
    return [folder / entry.name for entry in _entries(folder) if os.path.isdir(entry)]


def model_files(folder: Path) -> list[Path]:
    return [
        folder / entry.name
        for entry in _entries(folder)
        if entry.name.lower().endswith(".onnx") and not os.path.isdir(entry)
    ]


def data_set_folders(folder: Path) -> list[Path]:
    """In the order of their numbers, so that `_10` comes after `_9`."""
    return [path for _, path in _numbered(folder, r"test_data_set_(\d+)") if path.is_dir()]


def value_files(data_set: Path, role: str) -> list[Path]:
    """A data set's `input` or `output` files, in order."""
    numbered = _numbered(data_set, rf"{role}_(\d+)\.pb")
    for expected, (number, path) in enumerate(numbered):
        if number < expected:
            raise CaseError(f"{path} has the number of another {role} file. Remove one of them.")
        if number > expected:
            raise CaseError(f"{data_set / f'{role}_{expected}.pb'} is missing. Restore it.")
    return [path for _, path in numbered]


def find_model(folder: Path) -> Path:
    models = model_files(folder)
    if folder / MODEL_FILE in models:
        return folder / MODEL_FILE
    if not models:
        raise CaseError(f"{folder / MODEL_FILE} is missing. Put the model beside its data sets.")
    if len(models) > 1:
        raise CaseError(
            f"{folder} holds several models ({', '.join(path.name for path in models)}). "
            f"Name the one that the data sets belong to {MODEL_FILE}."
        )
    return models[0]


def case_files(folder: Path) -> list[Path]:
    """Every file of a case folder that has a meaning in the layout, external data aside."""
    models = model_files(folder)
    files = [folder / MODEL_FILE] if folder / MODEL_FILE in models else models
    if (folder / TOLERANCES_FILE).exists():
        files.append(folder / TOLERANCES_FILE)
    for data_set in data_set_folders(folder):
        files += [path for _, path in _numbered(data_set, r"(?:in|out)put_(\d+)\.pb")]
    return files


def read_bytes(path: Path) -> bytes:
    try:
        size = path.stat().st_size
        if not path.is_file():
            raise CaseError(f"{path} is not a regular file.")
        if size > _LARGEST_FILE:
            raise CaseError(f"{path} is larger than 2 GiB, the limit of ONNX's file format.")
        return path.read_bytes()
    except OSError as error:
        raise CaseError(f"Cannot read {path}: {error.strerror}.") from None


def read_tolerance(folder: Path) -> dict[str, float]:
    """Those of `rtol` and `atol` that the case's data.json sets."""
    path = folder / TOLERANCES_FILE
    given = {}
    advice = 'Write it like {"rtol": 0.001, "atol": 1e-7}.'
    if path.is_file():
        try:
            content = msgspec.json.decode(read_user_text(path, "tolerance file"), type=dict)
            given = {key.strip().lower(): value for key, value in content.items()}
        except UsageError as error:
            raise CaseError(str(error)) from None
        except msgspec.DecodeError as error:
            raise CaseError(f"{path} is not a JSON object: {error}. {advice}") from None

    def tolerance(name: str) -> float:
        value = given[name]
        try:
            number = float(str(value))
        except ValueError:
            number = math.nan
        if not 0 <= number < math.inf:
            raise CaseError(f"{name} in {path} is {value!r}, not a number of 0 or more. {advice}")
        return number

    return {name: tolerance(name) for name in ("rtol", "atol") if given.get(name) is not None}
