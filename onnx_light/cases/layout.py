"""ONNX's test-data layout: which files of a folder make up a case."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import BinaryIO

import msgspec

from onnx_light.errors import FarmError, UsageError
from onnx_light.files import read_user_json

__all__ = [
    "MODEL_FILE",
    "TOLERANCES_FILE",
    "CaseError",
    "case_files",
    "data_set_folders",
    "find_model",
    "model_files",
    "opened",
    "read_bytes",
    "read_tolerance",
    "refuse_strays",
    "says_more_than_its_model",
    "subfolders",
    "value_files",
]

MODEL_FILE = "model.onnx"
TOLERANCES_FILE = "data.json"
# Protocol Buffers cannot hold more.
_LARGEST_FILE = 2**31 - 1
_LARGEST_TOLERANCES = 4096
_VALUE_FILE = re.compile(r"(?:in|out)put_(\d+)\.pb", re.IGNORECASE | re.ASCII)
_ARRAY_SUFFIXES = (".pb", ".npy", ".npz")
_DATA_NAME = re.compile(
    r"(test[\W_]*)?(inputs?|outputs?|expected|data(set)?)(?![a-z])", re.IGNORECASE
)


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


def _tolerance_files(folder: Path) -> list[Path]:
    return [folder / e.name for e in _entries(folder) if e.name.lower() == TOLERANCES_FILE]


def _holds_data(name: str) -> bool:
    return bool(_DATA_NAME.match(name)) and name.lower().endswith(_ARRAY_SUFFIXES)


def _strays(folder: Path) -> list[Path]:
    """Files that look like the data of the model in `folder`, but are not where it is read from."""
    data_sets = data_set_folders(folder)
    strays = [
        folder / entry.name
        for entry in _entries(folder)
        # The first model zoo put the same data into .npz files as well.
        if (_holds_data(entry.name) and (entry.name.lower().endswith(".pb") or not data_sets))
        or (re.fullmatch(r"(?i)test_data_set_\d+", entry.name) and not os.path.isdir(entry))
    ]
    for child in filter(lambda child: os.access(child, os.R_OK), subfolders(folder)):
        if child in data_sets:
            strays += _strays_in_data_set(child)
        elif not model_files(child):
            strays += _data_files(child)
    if data_sets and not _tolerance_files(folder):
        strays += (path for each in (folder, *data_sets) for path in _lost_tolerances(each))
    # Files, not their folders: only those reach a farm's workers, who must refuse them too.
    return [file for path in strays for file in sorted(path.glob("**/*.*")) or [path]]


def _strays_in_data_set(folder: Path) -> list[Path]:
    """Without outputs, anything may be where they went."""
    others = [folder / e.name for e in _entries(folder) if not _VALUE_FILE.fullmatch(e.name)]
    if _numbered(folder, r"output_(\d+)\.pb"):
        return [path for path in others if path.suffix.lower() == ".pb"]
    return [
        path
        for path in others
        if path.suffix.lower() in _ARRAY_SUFFIXES
        or _DATA_NAME.match(path.name)
        or (path.is_dir() and _data_files(path))
    ]


def _data_files(folder: Path) -> list[Path]:
    return [folder / entry.name for entry in _entries(folder) if _holds_data(entry.name)]


def _lost_tolerances(folder: Path) -> Iterator[Path]:
    """Editors on Windows add `.txt` to a name, and hide it."""
    for entry in _entries(folder):
        if entry.name.lower().strip().removesuffix(".txt") == TOLERANCES_FILE and entry.is_file():
            with opened(folder / entry.name) as file:
                if b"tol" in file.read(_LARGEST_TOLERANCES).lower():
                    yield folder / entry.name


def refuse_strays(folder: Path) -> None:
    """Passing over such a file would leave a wrong model unchecked."""
    if strays := _strays(folder):
        raise CaseError(
            f"{strays[0]} looks like the case's data, but only test_data_set_N/input_N.pb, "
            "test_data_set_N/output_N.pb and data.json beside the model are read. Rename, convert "
            "or move it; or, to run the model on made-up inputs, name the .onnx file itself."
        )


def says_more_than_its_model(folder: Path) -> bool:
    """Whether a folder without data sets holds files that reading its model alone would miss."""
    models = model_files(folder)
    return bool(models and _strays(folder)) or (
        models == [folder / MODEL_FILE] and bool(_tolerance_files(folder))
    )


def case_files(folder: Path) -> list[Path]:
    """Every file that decides what a case folder means, external data aside."""
    models = model_files(folder)
    files = [folder / MODEL_FILE] if folder / MODEL_FILE in models else models
    files += _tolerance_files(folder)
    for data_set in data_set_folders(folder):
        files += [path for _, path in _numbered(data_set, _VALUE_FILE.pattern)]
    return files + _strays(folder)


@contextmanager
def opened(path: Path) -> Iterator[BinaryIO]:
    try:
        size = path.stat().st_size
        if not path.is_file():
            raise CaseError(f"{path} is not a regular file.")
        if size > _LARGEST_FILE:
            raise CaseError(f"{path} is larger than 2 GiB, the limit of ONNX's file format.")
        with path.open("rb") as file:
            yield file
    except OSError as error:
        raise CaseError(f"Cannot read {path}: {error.strerror}.") from None


def read_bytes(path: Path) -> bytes:
    with opened(path) as file:
        return file.read()


def read_tolerance(folder: Path) -> dict[str, float]:
    """Those of `rtol` and `atol` that the case's data.json sets."""
    path, *others = _tolerance_files(folder) or [folder / TOLERANCES_FILE]
    if others:
        raise CaseError(f"{path} and {others[0].name} both set tolerances. Remove one of them.")
    given = {}
    advice = 'Write it like {"rtol": 0.001, "atol": 1e-7}.'
    if os.path.lexists(path):
        try:
            content = msgspec.convert(read_user_json(path, "tolerance file"), dict)
            given = {key.strip().lower(): value for key, value in content.items()}
        except UsageError as error:
            raise CaseError(str(error)) from None
        except msgspec.DecodeError as error:
            raise CaseError(f"{path} is not a JSON object: {error}. {advice}") from None

    for key in given.keys() - {"rtol", "atol"}:
        if "tol" in key or get_close_matches(key, ("rtol", "atol"), cutoff=0.7):
            raise CaseError(f"{path} sets {key!r}, which is neither rtol nor atol. {advice}")

    def tolerance(name: str) -> float:
        value = given[name]
        try:
            number = float(str(value))
        except ValueError:
            number = math.nan
        if not 0 <= number < math.inf:
            raise CaseError(f"{name} in {path} is {value!r}, not a number of 0 or more. {advice}")
        return number

    return {name: tolerance(name) for name in ("rtol", "atol") if name in given}
