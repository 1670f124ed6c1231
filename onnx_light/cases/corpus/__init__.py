"""ONNX's node tests on disk: generated, cached, and compared with another copy."""

__all__ = ["DEFAULT_MAX_ULP", "FULL_CORPUS_FLOOR", "NUMPY_PIN"]

# Every supported onnx has more node cases than this; fewer means that some were lost.
FULL_CORPUS_FLOOR = 1500
# The numpy under which the equivalence proof runs. Another may round expected outputs otherwise.
NUMPY_PIN = "2.4"
DEFAULT_MAX_ULP = 4
