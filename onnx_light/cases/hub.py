"""`hf://OWNER/REPO/FILE.onnx`: a model on the Hugging Face hub, fetched into the hub's cache."""

import posixpath
import re
from http import HTTPStatus
from pathlib import Path
from typing import Any

from onnx_light.cases.layout import CaseError
from onnx_light.errors import UsageError
from onnx_light.records.wording import some_of

__all__ = ["fetch_model", "is_hub_address"]

_SCHEME = "hf://"
_ADDRESS = re.compile(r"(?P<repo>[^/@]+/[^/@]+)(?:@(?P<revision>[^/]+))?(?:/(?P<file>.*))?")
_EXAMPLE = "hf://Xenova/all-MiniLM-L6-v2/onnx/model.onnx"
_LONGEST_LIST = 20


def is_hub_address(given: str) -> bool:
    return given.strip().lower().startswith(_SCHEME)


def fetch_model(address: str) -> Path:
    """The model's place in the cache, with its external data beside it."""
    if not (parts := _ADDRESS.fullmatch(address.strip()[len(_SCHEME) :])):
        raise UsageError(f"--cases '{address}' is not hf://OWNER/REPO/FILE.onnx, like {_EXAMPLE}.")
    try:
        import huggingface_hub
    except ImportError:
        raise UsageError(
            f"--cases '{address}' needs huggingface_hub, which is not installed. "
            "Install the `hub` extra, or run `pip install huggingface_hub`."
        ) from None
    try:
        return _fetch(huggingface_hub, parts["repo"], parts["revision"], parts["file"] or "")
    except Exception as error:  # Its transports each have errors of their own.
        raise UsageError(f"--cases '{address}': {_explain(huggingface_hub, error)}") from None


def _fetch(hub: Any, repo: str, revision: str | None, file: str) -> Path:
    from onnx_light.cases.protos import external_locations, parse_model

    model = _download(hub, repo, revision, file) if file.lower().endswith(".onnx") else None
    if model is None:
        files = hub.list_repo_files(repo, revision=revision)
        models = [name for name in files if name.lower().endswith(".onnx")]
        if not models:
            raise UsageError(f"{repo} has no .onnx file. Name a repository with an ONNX export.")
        near = [name for name in models if name.startswith(file)] or models
        raise UsageError(f"name one of the models of {repo}: {some_of(near, _LONGEST_LIST)}.")
    try:
        locations = external_locations(parse_model(model))
    except CaseError:
        return model  # It fails as a row, like any corrupt model.
    # The snapshot's folder is named after the commit, which the branch may have left by now.
    commit = model.parents[posixpath.normpath(file).count("/")].name
    for location in sorted(locations):
        relative = location.replace("\\", "/")
        # What lies outside the model's folder is not fetched; reading the model refuses it.
        if not relative.startswith("/") and ".." not in relative.split("/"):
            data = posixpath.normpath(posixpath.join(posixpath.dirname(file), relative))
            if _download(hub, repo, commit, data) is None:
                raise UsageError(f"{repo} lacks {data}, the model's external data.")
    return model


def _download(hub: Any, repo: str, revision: str | None, file: str) -> Path | None:
    """None if the hub has no such file."""
    try:
        return Path(hub.hf_hub_download(repo, file, revision=revision))
    except Exception as error:
        # A mirror may answer 404 without the hub's own code for what is missing.
        responses = (getattr(each, "response", None) for each in (error, error.__cause__))
        if any(each is not None and each.status_code == HTTPStatus.NOT_FOUND for each in responses):
            return None
        raise


def _explain(hub: Any, error: Exception) -> str:
    if isinstance(error, UsageError):
        return str(error)
    if isinstance(error, hub.errors.GatedRepoError):
        return "the repository is gated. Accept its terms on the hub, and run `hf auth login`."
    if isinstance(error, hub.errors.RepositoryNotFoundError):
        return "there is no such repository. Check its name; for a private one, `hf auth login`."
    if isinstance(error, hub.errors.RevisionNotFoundError):
        return "the repository has no such revision. Check what follows the @."
    cause = " ".join(str(error.__cause__ or error).split())
    return (
        f"it is not in the hub's cache and cannot be fetched ({cause}). Check the name, the "
        "network and HF_HUB_OFFLINE, or download the file and give its path."
    )
