"""Small graphs from text, and looking at what a plan makes of them."""

import onnx

from onnx_light.runtime.registry import pass_names

NO_PASSES = dict.fromkeys(pass_names(), False)


def parse(text, opset=21):
    header = f'<ir_version: 10, opset_import: ["": {opset}, "local": 1, "com.microsoft": 1]>'
    return onnx.parser.parse_model(header + text)


def operators(plan, feeds=None):
    return [step.op_type for step in plan.steps(feeds)]


def wrong_types(plan, feeds):
    """The outputs of the steps that run whose inferred type or shape is not the real one."""
    inferred = {
        name: known
        for step in plan.steps(feeds)
        for name, known in zip(step.outputs, step.output_types, strict=True)
    }
    names = [name for step in plan.steps(feeds) for name in step.outputs]
    return [
        (step.op_type, name, inferred[name], real)
        for step in plan.time_steps(feeds, 1, 0)
        for name, real in zip(step.outputs, step.output_types, strict=True)
        if name and names.count(name) == 1 and not _fits(inferred[name], real)
    ]


def _fits(known, real):
    if real.element_type and known.element_type not in (0, real.element_type):
        return False
    return known.shape is None or (
        real.shape is not None
        and len(known.shape) == len(real.shape)
        and all(size in (-1, other) for size, other in zip(known.shape, real.shape, strict=True))
    )
