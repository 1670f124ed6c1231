"""RNN, GRU and LSTM."""

from typing import Any

from onnx_light.cases.builtin.declare import NodeCase, node
from onnx_light.cases.builtin.inputs import uniform

__all__ = ["CASES"]

_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}


def _layer(op_type: str, steps: int, batch: int, size: int, **options: Any) -> NodeCase:
    """Weights this small make the state forget, so that rounding errors do not grow with time."""
    width, bound = _GATES[op_type] * size, size**-0.5
    inputs = {
        "x": uniform(steps, batch, size),
        "w": uniform(1, width, size, low=-bound, high=bound),
        "r": uniform(1, width, size, low=-bound, high=bound),
        "b": uniform(1, 2 * width, low=-bound, high=bound),
    }
    return node(
        op_type,
        inputs,
        {"hidden_size": size},
        constants=("w", "r", "b"),
        outputs=2,
        rtol=1e-4,
        atol=1e-5,
        **options,
    )


CASES = [
    case
    for op_type in _GATES
    for case in (
        _layer(op_type, 4, 3, 5),
        _layer(op_type, 32, 16, 256, benchmark=True),
        _layer(op_type, 128, 1, 128, variant="one_sequence", benchmark=True),
    )
]
