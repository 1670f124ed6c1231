"""`onnx-light kernel`."""

from pathlib import Path
from typing import Annotated

from onnx_light.cli.options import Json, Plugins, option
from onnx_light.errors import UsageError

__all__ = ["kernel"]

_SCHEMA, _CHANGE, _TUNE, _WHERE = "Look", "Change the cache", "With --tune", "Whose values"


def kernel(
    list_kernels: Annotated[
        bool, option(_SCHEMA, "--list", None, "Every kernel, by its parameters.")
    ] = False,
    name: Annotated[
        str | None, option(_SCHEMA, "--kernel", "NAME", "A kernel's schemas and active values.")
    ] = None,
    dtype: Annotated[
        str | None, option(_SCHEMA, "--dtype", "TYPE", "Only this type: a name or a number.")
    ] = None,
    impl: Annotated[
        str | None, option(_SCHEMA, "--impl", "NAME", "Only this one: portable, or a plug-in's.")
    ] = None,
    tune: Annotated[
        bool, option(_CHANGE, "--tune", None, "Calibrate, and persist a confirmed gain.")
    ] = False,
    assignments: Annotated[
        list[str] | None,
        option(_CHANGE, "--set", "NAME=V", "Persist a value by hand. Repeatable."),
    ] = None,
    run: Annotated[
        str | None,
        option(_CHANGE, "--import", "RUN", "Persist the confirmed winners of a run or .json."),
    ] = None,
    clear_cache: Annotated[
        bool, option(_CHANGE, "--clear-cache", None, "Remove the cache, or --kernel's entries.")
    ] = False,
    parameter: Annotated[
        list[str] | None,
        option(_TUNE, "--parameter", "NAME=V,…", "As in backend. Default: the schema's ranges."),
    ] = None,
    criterion: Annotated[
        str | None,
        option(_TUNE, "--criterion", "NAME", "As in backend. Default: average-speedup."),
    ] = None,
    noise_floor: Annotated[
        float | None, option(_TUNE, "--noise-floor", "PCT", "No gain is below this. Default: 2.")
    ] = None,
    maximum_duration_ms: Annotated[
        int | None,
        option(_TUNE, "--maximum-duration-ms", "N", "For all types. Default: 20000 for each."),
    ] = None,
    threads: Annotated[
        int | None, option(_WHERE, "--threads", "N", "The thread count. Default: all cores.")
    ] = None,
    isa: Annotated[
        str | None, option(_WHERE, "--isa", "NAME", "The instruction set. Default: the best.")
    ] = None,
    cache: Annotated[
        Path | None, option(_WHERE, "--cache", "FILE", "Another cache file than the usual one.")
    ] = None,
    plugin: Plugins = None,
    as_json: Json = False,
) -> None:
    """Show kernels and their tuning values; calibrate, set, import or clear those.

    \b
    Examples:
      onnx-light kernel --list
      onnx-light kernel --kernel Gemm --dtype FLOAT
      onnx-light kernel --kernel Not --tune
      onnx-light kernel --kernel Not --set parallel.minimum_elements=32768
      onnx-light kernel --import run.json
    """
    action = _choose_action(
        {
            "--list": list_kernels,
            "--tune": tune or None,
            "--set": assignments,
            "--import": run,
            "--clear-cache": clear_cache,
        },
        {
            "--kernel": name,
            "--dtype": dtype,
            "--impl": impl,
            "--threads": threads,
            "--isa": isa,
            "--parameter": parameter or None,
            "--criterion": criterion,
            "--noise-floor": noise_floor,
            "--maximum-duration-ms": maximum_duration_ms,
        },
    )
    from onnx_light.cli import kernel_actions as actions
    from onnx_light.runtime.registry import declaring

    subject = actions.Subject(name or "", dtype, impl, threads, isa, cache).with_plugins(
        plugin or []
    )
    with declaring(subject.declared):
        match action:
            case "--list":
                result = actions.list_kernels()
            case "--tune":
                settings = actions.TuneSettings(
                    parameter or [], criterion, noise_floor, maximum_duration_ms
                )
                result = actions.tune(subject, settings)
            case "--set":
                result = actions.set_values(subject, assignments or [])
            case "--import":
                result = actions.import_run(run or "", cache)
            case "--clear-cache":
                result = actions.clear_cache(subject)
            case _:
                result = actions.show(subject)
    result.deliver(as_json)


_OF_SUBJECT = ("--kernel", "--dtype", "--impl", "--threads", "--isa")
_OF_TUNING = ("--parameter", "--criterion", "--noise-floor", "--maximum-duration-ms")
# The options that each action takes. With any of them it needs --kernel.
_OPTIONS = {
    "--kernel": _OF_SUBJECT,
    "--set": _OF_SUBJECT,
    "--tune": _OF_SUBJECT + _OF_TUNING,
    "--clear-cache": _OF_SUBJECT,
    "--list": (),
    "--import": (),
}


def _choose_action(actions: dict[str, object], options: dict[str, object]) -> str:
    """An option that would be ignored is refused."""
    chosen = [flag for flag, value in actions.items() if value not in (None, False, [])]
    given = [flag for flag, value in options.items() if value is not None]
    if len(chosen) > 1:
        raise UsageError(f"{' and '.join(chosen)} are separate actions. Give one at a time.")
    if not chosen and not given:
        raise UsageError("Give --list to see the kernels, or --kernel NAME; --help shows the rest.")
    action = chosen[0] if chosen else "--kernel"
    for flag in given:
        if flag not in _OPTIONS[action]:
            fix = "Add --tune." if flag in _OF_TUNING and not chosen else "Leave one of them out."
            raise UsageError(f"{flag} does not go with {action} alone. {fix}")
    needs_kernel = [action] if action in ("--tune", "--set") else given
    if needs_kernel and not str(options["--kernel"] or "").strip():
        raise UsageError(f"{needs_kernel[0]} needs a kernel. Add --kernel NAME; --list shows them.")
    return action
