"""`onnx-light backend`."""

import time
from typing import Annotated

from onnx_light.cli.console import print_json, print_text, print_warnings
from onnx_light.cli.options import Broker, Json, KnownFailures, Outputs, Plugins, option

__all__ = ["backend"]

_CASES, _LIMITS, _TUNING = "Cases", "Limits", "Tuning"
_WHERE, _GATE, _OUTPUT = "Where to run", "Pass or fail", "Output"
_RUNTIMES = "Runtimes"
_NOT_OPTIONS = ("list_only", "as_json", "broker")


def backend(
    regex: Annotated[
        str | None,
        option(_CASES, "--regex", "R", "ECMAScript, searched in the names. Default: all cases."),
    ] = None,
    exclude: Annotated[
        str | None, option(_CASES, "--exclude", "R", "Drop the names that match.")
    ] = None,
    source: Annotated[
        str | None, option(_CASES, "--source", "builtin|node", "Only one of the two sources.")
    ] = None,
    mode: Annotated[
        str, option(_CASES, "--mode", "test|benchmark", "Correctness cases, or enlarged inputs.")
    ] = "test",
    include_big: Annotated[
        bool, option(_CASES, "--include-big", None, "Also the names that contain _big_.")
    ] = False,
    cases: Annotated[
        list[str] | None,
        option(
            _CASES,
            "--cases",
            "PATH",
            "Case folders, .onnx files or hf://OWNER/REPO/FILE.onnx. Repeatable.",
        ),
    ] = None,
    dim: Annotated[
        list[str] | None,
        option(
            _CASES,
            "--dim",
            "NAME=N,…",
            "Sizes for bare models and benchmark cases: M=1,8, N=16..512x2, "
            "or a,b=1,8 to tie two. Repeat it for a product.",
        ),
    ] = None,
    list_only: Annotated[
        bool, option(_CASES, "--list", None, "Print the names; with --json, dimensions too.")
    ] = False,
    repeat: Annotated[
        int | None,
        option(_LIMITS, "--repeat", "N", "Measured iterations. Default: 10 per logical CPU."),
    ] = None,
    warmup: Annotated[
        int | None,
        option(_LIMITS, "--warmup", "N", "Unmeasured iterations. Default: 2 per logical CPU."),
    ] = None,
    max_repeat_time: Annotated[
        float | None,
        option(_LIMITS, "--max-repeat-time", "SECONDS", "The limit of each phase. Default: 1."),
    ] = None,
    timeout: Annotated[
        float | None,
        option(
            _LIMITS, "--timeout", "SECONDS", "A process's whole life. Default: 2; 300 for --cases."
        ),
    ] = None,
    rounds: Annotated[
        int | None,
        option(_LIMITS, "--rounds", "N", "Processes per row. Default: 1; 5 to time peers or CPUs."),
    ] = None,
    cold_cache: Annotated[
        bool, option(_LIMITS, "--cold-cache", None, "Empty the caches before each iteration.")
    ] = False,
    runtime: Annotated[
        str,
        option(
            _RUNTIMES,
            "--runtime",
            "RUNTIME",
            "What is tuned and judged: LABEL=NAME@PYTHON,OPTION=VALUE, of which only NAME is "
            "needed: native, onnxruntime, openvino or an adapter's .py file.",
        ),
    ] = "native",
    against: Annotated[
        list[str] | None,
        option(_RUNTIMES, "--against", "RUNTIME", "A peer, measured in turn. Repeatable."),
    ] = None,
    plugin: Plugins = None,
    kernel: Annotated[
        str | None, option(_TUNING, "--kernel", "NAME", "The kernel to tune, such as Gemm.")
    ] = None,
    dtype: Annotated[
        str | None, option(_TUNING, "--dtype", "TYPE", "Its element type: a name or a number.")
    ] = None,
    impl: Annotated[
        list[str] | None,
        option(
            _TUNING, "--impl", "NAME,…", "Its implementations to compare: portable, or a plug-in's."
        ),
    ] = None,
    parameter: Annotated[
        list[str] | None,
        option(
            _TUNING,
            "--parameter",
            "NAME=V,…",
            "Values to try, of the kernel or else of the runtime: default, words, numbers, "
            "1024..65536*2 or 1..8+1. Repeat it for a product.",
        ),
    ] = None,
    criterion: Annotated[
        str,
        option(
            _TUNING,
            "--criterion",
            "NAME",
            "average, sum, median, max-latency, average-speedup, median-speedup or max-speedup.",
        ),
    ] = "median-speedup",
    search: Annotated[
        str, option(_TUNING, "--search", "grid|halving", "Halving spends little on clear losers.")
    ] = "grid",
    confirm: Annotated[
        bool,
        option(_TUNING, "--confirm/--no-confirm", None, "Measure a winner or a suspect again."),
    ] = True,
    max_confirm_time: Annotated[
        float, option(_TUNING, "--max-confirm-time", "SECONDS", "The limit of that second look.")
    ] = 20.0,
    noise_floor: Annotated[
        float, option(_TUNING, "--noise-floor", "PCT", "Nothing below this is called a gain.")
    ] = 2.0,
    threads: Annotated[
        list[str] | None,
        option(_WHERE, "--threads", "N,…", "Cores per task. Default: all; 1 in an untuned test."),
    ] = None,
    isa: Annotated[
        list[str] | None,
        option(_WHERE, "--isa", "NAME,…", "Cap our kernels' instruction set: baseline, avx2, …"),
    ] = None,
    broker: Broker = None,
    cpu: Annotated[
        list[str] | None,
        option(_WHERE, "--cpu", "ID", "A farm's descriptor to run on. Default: each live one."),
    ] = None,
    max_tasks_per_child: Annotated[
        int,
        option(_WHERE, "--max-tasks-per-child", "N", "Retire local pool processes; 0 keeps them."),
    ] = 0,
    min_cases: Annotated[
        int, option(_GATE, "--min-cases", "N", "Exit 3 if fewer are selected, or complete.")
    ] = 1,
    strict: Annotated[
        bool, option(_GATE, "--strict", None, "Exit 1 for timeout and unsupported rows too.")
    ] = False,
    known_failures: KnownFailures = None,
    fail_on_regression: Annotated[
        float | None,
        option(_GATE, "--fail-on-regression", "PCT", "Exit 1 if slower than the first peer."),
    ] = None,
    label: Annotated[
        list[str] | None,
        option(_OUTPUT, "--label", "NAME=VALUE", "Default: git's commit and branch. Repeatable."),
    ] = None,
    as_json: Json = False,
    output: Outputs = None,
    profile: Annotated[
        bool, option(_OUTPUT, "--profile", None, "Time each step too, after the measurement.")
    ] = False,
    trace: Annotated[
        str | None, option(_OUTPUT, "--trace", "FILE", "Profile, and write a Chrome trace.")
    ] = None,
    save_models: Annotated[
        str | None, option(_OUTPUT, "--save-models", "DIR", "Save each completed case's model.")
    ] = None,
) -> None:
    """Verify and time cases, each in a fresh, pinned process, and compare tuning values.

    \b
    Examples:
      onnx-light backend --regex "^test_cc_(abs|gemm)" --mode benchmark
      onnx-light backend --regex ".*not.*" --output not.xlsx
      onnx-light backend --cases model.onnx --dim batch=8 --against onnxruntime
      onnx-light backend --regex "^test_cc_not" --mode benchmark --kernel Not \\
        --dtype BOOL --parameter parallel.minimum_elements=default,16384,32768
    """
    # Each flag has the name of its keyword in `run_backend`.
    keywords = {name: value for name, value in locals().items() if name not in _NOT_OPTIONS}
    started = time.perf_counter()
    from onnx_light.sweep.keywords import read_options

    options = read_options(keywords, on_farm=bool(broker))
    if list_only:
        from onnx_light.cases.selection import require_cases, select_cases

        selection = select_cases(options.query)
        print_warnings(selection.warnings)
        if as_json:
            print_json(selection.listing())
        else:
            print_text("\n".join(case.name for case in selection.cases))
        require_cases(len(selection.cases), min_cases)
        return

    from onnx_light.cli.delivery import deliver
    from onnx_light.cli.progress import ProgressDisplay
    from onnx_light.history.reading import keep_digest
    from onnx_light.reports.outputs import outputs_of
    from onnx_light.sweep.running import Context, sweep

    outputs = outputs_of(options.outputs, options.trace)
    display = ProgressDisplay()
    report = sweep(options, Context(broker, display, fork=True, started=started))
    keep_digest(report)
    deliver(report, outputs, as_json, display.warnings)
