"""Finds tuning schemas by the names that users give, and checks values against them."""

from collections.abc import Iterable, Mapping
from numbers import Integral

from onnx import TensorProto

from onnx_light.errors import UsageError, did_you_mean
from onnx_light.records.plugin import BUILT_IN
from onnx_light.records.task import KernelValues
from onnx_light.runtime import registry
from onnx_light.runtime.registry import TuningParameter, TuningSchema

__all__ = [
    "check_value",
    "check_values",
    "default_values",
    "element_type_name",
    "find_kernel",
    "find_parameter",
    "find_schema",
    "find_schemas",
    "require_schemas",
]

_NUMPY_NAMES = {"FLOAT32": "FLOAT", "FLOAT64": "DOUBLE"}


def element_type_name(element_type: str | int) -> str:
    """ONNX's name for a type that is given by name, in any letter case, or by number."""
    names = {str(number): name for name, number in TensorProto.DataType.items() if number}
    text = str(element_type).strip().upper()
    name = (names | _NUMPY_NAMES).get(text, text)
    if name not in names.values():
        raise UsageError(
            f"Unknown dtype {element_type!r}.{did_you_mean(text, names.values())}"
            " Give an ONNX element type by name, such as FLOAT, or by number."
        )
    return name


def find_kernel(kernel: str) -> str:
    """The registered spelling of a kernel's name."""
    names = [entry.name for entry in registry.kernels()]
    if found := _spelled(kernel, names):
        return found
    # The domain may be left out where only one has the operator.
    alike = {entry.name for entry in registry.kernels() if _spelled(kernel, [entry.op_type])}
    if len(alike) == 1:
        return alike.pop()
    raise UsageError(
        f"Unknown kernel {kernel!r}.{did_you_mean(kernel, names)}"
        " `onnx-light kernel --list` shows them all."
    )


def find_schemas(
    kernel: str | None = None,
    element_type: str | int | None = None,
    implementation: str | None = None,
) -> list[TuningSchema]:
    """The schemas that match all that is given; none for a kernel that has no parameters."""
    schemas = list(registry.tuning_schemas())
    if implementation is not None:
        known = sorted({schema.implementation for schema in schemas})
        if not (found := _spelled(implementation, known)):
            raise UsageError(f"Unknown implementation {implementation!r}. Use {', '.join(known)}.")
        schemas = [schema for schema in schemas if schema.implementation == found]
    if kernel is not None:
        kernel = find_kernel(kernel)
        schemas = [schema for schema in schemas if schema.kernel == kernel]
    if element_type is None:
        return schemas
    name = element_type_name(element_type)
    of_type = [schema for schema in schemas if schema.element_type == name]
    if kernel and schemas and not of_type:
        raise UsageError(f"{kernel} has no tuning schema for {name}. {_choose_type(schemas)}")
    return of_type


def require_schemas(
    kernel: str, element_type: str | int | None, implementation: str | None = None
) -> list[TuningSchema]:
    """As `find_schemas`, but at least one."""
    if schemas := find_schemas(kernel, element_type, implementation):
        return schemas
    raise UsageError(
        f"{find_kernel(kernel)} has no tuning parameters."
        " `onnx-light kernel --list` shows which kernels have."
    )


def find_schema(
    kernel: str, element_type: str | int | None, implementation: str | None = None
) -> TuningSchema:
    """Exactly one schema, ours by default. The type may be left out where there is only one."""
    schemas = require_schemas(kernel, element_type, implementation or BUILT_IN)
    if len(schemas) > 1:
        raise UsageError(f"{schemas[0].kernel} is tuned by element type. {_choose_type(schemas)}")
    return schemas[0]


def default_values(schema: TuningSchema) -> KernelValues:
    return {parameter.name: parameter.default for parameter in schema.parameters}


def find_parameter(schema: TuningSchema, name: str) -> TuningParameter:
    by_name = {parameter.name: parameter for parameter in schema.parameters}
    if found := _spelled(name, by_name):
        return by_name[found]
    raise UsageError(
        f"Unknown parameter {name!r}.{did_you_mean(str(name), by_name)}"
        f" {schema.kernel} on {schema.element_type} has {', '.join(by_name)}."
    )


def check_value(parameter: TuningParameter, value: object) -> int:
    valid = f"from {parameter.minimum} to {parameter.maximum}"
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise UsageError(f"{parameter.name} cannot be {value!r}. Give an integer {valid}.")
    if not parameter.minimum <= int(value) <= parameter.maximum:
        raise UsageError(f"{parameter.name}={value} is out of range. Give a value {valid}.")
    return int(value)


def check_values(schema: TuningSchema, values: Mapping[str, object]) -> KernelValues:
    """Some or all of the schema's parameters, under their own spelling."""
    pairs = [(find_parameter(schema, name), value) for name, value in values.items()]
    return {parameter.name: check_value(parameter, value) for parameter, value in pairs}


def _spelled(word: str, names: Iterable[str]) -> str | None:
    folded = str(word).strip().casefold()
    return next((name for name in names if name.casefold() == folded), None)


def _choose_type(schemas: list[TuningSchema]) -> str:
    return f"Give --dtype one of {', '.join(schema.element_type for schema in schemas)}."
