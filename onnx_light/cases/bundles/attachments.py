"""A file of code, as a bundle of its own."""

from pathlib import Path

from onnx_light.cases.bundles.cache import drop_unused_bundles, obtain_bundle
from onnx_light.cases.bundles.members import MAX_BUNDLE_BYTES
from onnx_light.cases.bundles.packing import digest_of, pack, size_of
from onnx_light.errors import UsageError
from onnx_light.records.farm import Attachment

__all__ = ["attach"]


def attach(path: Path) -> Attachment:
    """Keep a copy of the file, so that a run measures one version however the original changes."""
    if not path.is_file():
        raise UsageError(f"{path} is not a file. Check the path.")
    members = {path.name: path}
    try:
        if size_of(members) > MAX_BUNDLE_BYTES:
            raise UsageError(f"{path} is over the limit of {MAX_BUNDLE_BYTES / 1e6:,.0f} MB.")
        digest = digest_of(members)
        folder = obtain_bundle(digest, lambda: pack(members, digest))
    except OSError as error:
        raise UsageError(f"Cannot keep a copy of {path}: {error}.") from None
    drop_unused_bundles()
    return Attachment(name=path.name, digest=digest, path=str(folder / path.name))
