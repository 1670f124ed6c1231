"""Finding the cases under the paths that a user names, by their file names alone."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence, Set
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote_to_bytes

from onnx_light.cases.hub import fetch_model, is_hub_address
from onnx_light.cases.layout import (
    MODEL_FILE,
    CaseError,
    data_set_folders,
    model_files,
    says_more_than_its_model,
    subfolders,
)
from onnx_light.errors import TooFewCasesError, UsageError
from onnx_light.records.task import CaseRef

__all__ = ["discover_cases", "path_of", "path_text", "plain_name"]

_DEEPEST = 6
_ESCAPED = "file:"
# What exporters call every model: model, model_quantized, decoder_model_merged.
_GENERIC = re.compile(r"(\w+_)?model([_.-].*)?", re.IGNORECASE)
_IN_HUB_CACHE = re.compile(r".*/models--[^/]+?--([^/]+)/snapshots/[^/]+/")


class _Naming(NamedTuple):
    name: str
    # The folder whose last parts tell it from another case of that name.
    above: Path


def discover_cases(paths: Sequence[str], taken: Set[str] = frozenset()) -> list[CaseRef]:
    """One reference per case, each with a name that is neither repeated nor `taken`."""
    found: dict[tuple[str, str], tuple[Path, _Naming]] = {}
    for given in paths:
        local = fetch_model(given) if is_hub_address(given) else os.path.expanduser(given)
        root = Path(os.path.abspath(local))
        for path in _cases_at(root, given):
            found.setdefault((os.path.realpath(path), path.name), (path, _naming(path, root)))
    names = _distinct_names([naming for _, naming in found.values()], taken)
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
        if says_more_than_its_model(folder):
            models = [folder, *models] if len(models) > 1 else [folder]
    except CaseError:
        # It may well be a case: let it fail as a row, not vanish.
        yield folder
        return
    yield from models
    for child in children:
        yield from _walk(child, (*above, real))


def _naming(path: Path, root: Path) -> _Naming:
    """A file whose own name says little is named after its repository or its folder too."""
    folder = path.parent
    if path.is_dir():
        return _Naming(path.name, folder)
    if cached := _IN_HUB_CACHE.match(str(path)):
        return _Naming(f"{cached[1]}/{path.stem}", folder)
    if _GENERIC.fullmatch(path.stem):
        if folder.name.lower() == "onnx" and folder.parent.name:
            return _Naming(f"{folder.parent.name}/{path.stem}", folder.parent.parent)
        siblings = [] if path == root else model_files(folder)
        if siblings == [folder / MODEL_FILE]:
            return _Naming(folder.name, folder.parent)
        if len(siblings) > 1:
            return _Naming(f"{folder.name}/{path.stem}", folder.parent)
    return _Naming(path.stem, folder)


def _distinct_names(named: list[_Naming], taken: Set[str]) -> Iterator[str]:
    """Equal names become `name@folder`, with as many folders as it takes to tell them apart."""
    names = [plain_name(each.name) for each in named]
    for depth in range(1, _DEEPEST + 1):
        counts = Counter(names)
        names = [
            plain_name(f"{each.name}@{'.'.join(each.above.parts[1:][-depth:])}")
            if counts[name] > 1 or name in taken
            else name
            for name, each in zip(names, named, strict=True)
        ]
    used = set(taken)
    for name in names:
        distinct, number = name, 1
        while distinct in used:
            number += 1
            distinct = f"{name}~{number}"
        used.add(distinct)
        yield distinct
