"""A case's model as one self-contained file."""

import hashlib
import re

from onnx_light.cases.case import Case
from onnx_light.cases.seeded.hints import record_hints
from onnx_light.cases.weights import with_data_inside

__all__ = ["model_file_name", "serialize_model"]

# File systems allow 255 bytes in a name.
_LONGEST_STEM = 200


def serialize_model(case: Case) -> bytes:
    """The graph is named after the case, and the metadata tells how to make valid inputs."""
    model = with_data_inside(case.model)
    model.graph.name = case.name
    if case.data_sets:
        record_hints(model, case.data_sets[0].inputs, private=case.private)
    return model.SerializeToString()


def model_file_name(case_name: str) -> str:
    """`<name>.onnx`. A name that no file can have is mended, and kept distinct by a hash."""
    stem = re.sub(r'[\x00-\x1f\x7f/\\:*?"<>|]|^\.', "_", case_name)
    stem = stem.encode(errors="replace")[:_LONGEST_STEM].decode(errors="ignore")
    if stem != case_name or not stem:
        stem += "-" + hashlib.sha256(ascii(case_name).encode()).hexdigest()[:8]
    return f"{stem}.onnx"
