"""Elementwise operators."""

import numpy as np

from onnx_light.cases.builtin.declare import ladder, node
from onnx_light.cases.builtin.inputs import booleans, uniform

__all__ = ["CASES"]

CASES = [
    node("Abs", {"x": uniform(3, 4, 5)}),
    *ladder("Abs", lambda size: {"x": uniform(size)}, oracle=np.abs),
    node("Abs", {"x": uniform(2**25)}, big=True, oracle=np.abs),
    node("Not", {"x": booleans(3, 4, 5)}),
    *ladder("Not", lambda size: {"x": booleans(size)}, oracle=np.logical_not),
    node("Add", {"a": uniform(3, 4, 5), "b": uniform(4, 1)}),
    *ladder("Add", lambda size: {"a": uniform(size), "b": uniform(size)}, oracle=np.add),
]
