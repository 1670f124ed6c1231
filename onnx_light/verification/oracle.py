"""The runtime that settles a doubt: onnxruntime, with exact integer sums."""

from functools import partial
from importlib.util import find_spec

import numpy as np
from onnx import ModelProto, parser

from onnx_light.adapters import onnxruntime
from onnx_light.runtime.portable import portable
from onnx_light.verification.sides import Opener, Run, any_of

__all__ = ["ORACLE", "ORACLES", "has_oracle", "open_oracle", "open_plain_oracle", "saturates"]

ORACLE = "onnxruntime"

_FULL_RANGE_PRODUCT = """<ir_version: 8, opset_import: ["": 13]>
    product (uint8[4, 64] a) => (int32[4, 16] y) <int64[2] shape = {64, 16}> {
        b = ConstantOfShape <value = int8[1] {127}> (shape)
        y = MatMulInteger(a, b)
    }"""


def has_oracle() -> bool:
    return find_spec("onnxruntime") is not None


def _open(model: ModelProto, *, exact: bool = True, literal: bool = False) -> Run:
    options = {
        "session.x64quantprecision": int(exact),
        "graph_optimization_level": "disabled" if literal else "all",
    }
    whole = portable(model, [each.name for each in model.graph.input])
    return onnxruntime.open(whole.SerializeToString(), 1, options).run


# As most expected outputs are made.
open_plain_oracle: Opener = partial(_open, exact=False)
# Its fused kernels approximate a little, so a piece may also agree with the nodes as they stand.
ORACLES: tuple[Opener, ...] = (_open, partial(_open, literal=True))
open_oracle = any_of(ORACLES)


def saturates(open_model: Opener) -> bool:
    """Whether it adds uint8 × int8 products in 16 bits, as some runtimes do without VNNI."""
    try:
        run = open_model(parser.parse_model(_FULL_RANGE_PRODUCT))
        return bool((run({"a": np.full((4, 64), 255, np.uint8)})[0] != 64 * 255 * 127).any())
    except Exception:
        return False
