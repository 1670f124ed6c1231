"""From --kernel, --dtype, --impl and --parameter to the parameter sets of a sweep."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import count, islice, product, takewhile
from math import prod

from onnx_light.analysis.criteria import check_criterion
from onnx_light.errors import UsageError
from onnx_light.records.run import RunOptions
from onnx_light.records.task import KernelValues, Parameters, TunedKernel
from onnx_light.runtime.registry import TuningParameter, TuningSchema
from onnx_light.runtime.schemas import check_value, default_values, find_parameter, find_schema

__all__ = ["MAX_SETS", "TuningRequest", "parse_assignments", "parse_axes", "parse_tuning"]

MAX_SETS = 4096

_INTEGER = r"[+-]?[0-9][0-9_]{0,39}"
_RANGE = re.compile(rf"({_INTEGER})\s*\.\.\s*({_INTEGER})\s*(?:([*+])\s*({_INTEGER}))?")
_SYNTAX = "Write NAME=default,V,..., where V is an integer or a range such as 1..8+1 or 64..4096*2."


@dataclass(frozen=True)
class TuningRequest:
    schema: TuningSchema
    # The values to try besides `default`, by parameter, in the order given.
    axes: dict[str, tuple[int, ...]]

    @property
    def tuned(self) -> TunedKernel:
        return TunedKernel(self.schema.kernel, self.schema.element_type, self.schema.implementation)

    def sets(self, cached: KernelValues) -> tuple[Parameters, ...]:
        """The Cartesian product, baseline first, where `cached` holds a host's tuned values."""
        active = default_values(self.schema) | cached
        axes = [dict.fromkeys((active[name], *values)) for name, values in self.axes.items()]
        _check_size([len(axis) for axis in axes])
        return tuple(dict(zip(self.axes, values, strict=True)) for values in product(*axes))


def parse_tuning(options: RunOptions) -> TuningRequest | None:
    """Check every tuning option. None means that the run is not tuned."""
    check_criterion(options.criterion)
    if options.kernel is None:
        _refuse_without_kernel(options)
        return None
    schema = find_schema(options.kernel, options.dtype, options.impl)
    if not options.parameters:
        names = ", ".join(default_values(schema))
        raise UsageError(
            f"--kernel needs values to compare: add --parameter NAME=default,V,... for one of"
            f" {names}. To choose cases by operator, use --regex."
        )
    return TuningRequest(schema, parse_axes(schema, options.parameters))


def parse_axes(schema: TuningSchema, texts: Iterable[str]) -> dict[str, tuple[int, ...]]:
    """The distinct, valid values of each NAME=V,... other than `default`."""
    axes: dict[str, tuple[int, ...]] = {}
    for text in texts:
        name, _, listed = text.partition("=")
        if not name.strip() or not listed.strip(", \t"):
            raise UsageError(f"The parameter {text!r} lacks a name or values. {_SYNTAX}")
        parameter = find_parameter(schema, name)
        if parameter.name in axes:
            raise UsageError(f"{parameter.name} is given twice. List its values once, with commas.")
        axes[parameter.name] = _parse_values(parameter, listed)
    _check_size([max(1, len(values)) for values in axes.values()])
    return axes


def parse_assignments(schema: TuningSchema, texts: Iterable[str]) -> KernelValues:
    """One value for each NAME=V; here `default` is the compiled default."""
    values: KernelValues = {}
    for text in texts:
        name, _, value = (part.strip() for part in text.partition("="))
        if not re.fullmatch(f"{_INTEGER}|default", value, re.IGNORECASE):
            raise UsageError(f"Cannot set {text!r}. Write NAME=V, with one integer or `default`.")
        parameter = find_parameter(schema, name)
        if parameter.name in values:
            raise UsageError(f"{parameter.name} is set twice. Give it one value.")
        values[parameter.name] = parameter.default if value.isalpha() else _integer(value)
    return values


def _refuse_without_kernel(options: RunOptions) -> None:
    given = {
        "--parameter": bool(options.parameters),
        "--dtype": options.dtype is not None,
        "--impl": options.impl is not None,
        "--search halving": options.search.strip().lower() == "halving",
    }
    for flag in filter(given.get, given):
        raise UsageError(
            f"{flag} is for tuning a kernel: add --kernel, as in --kernel Not --dtype BOOL"
            " --parameter parallel.minimum_elements=default,16384."
        )


def _parse_values(parameter: TuningParameter, listed: str) -> tuple[int, ...]:
    values: dict[int, None] = {}
    for item in filter(None, (part.strip() for part in listed.split(","))):
        if item.lower() == "default":
            continue
        for value in islice(_expand(item, parameter.name), MAX_SETS + 1):
            values[check_value(parameter, value)] = None
        if len(values) > MAX_SETS:
            raise UsageError(
                f"{parameter.name} has more than {MAX_SETS:,} values, and a sweep takes at most"
                f" {MAX_SETS:,} parameter sets. Use a larger step, or multiply, as in 64..4096*2."
            )
    return tuple(values)


def _expand(item: str, name: str) -> Iterator[int]:
    if re.fullmatch(_INTEGER, item):
        return iter([_integer(item)])
    match = _RANGE.fullmatch(item)
    if not match:
        raise UsageError(f"{item!r} is not a value for {name}. {_SYNTAX}")
    first, last, step = _integer(match[1]), _integer(match[2]), _integer(match[4] or "1")
    multiplies = match[3] == "*"
    if last < first:
        raise UsageError(f"The range {item} of {name} is empty. Put the smaller end first.")
    if step < 1 or (multiplies and (step < 2 or first < 1)):
        raise UsageError(
            f"The range {item} of {name} never advances. Add at least 1, or start above 0 and"
            " multiply by at least 2."
        )
    terms = (first * step**n if multiplies else first + step * n for n in count())
    return takewhile(lambda value: value <= last, terms)


def _integer(text: str) -> int:
    return int(text.replace("_", ""))


def _check_size(lengths: list[int]) -> None:
    if prod(lengths) > MAX_SETS:
        raise UsageError(
            f"Too many parameter sets: {' × '.join(map(str, lengths))} values make"
            f" {prod(lengths):,}, and the limit is {MAX_SETS:,}. List fewer values."
        )
