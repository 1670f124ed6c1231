"""The kernels and their tuning schemas, as the C++ registrations declare them."""

from dataclasses import dataclass
from functools import cache

from onnx_light.cases.protos import kernel_name
from onnx_light.errors import UsageError
from onnx_light.runtime.native import native

__all__ = [
    "INTERNAL_DOMAIN",
    "KernelInfo",
    "Registration",
    "TuningParameter",
    "TuningSchema",
    "available_isas",
    "find_registration",
    "kernel_name",
    "kernels",
    "resolve_isa",
    "tuning_schemas",
]

# Of the operators that only graph rewrites create.
INTERNAL_DOMAIN = "onnx_light"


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


@dataclass(frozen=True)
class Registration:
    """A kernel over one range of opsets."""

    first_opset: int
    last_opset: int
    element_types: tuple[str, ...]
    # The input whose element type selects the code and the tuning values; -1 for the output.
    key_input: int


@dataclass(frozen=True)
class KernelInfo:
    # Unique: it starts with the domain, unless that is one of ONNX's own.
    name: str
    domain: str
    op_type: str
    implementation: str
    registrations: tuple[Registration, ...]

    @property
    def element_types(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(t for each in self.registrations for t in each.element_types))


def kernels() -> list[KernelInfo]:
    """By name."""
    return list(_kernels_by_operator().values())


def find_registration(domain: str, op_type: str, opset: int) -> Registration | None:
    kernel = _kernels_by_operator().get((domain, op_type))
    ranges = kernel.registrations if kernel else ()
    return next((each for each in ranges if each.first_opset <= opset <= each.last_opset), None)


@cache
def tuning_schemas() -> list[TuningSchema]:
    """One for each tunable kernel and element type."""
    schemas = {}
    for op_type, domain, _, _, types, _, implementation, version, parameters in _declarations():
        name = kernel_name(domain, op_type)
        for index, element_type in enumerate(types if parameters else ()):
            of_type = tuple(
                TuningParameter(parameter, defaults[index], minimum, maximum)
                for parameter, defaults, minimum, maximum in parameters
            )
            schema = TuningSchema(name, element_type, implementation, version, of_type)
            schemas[name, element_type] = schema
    return list(schemas.values())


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


def _declarations() -> list[tuple]:
    return sorted(native.kernels(), key=lambda declaration: declaration[:3])


@cache
def _kernels_by_operator() -> dict[tuple[str, str], KernelInfo]:
    found: dict[tuple[str, str], KernelInfo] = {}
    for name, domain, first, last, types, key_input, implementation, *_ in _declarations():
        earlier = found[domain, name].registrations if (domain, name) in found else ()
        registrations = (*earlier, Registration(first, last, tuple(types), key_input))
        found[domain, name] = KernelInfo(
            kernel_name(domain, name), domain, name, implementation, registrations
        )
    return found
