"""The known ways in which the generator's environment shows in the corpus."""

import re
from collections.abc import Iterable

from onnx_light.cases.corpus import NUMPY_PIN
from onnx_light.cases.corpus.generation import is_release
from onnx_light.cases.corpus.manifest import Manifest

__all__ = ["doubts", "likely_cause"]

_SUB_BYTE_CASTS = (
    "ml_dtypes {} turns floats beyond the range of a 2- or 4-bit integer into 0, "
    "where the corpus that onnx shipped has them wrap around"
)


def _zeroes_overflowing_casts(manifest: Manifest) -> bool:
    numbers = re.findall(r"\d+", manifest.ml_dtypes_version or "")
    return tuple(map(int, numbers[:2])) >= (0, 7)


def doubts(manifest: Manifest, *, numpy_required: bool) -> list[str]:
    """Warnings about a corpus that was just written."""
    found = []
    if not numpy_required and not is_release(manifest.numpy_version, NUMPY_PIN):
        found.append(
            f"numpy {manifest.numpy_version} is not the pinned {NUMPY_PIN}, so the last bits of "
            "some expected outputs may differ. --require-numpy makes this an error."
        )
    if _zeroes_overflowing_casts(manifest):
        found.append(
            f"{_SUB_BYTE_CASTS.format(manifest.ml_dtypes_version)}. For those Cast and CastLike "
            "cases as they were, generate with 'ml_dtypes<0.7'."
        )
    if manifest.max_opset < manifest.registry_opset:
        found.append(
            f"onnx {manifest.onnx_version} defines opset {manifest.registry_opset}, but its cases "
            f"end at {manifest.max_opset}: the newest operators have no test in this corpus."
        )
    return found


def likely_cause(name: str, file: str, manifests: Iterable[Manifest]) -> str:
    """A clause to add to the difference found in a file of a case; or ''. It excuses nothing."""
    for manifest in manifests:
        if not file or (entry := manifest.cases.get(name)) is None:
            continue
        if file in entry.uninitialized:
            return "; onnx's generator leaves this tensor uninitialised, and ours holds zeros"
        if "ImageDecoder" in entry.operators:
            version = manifest.pillow_version
            source = f"Pillow {version}" if version else "onnx's frozen copy, for want of Pillow"
            return f"; likely cause: encoders differ, and this image came from {source}"
        casts = {"Cast", "CastLike"}.intersection(entry.operators)
        if casts and re.search("INT[24]", name) and _zeroes_overflowing_casts(manifest):
            return f"; likely cause: {_SUB_BYTE_CASTS.format(manifest.ml_dtypes_version)}"
    return ""
