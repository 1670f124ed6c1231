"""The parameter sets of a sweep: a kernel's values with --kernel, or else the subject's options."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod

from onnx_light.errors import UsageError
from onnx_light.records.cpu import schema_key
from onnx_light.records.run import RunOptions
from onnx_light.records.task import DEFAULT, Axes, KernelValues, Parameters, TunedKernel
from onnx_light.runtime.registry import TuningSchema
from onnx_light.runtime.schemas import check_value, default_values, find_parameter, find_schema
from onnx_light.sweep.runtime_options import Inspected
from onnx_light.sweep.values import MOST_VALUES, parse_parameters, parse_value

__all__ = [
    "OptionRequest",
    "TuningRequest",
    "kernel_axes",
    "parse_assignments",
    "parse_axes",
    "read_tuning",
]


@dataclass(frozen=True)
class TuningRequest:
    schema: TuningSchema
    # The values to try besides `default`, by parameter, in the order given.
    axes: dict[str, tuple[int, ...]]

    @property
    def tuned(self) -> TunedKernel:
        return TunedKernel(self.schema.kernel, self.schema.element_type, self.schema.implementation)

    def sets(self, cache: Mapping[str, KernelValues]) -> tuple[Parameters, ...]:
        """`cache` holds a host's tuned values, by `schema_key`."""
        cached = cache.get(schema_key(*self.schema.key), {})
        return _product(self.axes, default_values(self.schema) | cached)


@dataclass(frozen=True)
class OptionRequest:
    defaults: Parameters
    axes: Axes
    tuned = None

    def sets(self, cache: Mapping[str, KernelValues]) -> tuple[Parameters, ...]:
        return _product(self.axes, self.defaults)


def read_tuning(options: RunOptions, subject: Inspected) -> TuningRequest | OptionRequest | None:
    """None means that the run is not tuned."""
    if options.kernel is None:
        if options.dtype is not None or options.impl is not None:
            raise UsageError(
                "--dtype and --impl are for tuning a kernel: add --kernel, as in --kernel Not "
                "--dtype BOOL --parameter parallel.minimum_elements=default,16384."
            )
        axes: Axes = {}
        for given, values in options.parameters.items():
            name = subject.find(given)
            axes[name] = tuple(subject.check(name, value) for value in values)
        return OptionRequest({name: subject.default(name) for name in axes}, axes) if axes else None
    if not options.runtime.is_ours:
        raise UsageError(
            f"--kernel names one of our kernels, and the subject is {options.runtime.label}. "
            "Drop it, to tune that runtime's own options with --parameter."
        )
    schema = find_schema(options.kernel, options.dtype, options.impl)
    if not options.parameters:
        names = ", ".join(default_values(schema))
        raise UsageError(
            f"--kernel needs values to compare: add --parameter NAME=default,V,... for one of"
            f" {names}. To choose cases by operator, use --regex."
        )
    return TuningRequest(schema, kernel_axes(schema, options.parameters))


def parse_axes(schema: TuningSchema, texts: Iterable[str]) -> dict[str, tuple[int, ...]]:
    """The distinct, valid values of each NAME=V,... other than `default`."""
    return kernel_axes(schema, parse_parameters(texts))


def parse_assignments(schema: TuningSchema, texts: Iterable[str]) -> KernelValues:
    """One value for each NAME=V; here `default` is the compiled default."""
    values: KernelValues = {}
    for text in texts:
        name, _, listed = text.partition("=")
        value = parse_value(listed)
        if isinstance(value, str) and value.lower() != DEFAULT:
            raise UsageError(f"Cannot set {text!r}. Write NAME=V, with one integer or `default`.")
        parameter = find_parameter(schema, name)
        if parameter.name in values:
            raise UsageError(f"{parameter.name} is set twice. Give it one value.")
        values[parameter.name] = value if isinstance(value, int) else parameter.default
    return values


def kernel_axes(schema: TuningSchema, axes: Axes) -> dict[str, tuple[int, ...]]:
    pairs = [(find_parameter(schema, name), values) for name, values in axes.items()]
    return {each.name: tuple(check_value(each, v) for v in values) for each, values in pairs}


def _product(
    axes: Mapping[str, Sequence[int | str]], defaults: Mapping[str, int | str]
) -> tuple[Parameters, ...]:
    """The baseline comes first."""
    lists = [dict.fromkeys((defaults[name], *values)) for name, values in axes.items()]
    lengths = list(map(len, lists))
    if prod(lengths) > MOST_VALUES:
        raise UsageError(
            f"Too many parameter sets: {' × '.join(map(str, lengths))} values make"
            f" {prod(lengths):,}, and the limit is {MOST_VALUES:,}. List fewer values."
        )
    return tuple(dict(zip(axes, values, strict=True)) for values in product(*lists))
