"""Checking a float com.microsoft node against onnxruntime."""

import platform

import numpy as np
import pytest
from onnx import helper

from onnx_light.cases.builtin.models import node_model
from onnx_light.cases.builtin.oracles import onnxruntime_outputs
from onnx_light.errors import UnsupportedError
from onnx_light.runtime.plan import Plan
from support.kernels import check_model, feeds_of

FLOATS = [np.float32, np.float16]


def normal(rng, dtype, *shape, scale=1.0):
    return (scale * rng.standard_normal(shape)).astype(dtype)


def maybe(rng, value, chance=0.5):
    return value if rng.random() < chance else None


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def int32(values):
    return np.asarray(values, np.int32)


def model_of(op_type, inputs, attributes=None, *, domain="com.microsoft", **options):
    """`inputs` is a list. Inputs and attributes that are None are omitted."""
    inputs = list(inputs)
    while inputs[-1] is None:
        inputs.pop()
    named = {f"x{i}": value for i, value in enumerate(inputs)}
    given = {name: value for name, value in (attributes or {}).items() if value is not None}
    model = node_model(op_type, named, given, domain=domain, **options)
    return model, feeds_of(model, named)


def _is_half(value):
    return value is not None and value.dtype == np.float16


def _typed(model, feeds):
    """onnxruntime cannot infer the types of some optional outputs."""
    for output, value in zip(model.graph.output, Plan(model, threads=1).run(feeds), strict=True):
        element_type = helper.np_dtype_to_tensor_dtype(value.dtype)
        output.type.CopyFrom(helper.make_tensor_type_proto(element_type, None))
    return model, feeds


def check(op_type, inputs, attributes=None, *, atol=2e-5, **options):
    model, feeds = _typed(*model_of(op_type, inputs, attributes, **options))
    ours = Plan(model, threads=1).run(feeds)
    is_half = ours[0].dtype == np.float16
    tolerances = {"rtol": 4e-3, "atol": 6e-3} if is_half else {"rtol": 1e-4, "atol": atol}
    if is_half and platform.machine() == "aarch64":
        # There onnxruntime has float16 kernels of its own, which are far less exact.
        wide = [x.astype(np.float32) if _is_half(x) else x for x in inputs]
        exact = onnxruntime_outputs(*_typed(*model_of(op_type, wide, attributes, **options)))
        expected = [value.astype(own.dtype) for value, own in zip(exact, ours, strict=True)]
    else:
        expected = onnxruntime_outputs(model, feeds)
    check_model(model, feeds, expected=expected, **tolerances)
    check_bad_shapes(model, feeds)


def check_bad_shapes(model, feeds):
    """One input in another shape is computed or refused by name, and never crashes."""
    for each in model.graph.input:
        each.type.tensor_type.ClearField("shape")
    plan = Plan(model, threads=1)
    for name, value in feeds.items():
        others = [value.ravel(), value[None]]
        for axis, size in enumerate(value.shape):
            others += [value.take(range(count), axis) for count in {0, max(0, size - 1)}]
        for other in others:
            try:
                plan.run(feeds | {name: other})
            except (ValueError, UnsupportedError) as error:
                assert model.graph.node[0].op_type in str(error)


def check_refusal(message, op_type, inputs, attributes=None, **options):
    model, feeds = model_of(op_type, inputs, attributes, **options)
    with pytest.raises(ValueError, match=message):
        Plan(model, threads=1).run(feeds)
