"""Control flow, sequences and optionals."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from onnx_light.cases.builtin.declare import ModelCase, NodeCase, node
from onnx_light.cases.builtin.inputs import Input, uniform
from onnx_light.cases.builtin.models import graph_model
from onnx_light.cases.case import Value

__all__ = ["CASES"]

_Shape = tuple[int, ...]
_Built = tuple[onnx.ModelProto, dict[str, Value]]
_SCALARS = {"trip": TensorProto.INT64, "go": TensorProto.BOOL, "again": TensorProto.BOOL}


def _body(
    steps: Mapping[str, Sequence[str]], inputs: Sequence[str], shape: _Shape | None
) -> onnx.GraphProto:
    """`steps` maps each output to its operator and arguments."""

    def typed(name: str) -> onnx.ValueInfoProto:
        if name in _SCALARS:
            return helper.make_tensor_value_info(name, _SCALARS[name], ())
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

    nodes = [helper.make_node(step[0], step[1:], [name]) for name, step in steps.items()]
    return helper.make_graph(nodes, "body", list(map(typed, inputs)), list(map(typed, steps)))


def _if(rng: np.random.Generator) -> _Built:
    feeds = {"cond": np.array(False), "x": uniform(3, 4)(rng)}
    choice = helper.make_node(
        "If",
        ["cond"],
        ["y"],
        then_branch=_body({"magnitude": ("Abs", "x")}, [], (3, 4)),
        else_branch=_body({"twice": ("Add", "x", "x")}, [], (3, 4)),
    )
    return graph_model([choice], feeds, ["y"]), feeds


def _running_sums(start: np.ndarray, terms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    sums = np.cumsum(np.concatenate([start[None], terms]), axis=0)[1:]
    return sums[-1], sums


_SUMMING = {"sum": ("Add", "total", "term"), "seen": ("Identity", "sum")}


def _loop(name: str, trips: int, width: int, *, benchmark: bool = False) -> ModelCase:
    def build(rng: np.random.Generator) -> _Built:
        feeds = {"trips": np.array(trips), "cond": np.array(True)}
        feeds |= {"start": uniform(width)(rng), "term": uniform(width)(rng)}
        body = _body({"again": ("Identity", "go"), **_SUMMING}, ["trip", "go", "total"], (width,))
        loop = helper.make_node("Loop", ["trips", "cond", "start"], ["y", "sums"], body=body)
        return graph_model([loop], feeds, ["y", "sums"]), feeds

    return ModelCase(
        name=name,
        benchmark=benchmark,
        operators=("Loop", "Add", "Identity"),
        kind="node",
        build=build,
        oracle=lambda _, __, start, term: _running_sums(start, np.tile(term, (trips, 1))),
    )


def _scan(length: int, width: int, **options: Any) -> NodeCase:
    return node(
        "Scan",
        {"start": uniform(width), "terms": uniform(length, width)},
        {"num_scan_inputs": 1, "body": partial(_body, _SUMMING, ["total", "term"], (width,))},
        outputs=2,
        oracle=_running_sums,
        **options,
    )


def _copying_body(copies: Mapping[str, str], inputs: Sequence[str]) -> onnx.GraphProto:
    """It declares no types, so calibration can run it on any."""
    nodes = [helper.make_node("Identity", [source], [name]) for name, source in copies.items()]
    untyped = helper.make_empty_tensor_value_info
    return helper.make_graph(nodes, "body", list(map(untyped, inputs)), list(map(untyped, copies)))


def _stacking_cases(trips: int, width: int) -> list[NodeCase]:
    """Wide rows, whose stacking is the only work that Loop and Scan themselves can split."""
    repeat = {"again": "go", "kept": "row", "seen": "row"}
    return [
        node(
            "Loop",
            {"trips": trips, "cond": np.array(True), "start": uniform(width)},
            {"body": partial(_copying_body, repeat, ["trip", "go", "row"])},
            outputs=2,
            variant="wide",
            benchmark=True,
            oracle=lambda _, __, row: (row, np.tile(row, (trips, 1))),
        ),
        node(
            "Scan",
            {"rows": uniform(trips, width)},
            {"num_scan_inputs": 1, "body": partial(_copying_body, {"seen": "row"}, ["row"])},
            variant="wide",
            benchmark=True,
            oracle=lambda rows: rows,
        ),
    ]


def _sequence(length: int, *shape: int) -> Input:
    return lambda rng: [uniform(*shape)(rng) for _ in range(length)]


def _sequence_map(length: int, width: int, **options: Any) -> NodeCase:
    return node(
        "SequenceMap",
        {"sequence": _sequence(length, width), "bias": uniform(width)},
        {"body": partial(_body, {"sum": ("Add", "item", "term")}, ["item", "term"], None)},
        oracle=lambda sequence, bias: [item + bias for item in sequence],
        **options,
    )


def _optional(reader: str) -> ModelCase:
    def build(rng: np.random.Generator) -> _Built:
        feeds = {"x": uniform(2, 3)(rng)}
        nodes = [
            helper.make_node("Optional", ["x"], ["maybe"]),
            helper.make_node(reader, ["maybe"], ["y"]),
        ]
        return graph_model(nodes, feeds, ["y"]), feeds

    return ModelCase(
        name=f"test_cc_{reader.lower()}",
        operators=("Optional", reader),
        build=build,
        oracle=lambda x: x if reader == "OptionalGetElement" else np.array(True),
    )


def _optional_output(rng: np.random.Generator) -> _Built:
    feeds = {"x": uniform(2, 3)(rng)}
    model = graph_model([helper.make_node("Optional", ["x"], ["y"])], feeds, ["y"])
    model.graph.output[0].type.optional_type.elem_type.CopyFrom(model.graph.input[0].type)
    return model, feeds


_X = uniform(2, 3)
_THREE = _sequence(3, 2, 3)

_TESTS = [
    ModelCase(name="test_cc_if", operators=("If", "Abs", "Add"), kind="node", build=_if),
    _loop("test_cc_loop", 4, 3),
    _scan(4, 3),
    node("SequenceEmpty", {}),
    node("SequenceConstruct", {"a": _X, "b": uniform(4)}),
    node("SequenceLength", {"sequence": _THREE}),
    node("SequenceAt", {"sequence": _THREE, "position": -2}),
    node(
        "SequenceInsert",
        {"sequence": _THREE, "tensor": _X, "position": 1},
        oracle=lambda items, tensor, _: [items[0], tensor, *items[1:]],
    ),
    node("SequenceErase", {"sequence": _THREE, "position": 0}),
    _sequence_map(3, 4),
    node("SplitToSequence", {"input": uniform(3, 7), "split": 3}, {"axis": 1}),
    node("ConcatFromSequence", {"sequence": _THREE}, {"axis": 1, "new_axis": 1}),
    ModelCase(
        name="test_cc_optional",
        operators=("Optional",),
        kind="node",
        build=_optional_output,
        oracle=lambda x: x,
    ),
    _optional("OptionalHasElement"),
    _optional("OptionalGetElement"),
]

_BENCHMARKS = [
    *_stacking_cases(4, 2**20),
    _loop("test_cc_loop_benchmark", 2048, 512, benchmark=True),
    _scan(2048, 512, benchmark=True),
    _sequence_map(256, 4096, benchmark=True),
    node("SplitToSequence", {"x": uniform(2048, 2048), "split": 128}, {"axis": 1}, benchmark=True),
    node("ConcatFromSequence", {"sequence": _sequence(16, 2048, 128)}, {"axis": 1}, benchmark=True),
]

CASES = _TESTS + _BENCHMARKS
