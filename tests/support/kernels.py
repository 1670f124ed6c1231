"""Checking one node against the oracles, on every instruction set and with threads."""

from functools import partial

import numpy as np
from onnx.reference import ReferenceEvaluator

from onnx_light.cases.builtin.models import node_model
from onnx_light.cases.tensors import compare_outputs
from onnx_light.runtime.plan import Plan
from onnx_light.runtime.registry import available_isas, tuning_schemas
from onnx_light.verification.oracle import open_plain_oracle


def eager_tuning(kernels):
    """Every parallel threshold at its lowest, so that small inputs take the threaded path."""
    return {
        (schema.kernel, schema.element_type): {
            each.name: each.minimum
            for each in schema.parameters
            if each.name.startswith("parallel.minimum")
        }
        for schema in tuning_schemas()
        if (schema.kernel, schema.element_type) in kernels
    }


def feeds_of(model, inputs):
    return {each.name: inputs[each.name] for each in model.graph.input}


def run_node(op_type, inputs, attributes=None, *, threads=1, isa=None, tuning=None, **options):
    """`inputs` maps names to arrays, in order; `options` are those of node_model."""
    model = node_model(op_type, inputs, attributes, **options)
    return Plan(model, threads=threads, isa=isa, tuning=tuning).run(feeds_of(model, inputs))


def check_node(op_type, inputs, attributes=None, *, expected="reference", **options):
    """`expected` is "reference", "onnxruntime", or the list of outputs."""
    tolerances = {name: options.pop(name) for name in ("rtol", "atol") if name in options}
    model = node_model(op_type, inputs, attributes, **options)
    check_model(model, feeds_of(model, inputs), expected=expected, **tolerances)


def check_model(model, feeds, *, expected="reference", rtol=1e-4, atol=1e-6):
    if isinstance(expected, str):
        by_reference = {"reference": True, "onnxruntime": False}[expected]
        oracle = (
            partial(ReferenceEvaluator(model).run, None)
            if by_reference
            else open_plain_oracle(model)
        )
        with np.errstate(all="ignore"):
            expected = oracle(feeds)
    expected = [np.asarray(each) if isinstance(each, np.generic) else each for each in expected]
    tuning = None
    for isa, threads in [*((isa, 1) for isa in available_isas()), (None, 3)]:
        plan = Plan(model, threads=threads, isa=isa, tuning=tuning if threads > 1 else None)
        difference = compare_outputs(plan.run(feeds), expected, rtol, atol)
        assert difference is None, f"{difference} (isa {isa}, {threads} threads)"
        tuning = tuning or eager_tuning(plan.kernels_used())
