"""Files that reach each worker of a farm once, by content hash: users' cases and their code."""

from onnx_light.cases.bundles.attachments import attach
from onnx_light.cases.bundles.members import bundle_digest, check_bundle_sizes

__all__ = ["attach", "bundle_digest", "check_bundle_sizes"]
