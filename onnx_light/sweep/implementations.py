"""The sets of a sweep over a kernel's implementations, and over their parameters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from onnx_light.errors import UsageError, did_you_mean
from onnx_light.records.plugin import BUILT_IN, IMPLEMENTATION, PluginKernel
from onnx_light.records.run import CaseQuery, RunOptions
from onnx_light.records.task import DEFAULT, CaseRef, KernelValues, Parameters, TunedKernel
from onnx_light.runtime import registry
from onnx_light.runtime.schemas import element_type_name, find_kernel, find_schemas
from onnx_light.sweep.parameters import TuningRequest, kernel_axes

__all__ = ["ImplementationRequest", "read_implementations"]


@dataclass(frozen=True)
class ImplementationRequest:
    tuned: TunedKernel
    # The baseline's first. None for one that has none of the swept parameters.
    sweeps: dict[str, TuningRequest | None]

    def sets(self, cache: Mapping[str, KernelValues]) -> tuple[Parameters, ...]:
        own = [
            {IMPLEMENTATION: name, **values}
            for name, sweep in self.sweeps.items()
            for values in (sweep.sets(cache) if sweep else ({},))
        ]
        unset = dict.fromkeys((name for values in own for name in values), DEFAULT)
        return tuple({**unset, **values} for values in own)

    def narrowed(self, cases: Sequence[CaseRef], query: CaseQuery) -> tuple[CaseRef, ...]:
        """Unless the user chose the cases, only the kernel's own are worth measuring."""
        if query.regex or query.paths:
            return tuple(cases)
        kernel = self.tuned.kernel
        if own := [case for case in cases if case.kind == "node" and kernel in case.operators]:
            return tuple(own)
        raise UsageError(f"No built-in case has {kernel}. Give a model that does, with --cases.")


def read_implementations(
    options: RunOptions, declared: Sequence[PluginKernel] | None
) -> ImplementationRequest:
    """`declared` is None where the plug-ins could not be asked; their rows will say why."""
    given = [name for text in (options.impl or "").split(",") if (name := text.strip())]
    with registry.declaring(declared or ()):
        kernel = _kernel(options.kernel or "", is_known=declared is not None)
        offered = {
            k.implementation: k.element_types for k in registry.kernels() if k.name == kernel
        }
        names = [_spelt(name, offered, kernel, declared is not None) for name in given]
        own = [name for name in offered if name != BUILT_IN]
        names = list(dict.fromkeys(names or (own if options.parameters and own else offered)))
        element_type = _element_type(options.dtype, {name: offered.get(name) for name in names})
        sweeps = {name: _sweep(kernel, element_type, name, options) for name in names}
    swept = {name.casefold() for sweep in sweeps.values() if sweep for name in sweep.axes}
    for name in options.parameters if declared is not None else ():
        if name.casefold() not in swept:
            known = [p for each in declared or () if each.kernel == kernel for p in each.parameters]
            raise UsageError(
                f"Unknown parameter {name!r} of {' or '.join(names)}.{did_you_mean(name, known)} "
                f"The plug-ins' {kernel} has {', '.join(known) or 'none'}."
            )
    among_others = any(each.kernel != kernel for each in declared or ())
    tuned = TunedKernel(kernel, element_type, ",".join(names), among_others)
    return ImplementationRequest(tuned, sweeps)


def _kernel(name: str, *, is_known: bool) -> str:
    try:
        return find_kernel(name)
    except UsageError:
        if is_known:
            raise
        return name


def _spelt(name: str, offered: Mapping[str, object], kernel: str, is_known: bool) -> str:
    found = [each for each in offered if each.casefold() == name.casefold()]
    if not found and is_known:
        raise UsageError(
            f"Unknown implementation {name!r}. {kernel} has {', '.join(offered)}; "
            "--plugin adds others."
        )
    return found[0] if found else name


def _element_type(given: str | None, types: Mapping[str, Sequence[str] | None]) -> str:
    known = {name: each for name, each in types.items() if each}
    shared = [t for t in next(iter(known.values()), ()) if all(t in e for e in known.values())]
    if given is None and (len(shared) == 1 or len(known) < len(types)):
        return shared[0] if len(shared) == 1 else "FLOAT"
    name = None if given is None else element_type_name(given)
    if name is None or (known and name not in shared):
        raise UsageError(
            f"Give a --dtype that {' and '.join(types)} can run: {', '.join(shared) or 'none'}."
        )
    return name


def _sweep(kernel: str, element_type: str, name: str, options: RunOptions) -> TuningRequest | None:
    for schema in find_schemas():
        if (schema.kernel, schema.element_type, schema.implementation) == (
            kernel,
            element_type,
            name,
        ):
            own = {parameter.name.casefold() for parameter in schema.parameters}
            axes = {n: values for n, values in options.parameters.items() if n.casefold() in own}
            return TuningRequest(schema, kernel_axes(schema, axes)) if axes else None
    return None
