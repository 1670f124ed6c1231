"""The kernels and their tuning schemas, as the C++ registrations declare them."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

from onnx import TensorProto

from onnx_light.cases.protos import kernel_name
from onnx_light.errors import UsageError
from onnx_light.records.plugin import BUILT_IN, PluginKernel, tuning_name
from onnx_light.runtime.native import native

__all__ = [
    "INTERNAL_DOMAIN",
    "KernelInfo",
    "Registration",
    "TuningParameter",
    "TuningSchema",
    "available_isas",
    "declaring",
    "find_registration",
    "kernel_name",
    "kernels",
    "pass_names",
    "plugin_schemas",
    "resolve_isa",
    "tuning_schemas",
]

# Of the operators that only graph rewrites create.
INTERNAL_DOMAIN = "onnx_light"

_declared: ContextVar[tuple[PluginKernel, ...]] = ContextVar("declared", default=())


@dataclass(frozen=True)
class TuningParameter:
    name: str
    default: int
    minimum: int
    maximum: int


@dataclass(frozen=True)
class TuningSchema:
    kernel: str
    element_type: str
    implementation: str
    version: int
    parameters: tuple[TuningParameter, ...]
    domain: str = ""
    # The C++ file that registers the kernel, or the hash of a plug-in's.
    source: str = ""

    @property
    def key(self) -> tuple[str, str]:
        """Of its values, in a plan's tuning."""
        return tuning_name(self.kernel, self.implementation, self.source), self.element_type


@dataclass(frozen=True)
class Registration:
    """A kernel over one range of opsets."""

    first_opset: int
    last_opset: int
    element_types: tuple[str, ...]
    # The input whose element type selects the code and the tuning values; -1 for the output.
    key_input: int

    @cached_property
    def type_numbers(self) -> frozenset[int]:
        numbers = dict(TensorProto.DataType.items())
        return frozenset(numbers[name] for name in self.element_types if name in numbers)


@dataclass(frozen=True)
class KernelInfo:
    # Unique: it starts with the domain, unless that is one of ONNX's own.
    name: str
    domain: str
    op_type: str
    implementation: str
    registrations: tuple[Registration, ...]
    source: str

    @property
    def element_types(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(t for each in self.registrations for t in each.element_types))


@contextmanager
def declaring(plugins: Iterable[PluginKernel]) -> Iterator[None]:
    """Within it, these kernels are listed and found beside ours. None of their code is loaded."""
    token = _declared.set(tuple(plugins))
    try:
        yield
    finally:
        _declared.reset(token)


def kernels() -> list[KernelInfo]:
    """Ours by name, and then the declared ones."""
    found = {(each.name, BUILT_IN): each for each in _kernels_by_operator().values()}
    for each in _declared.get():
        key = each.kernel, each.implementation
        registration = Registration(
            each.first_opset, each.last_opset, each.element_types, each.key_input
        )
        ranges = (*(found[key].registrations if key in found else ()), registration)
        found[key] = KernelInfo(
            each.kernel, each.domain, each.op_type, each.implementation, ranges, each.source
        )
    return list(found.values())


def tuning_schemas() -> list[TuningSchema]:
    """One for each tunable kernel, implementation and element type."""
    return [*_own_schemas(), *plugin_schemas(_declared.get())]


def plugin_schemas(plugins: Iterable[PluginKernel]) -> list[TuningSchema]:
    schemas = (
        TuningSchema(
            kernel=each.kernel,
            element_type=element_type,
            implementation=each.implementation,
            version=1,
            parameters=tuple(
                TuningParameter(name, *rest) for name, rest in each.parameters.items()
            ),
            domain=each.domain,
            source=each.source,
        )
        for each in plugins
        for element_type in each.element_types
        if each.parameters
    )
    return list({schema.key: schema for schema in schemas}.values())


@cache
def find_registration(domain: str, op_type: str, opset: int) -> Registration | None:
    kernel = _kernels_by_operator().get((domain, op_type))
    ranges = kernel.registrations if kernel else ()
    return next((each for each in ranges if each.first_opset <= opset <= each.last_opset), None)


@cache
def _own_schemas() -> list[TuningSchema]:
    schemas = {}
    for kernel in _declarations():
        name = kernel_name(kernel["domain"], kernel["op_type"])
        for index, element_type in enumerate(kernel["element_types"]):
            if parameters := tuple(
                TuningParameter(p["name"], p["defaults"][index], p["minimum"], p["maximum"])
                for p in kernel["parameters"]
            ):
                schemas[name, element_type] = TuningSchema(
                    kernel=name,
                    element_type=element_type,
                    implementation=kernel["implementation"],
                    version=kernel["version"],
                    parameters=parameters,
                    domain=kernel["domain"],
                    source=kernel["source"],
                )
    return list(schemas.values())


@cache
def pass_names() -> tuple[str, ...]:
    """The graph passes, in the order of their stages."""
    return tuple(dict.fromkeys(native.passes()))


def available_isas() -> list[str]:
    """Those that this CPU runs, narrowest first."""
    return native.available_isas()


def resolve_isa(name: str | None) -> str:
    """The instruction set to run on this host: the one named, or its best."""
    available = available_isas()
    wanted = (name or "best").strip().lower()
    if wanted == "best":
        return available[-1]
    if wanted not in available:
        raise UsageError(f"This CPU cannot run --isa {name}. Choose from {', '.join(available)}.")
    return wanted


@cache
def _declarations() -> list[dict[str, Any]]:
    """Less the fused forms that go by another kernel's name."""
    own = [kernel for kernel in native.kernels() if not kernel["is_tuned_as_another"]]
    return sorted(own, key=lambda k: (k["op_type"], k["domain"], k["first_opset"]))


@cache
def _kernels_by_operator() -> dict[tuple[str, str], KernelInfo]:
    found: dict[tuple[str, str], KernelInfo] = {}
    for kernel in _declarations():
        key = domain, op_type = kernel["domain"], kernel["op_type"]
        registration = Registration(
            first_opset=kernel["first_opset"],
            last_opset=kernel["last_opset"],
            element_types=tuple(kernel["element_types"]),
            key_input=kernel["key_input"],
        )
        found[key] = KernelInfo(
            name=kernel_name(domain, op_type),
            domain=domain,
            op_type=op_type,
            implementation=kernel["implementation"],
            registrations=(*(found[key].registrations if key in found else ()), registration),
            source=kernel["source"],
        )
    return found
