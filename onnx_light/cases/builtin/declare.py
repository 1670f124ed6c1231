"""Declaring built-in cases: one call for each."""

import hashlib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeVar

import numpy as np
import onnx

from onnx_light.cases.builtin.inputs import Input, generate
from onnx_light.cases.builtin.models import declare_outputs, node_model
from onnx_light.cases.case import ONNX_TOLERANCE, Case, DataSet, Tolerance, Value
from onnx_light.cases.layout import CaseError
from onnx_light.cases.protos import kernel_name

__all__ = [
    "ELEMENTWISE_SIZE",
    "LADDER",
    "BuiltinCase",
    "ModelCase",
    "NodeCase",
    "ladder",
    "node",
    "sized",
]

ELEMENTWISE_SIZE = 4_194_304
# Sizes that stay in the caches, and put cases on both sides of a parallel threshold.
LADDER = (4_096, 24_576, 98_304, 524_288)
# 128 MiB of float32, more than a core's share of any cache.
_OUT_OF_CACHE = 8 * ELEMENTWISE_SIZE

_Built = tuple[onnx.ModelProto, dict[str, Value]]


@dataclass(frozen=True, kw_only=True)
class BuiltinCase:
    name: str
    operators: tuple[str, ...]
    kind: Literal["node", "model"] = "node"
    tag: str = ""
    benchmark: bool = False
    # Named dimensions with their usual sizes, and what declares the case at others: see `sized`.
    dims: Mapping[str, int] = field(default_factory=dict)
    declare: Callable[..., "BuiltinCase"] | None = None
    # From the inputs, in order, to the output or a tuple of them. Default: onnx's reference.
    oracle: Callable[..., Any] | None = None
    rtol: float = ONNX_TOLERANCE.rtol
    atol: float = ONNX_TOLERANCE.atol
    # Judge each output at its own scale, in place of `rtol` and `atol`.
    own_scale: bool = False

    @property
    def tolerance(self) -> Tolerance | None:
        return None if self.own_scale else Tolerance(self.rtol, self.atol)

    def at(self, dims: Mapping[str, int]) -> "BuiltinCase":
        """The case with these of its dimensions changed."""
        if unknown := dims.keys() - self.dims.keys():
            raise CaseError(f"In this build {self.name} has no dimension {min(unknown)}.")
        return self.declare(**{**self.dims, **dims}) if dims and self.declare else self

    def materialize(self, seed: int = 0) -> Case:
        model, values = self._build(self._generator(seed))
        feeds = _feeds(model, values)
        with np.errstate(all="ignore"):
            expected = self._expect(model, values, feeds)
        model.graph.name = self.name
        declare_outputs(model, expected)
        return Case(self.name, model, [DataSet(feeds, expected)], self.tolerance)

    def inputs_for(self, seed: int = 0) -> _Built:
        """The model, whose outputs have no types yet, and its feeds; the oracle is not asked."""
        model, values = self._build(self._generator(seed))
        return model, _feeds(model, values)

    def _generator(self, seed: int) -> np.random.Generator:
        digest = hashlib.sha256(f"{self.name} {seed}".encode()).digest()
        return np.random.default_rng(int.from_bytes(digest[:8]))

    def _build(self, rng: np.random.Generator) -> _Built:
        """The model, and the values that the oracle takes."""
        raise NotImplementedError

    def _expect(
        self, model: onnx.ModelProto, values: dict[str, Value], feeds: dict[str, Value]
    ) -> list[Value]:
        if self.oracle:
            result = self.oracle(*values.values())
            outputs = result if isinstance(result, tuple) else (result,)
        else:
            from onnx.reference import ReferenceEvaluator

            outputs = tuple(ReferenceEvaluator(model).run(None, feeds))
        return [np.asarray(each) if isinstance(each, np.generic) else each for each in outputs]


def _feeds(model: onnx.ModelProto, values: dict[str, Value]) -> dict[str, Value]:
    return {each.name: values[each.name] for each in model.graph.input}


@dataclass(frozen=True, kw_only=True)
class NodeCase(BuiltinCase):
    op_type: str
    inputs: Mapping[str, Input | None]
    attributes: Mapping[str, Any] = field(default_factory=dict)
    constants: Collection[str] = ()
    outputs: int | Sequence[str] = 1
    opset: int | None = None

    def _build(self, rng: np.random.Generator) -> _Built:
        values = {n: None if v is None else generate(v, rng) for n, v in self.inputs.items()}
        literals = [name for name, described in self.inputs.items() if not callable(described)]
        model = node_model(
            self.op_type,
            values,
            self.attributes,
            constants={*self.constants, *literals},
            outputs=self.outputs,
            opset=self.opset,
            domain=self.tag,
        )
        return model, values


@dataclass(frozen=True, kw_only=True)
class ModelCase(BuiltinCase):
    """Any graph. `build` gives the model, whose outputs need no types, and its feeds."""

    build: Callable[[np.random.Generator], _Built]
    kind: Literal["node", "model"] = "model"

    def _build(self, rng: np.random.Generator) -> _Built:
        return self.build(rng)


def node(
    op_type: str,
    inputs: Mapping[str, Input | None],
    attributes: Mapping[str, Any] | None = None,
    *,
    variant: str = "",
    benchmark: bool = False,
    big: bool = False,
    dtype: str = "",
    domain: str = "",
    **options: Any,
) -> NodeCase:
    """One operator, named `test_cc_<op>[_variant][_big][_benchmark][_dtype]`.

    An input that is None is omitted. `options` are the fields of NodeCase: `constants` (generated
    inputs that become initialisers), `outputs`, `opset`, `oracle`, `rtol`, `atol` and
    `own_scale`.
    """
    parts = ("test_cc", op_type, variant, "big" * big, "benchmark" * (benchmark or big), dtype)
    return NodeCase(
        name="_".join(filter(None, parts)).lower(),
        op_type=op_type,
        operators=(kernel_name(domain, op_type),),
        benchmark=benchmark or big,
        tag=domain,
        inputs=inputs,
        attributes=attributes or {},
        **options,
    )


_Declared = TypeVar("_Declared", bound=BuiltinCase)


def sized(declare: Callable[..., _Declared], **dims: int) -> _Declared:
    """A case whose dimensions --dim can set. `declare` takes them by name; `dims` are the usual.

    Its oracle and its tolerance must hold for any sizes of 1 or more.
    """
    return replace(declare(**dims), dims=dims, declare=declare)


def ladder(
    op_type: str,
    inputs: Callable[[int], Mapping[str, Input | None]],
    attributes: Mapping[str, Any] | None = None,
    **options: Any,
) -> list[NodeCase]:
    """An elementwise operator's benchmark cases; `inputs` gets the number of elements."""

    def case(n: int, **naming: Any) -> NodeCase:
        return node(op_type, inputs(n), attributes, benchmark=True, **naming, **options)

    smaller = (case(size, variant=f"n{size}") for size in LADDER)
    return [sized(case, n=ELEMENTWISE_SIZE), *smaller, case(_OUT_OF_CACHE, big=True)]
