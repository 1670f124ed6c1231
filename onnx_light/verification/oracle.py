"""The runtime that settles a doubt: onnxruntime, with exact integer sums."""

from importlib.util import find_spec

import numpy as np
from onnx import ModelProto, parser

from onnx_light.cases.weights import with_data_inside
from onnx_light.verification.sides import Opener, Run

__all__ = ["ORACLE", "has_oracle", "open_oracle", "open_plain_oracle", "saturates"]

ORACLE = "onnxruntime"

_FULL_RANGE_PRODUCT = """<ir_version: 8, opset_import: ["": 13]>
    product (uint8[4, 64] a) => (int32[4, 16] y) <int64[2] shape = {64, 16}> {
        b = ConstantOfShape <value = int8[1] {127}> (shape)
        y = MatMulInteger(a, b)
    }"""


def has_oracle() -> bool:
    return find_spec("onnxruntime") is not None


def open_oracle(model: ModelProto) -> Run:
    return _open(model, True)


def open_plain_oracle(model: ModelProto) -> Run:
    """As most expected outputs are made."""
    return _open(model, False)


def _open(model: ModelProto, exact: bool) -> Run:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    options.add_session_config_entry("session.x64quantprecision", str(int(exact)))
    session = onnxruntime.InferenceSession(with_data_inside(model).SerializeToString(), options)
    return lambda feeds: session.run(None, feeds)


def saturates(open_model: Opener) -> bool:
    """Whether it adds uint8 × int8 products in 16 bits, as some runtimes do without VNNI."""
    try:
        run = open_model(parser.parse_model(_FULL_RANGE_PRODUCT))
        return bool((run({"a": np.full((4, 64), 255, np.uint8)})[0] != 64 * 255 * 127).any())
    except Exception:
        return False
