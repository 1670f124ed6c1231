"""Finding the cases under the paths that a user names, by their file names alone."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence, Set
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

from onnx_light.cases.layout import (
    MODEL_FILE,
    CaseError,
    data_set_folders,
    model_files,
    subfolders,
)
from onnx_light.errors import TooFewCasesError, UsageError
from onnx_light.records.task import CaseRef

__all__ = ["discover_cases", "path_of", "path_text", "plain_name"]

_DEEPEST = 6
_ESCAPED = "file:"


def discover_cases(paths: Sequence[str], taken: Set[str] = frozenset()) -> list[CaseRef]:
    """One reference per case, each with a name that is neither repeated nor `taken`."""
    found: dict[tuple[str, str], tuple[Path, Path]] = {}
    for given in paths:
        root = Path(os.path.abspath(os.path.expanduser(given)))
        for path in _cases_at(root, given):
            found.setdefault((os.path.realpath(path), path.name), (path, _named_path(path, root)))
    names = _distinct_names([named for _, named in found.values()], taken)
    return [
        CaseRef(name=name, source="user", path=path_text(path))
        for name, (path, _) in zip(names, found.values(), strict=True)
    ]


def path_text(path: Path) -> str:
    """A path as a record can hold it: one that is not valid Unicode is percent-encoded."""
    text = str(path)
    return _ESCAPED + quote(os.fsencode(path)) if re.search("[\ud800-\udfff]", text) else text


def path_of(ref: CaseRef) -> Path:
    if ref.path is None:
        raise CaseError(f"The files of {ref.name} are not on this machine.")
    if ref.path.startswith(_ESCAPED):
        return Path(os.fsdecode(unquote_to_bytes(ref.path.removeprefix(_ESCAPED))))
    return Path(ref.path)


def plain_name(text: str) -> str:
    """On one line, and spelt the same whichever system composed its accents."""
    return re.sub("[\x00-\x1f\x7f\ud800-\udfff]", "\ufffd", unicodedata.normalize("NFC", text))


def _cases_at(path: Path, given: str) -> list[Path]:
    if not given or not os.path.exists(path):
        raise UsageError(f"--cases '{given}' does not exist. Check the path.")
    if not path.is_dir():
        if path.suffix.lower() != ".onnx":
            raise UsageError(f"--cases '{given}' is neither a folder nor an .onnx file. Name one.")
        return [path]
    if not os.access(path, os.R_OK | os.X_OK):
        raise UsageError(f"--cases '{given}' cannot be read. Check its permissions.")
    if cases := list(_walk(path, ())):
        return cases
    raise TooFewCasesError(
        f"--cases '{given}' holds 0 cases, and at least 1 is needed: it has no .onnx file and no "
        "test_data_set_0 folder. If it should hold ONNX's node tests, which onnx has not shipped "
        "since 1.23, write them with `onnx-light corpus materialize DIR`."
    )


def _walk(folder: Path, above: tuple[str, ...]) -> Iterator[Path]:
    real = os.path.realpath(folder)
    if real in above or len(above) > _DEEPEST:
        return
    try:
        if data_set_folders(folder):
            yield folder
            return
        models, children = model_files(folder), subfolders(folder)
    except CaseError:
        # It may well be a case: let it fail as a row, not vanish.
        yield folder
        return
    yield from models
    for child in children:
        yield from _walk(child, (*above, real))


def _named_path(path: Path, root: Path) -> Path:
    """The path whose last part names the case. A folder's `model.onnx` takes the folder's name."""
    if path.is_dir():
        return path
    return path.parent if path.name == MODEL_FILE and path != root else path.with_suffix("")


def _distinct_names(named: list[Path], taken: Set[str]) -> Iterator[str]:
    """Equal names become `name@folder`, with as many folders as it takes to tell them apart."""
    names = [plain_name(path.name) for path in named]
    for depth in range(1, _DEEPEST + 1):
        counts = Counter(names)
        names = [
            plain_name(f"{path.name}@{'.'.join(path.parts[1:-1][-depth:])}")
            if counts[name] > 1 or name in taken
            else name
            for name, path in zip(names, named, strict=True)
        ]
    used = set(taken)
    for name in names:
        distinct, number = name, 1
        while distinct in used:
            number += 1
            distinct = f"{name}~{number}"
        used.add(distinct)
        yield distinct
