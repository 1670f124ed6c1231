"""Reports with chosen timings, for the tests of formats and comparisons."""

import itertools
import random
import statistics
from collections import Counter

from onnx_light.analysis.peers import compare_with_peers
from onnx_light.analysis.winners import find_winners
from onnx_light.records.cpu import CpuDescriptor
from onnx_light.records.profile import Peak, Step
from onnx_light.records.report import (
    Confirmation,
    Report,
    Row,
    RuntimeInfo,
    SetMetrics,
    TuningComparison,
)

HOSTILE_NAMES = [
    "=1+1",
    "@SUM(A1)",
    "</script><img src=x onerror=document.title='run'>",
    "a|b`c`*d*[e](f)@team",
    "\x1b[31mred\x00\x07\nline\ufffe",
    '<!--<script> & ]]> "é" 名前',
]


def cpu(isa="avx2", threads=2):
    return CpuDescriptor(
        id=f"epyc-7b13-{isa}-{threads}t",
        model_name="AMD EPYC 7B13",
        vendor="AMD",
        architecture="x86_64",
        logical_cores=2,
        physical_cores=2,
        isa=isa,
        threads=threads,
        l2_cache_bytes=512 << 10,
        l3_cache_bytes=32 << 20,
    )


def row(name, rounds=(1e-3,), *, samples=5, **fields):
    """A completed row with these rounds' medians."""
    jitter = random.Random(name)
    timings = [median * jitter.lognormvariate(0, 0.03) for median in rounds for _ in range(samples)]
    defaults = {
        "status": "completed",
        "cpu_id": cpu().id,
        "data_sets": 1,
        "input_shapes": [{"x": [2048, 2048]}],
        "materialization_seconds": 0.0312,
        "setup_seconds": 0.000415,
        "warmup_seconds": 4 * rounds[0],
        "run_seconds": sum(timings),
        "iteration_seconds": timings,
        "round_seconds": list(rounds),
        "mean_seconds": statistics.fmean(timings),
        "min_seconds": min(timings),
        "max_seconds": max(timings),
        "p95_seconds": max(timings),
        "median_seconds": statistics.median(rounds),
        "verified": True,
        "operators": ["Abs"],
        "case_hash": "0123456789abcdef",
    }
    return Row(name=name, **defaults | fields)


def failed_row(name, status, error="It went wrong.", **fields):
    fields = {"cpu_id": cpu().id, "timed_out": status == "timeout"} | fields
    return Row(name=name, status=status, error=error, **fields)


def report(rows, cpus=None, **fields):
    defaults = {
        "run_id": "20260101-120000-abcd",
        "mode": "benchmark",
        "selected": len({row.name for row in rows}),
        "counts": dict(Counter(row.status for row in rows)),
        "total_seconds": 12.5,
        "versions": {"build": "5f2c9d1e77aa0b34"},
        "rounds": max((len(row.round_seconds) for row in rows), default=1) or 1,
    }
    return Report(cases=rows, cpus=cpus or [cpu()], **defaults | fields)


def _tuned_rows(names, sets, gains, descriptor):
    for position, name in enumerate(names):
        for index, (parameters, gain) in enumerate(zip(sets, gains, strict=True)):
            yield row(
                name,
                [(position + 1) * 2e-4 * len(descriptor.isa) / gain] * 3,
                cpu_id=descriptor.id,
                set_index=index,
                parameters=parameters,
                parameter_name=",".join(parameters),
                parameter_value=",".join(map(str, parameters.values())),
                baseline_value=",".join(map(str, sets[0].values())),
                speedup=gain,
                speedup_interval=(gain * 0.97, gain * 1.03) if index else None,
                uses_kernel=True,
            )


def _tuning(names, sets, gains):
    values = [
        SetMetrics(
            parameters=parameters,
            selected=gain == max(gains),
            **dict.fromkeys(("average", "sum", "median", "max_latency"), 1e-3 / gain),
            **dict.fromkeys(("average_speedup", "median_speedup", "max_speedup"), gain),
            speedup_interval=(gain * 0.97, gain * 1.03) if index else None,
        )
        for index, (parameters, gain) in enumerate(zip(sets, gains, strict=True))
    ]
    return TuningComparison(
        kernel="Abs",
        element_type="FLOAT",
        implementation="portable",
        criterion="median-speedup",
        parameter_names=list(sets[0]),
        baseline_parameters=sets[0],
        selected_parameters=sets[-1],
        verdict="faster",
        confirmation=Confirmation(
            speedup=1.21,
            interval=(1.17, 1.26),
            rounds=12,
            parameters=sets[-1],
            criterion="median-speedup",
            verdict="faster",
        ),
        values=values,
        cases_using_kernel=len(names),
        advice="Use it: it is faster than the baseline (1.21×, 95% interval 1.17 to 1.26).",
        persist_command="onnx-light kernel --kernel Abs --dtype FLOAT --set some.value=1",
    )


def tuned_report(
    names=("test_cc_abs_benchmark", "test_cc_abs_64k_benchmark"), axes=None, cpus=None
):
    """The last set wins with 1.25, and the second loses with 0.8."""
    axes = axes or {"parallel.minimum_elements": [32768, 1024, 16384, 65536]}
    sets = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    gains = [1.0] + [0.8 + 0.45 * step / (len(sets) - 2) for step in range(len(sets) - 1)]
    cpus = cpus or [cpu()]
    by_cpu = {descriptor.id: _tuning(names, sets, gains) for descriptor in cpus}
    return report(
        [row for descriptor in cpus for row in _tuned_rows(names, sets, gains, descriptor)],
        cpus,
        tuning_by_cpu=by_cpu,
        tuning_comparison=by_cpu[cpus[0].id] if len(cpus) == 1 else None,
    )


def peer_report():
    """We win one case, lose one, and the peer gets a third wrong."""
    peer = {"runtime": "onnxruntime"}
    return compared(
        [
            row("test_cc_abs_benchmark"),
            row("test_cc_abs_benchmark", [2e-3], **peer),
            row("test_cc_gemm_benchmark", [4e-3]),
            row("test_cc_gemm_benchmark", [3e-3], **peer),
            row("test_cc_erf_benchmark"),
            failed_row("test_cc_erf_benchmark", "mismatch", "y[0] is off by 0.5.", **peer),
        ]
    )


def troubled_report(**fields):
    noisy = {"warnings": ["The samples vary widely: close other programs."]}
    rows = [
        failed_row("test_wrong", "mismatch", "y[3] is 2, not 1."),
        row("test_cc_abs", [2.5e-7], **noisy),
        row("test_cc_gemm_transposed_benchmark_float32", [3.1e-3], **noisy),
        failed_row("test_slow", "timeout", "Stopped in setup: raise --timeout."),
        failed_row("test_exotic", "unsupported", "No kernel for Det."),
        failed_row("test_known", "crashed", "SIGSEGV", known_failure="Reported upstream."),
    ]
    return report(rows, **{"exit_code": 1, "problems": ["1 row has wrong outputs."]} | fields)


def hostile_report():
    rows = [row(name, input_shapes=[{name: [1]}], warnings=[name]) for name in HOSTILE_NAMES]
    rows += [failed_row(f"{name}!", "error", name) for name in HOSTILE_NAMES]
    return report(rows, name_regex=HOSTILE_NAMES[2], exit_code=1, problems=HOSTILE_NAMES)


RUNTIMES = ("native", "onnxruntime", "openvino", "ort-1.20", "my-engine")


def sweep_report(runtimes=RUNTIMES, batches=(1, 2, 4, 8), lengths=(128, 16, 512, 32, 64), **fields):
    """A model on 1 and 2 threads. Each runtime has its own overhead, pace and gain from threads."""
    noise, cpus, rows = random.Random(0), [cpu(threads=2), cpu(threads=1)], []
    for batch, length, descriptor in itertools.product(batches, lengths, cpus):
        dims = {"batch_size": batch, "sequence_length": length}
        for number, runtime in enumerate(runtimes):
            pace = (1.0, 0.9, 0.7, 1.05, 1.6)[number] / descriptor.threads ** (0.9 - number / 10)
            seconds = (3, 8, 40, 9, 5)[number] * 1e-4 + batch * length * 5e-5 * pace
            rows.append(
                row(
                    f"bert[batch_size={batch},sequence_length={length}]",
                    [seconds * noise.lognormvariate(0, 0.02) for _ in range(5)],
                    kind="model",
                    source="user",
                    base_name="bert",
                    dims=dims,
                    runtime=runtime,
                    cpu_id=descriptor.id,
                    peak_rss_bytes=3 << 26,
                    verified_against=runtimes[number == 0 and len(runtimes) > 1],
                    input_shapes=[{"input_ids": [batch, length], "mask": [batch, length]}],
                    p99_seconds=seconds * 1.2,
                    items_per_second=batch / seconds,
                    gflops_per_second=batch * length * 4e-3 / seconds,
                )
            )
    return compared(rows, cpus, **fields)


def compared(rows, cpus=None, **fields):
    """With the winners and the ratios to peers that a run would work out."""
    labels = list(dict.fromkeys(row.runtime for row in rows))
    runtimes = [RuntimeInfo(label=x, name=x, version=f"1.{30 + n}.0") for n, x in enumerate(labels)]
    made = report(rows, cpus, runtimes=runtimes, winners=find_winners(rows, 2), **fields)
    return compare_with_peers(made) if labels[1:] else made


def profiled_report():
    """We fuse a Conv with its Relu; the peer fuses that Relu with the Add, and reorders."""

    def step(op, nodes, milliseconds, **counts):
        return Step(op=op, nodes=nodes.split(), seconds=milliseconds / 1e3, **counts)

    ours = [
        step("Conv", "conv relu", 6, flops=300_000_000, bytes=2_000_000),
        step("Add", "add", 1, flops=1_000_000, bytes=12_000_000),
        step("Softmax", "softmax", 3, flops=4_000_000, bytes=8_000_000),
    ]
    theirs = [
        step("Reorder", "", 0.5),
        step("Conv", "conv", 7),
        step("ReluAdd", "relu add", 2),
        step("Softmax", "softmax", 1),
    ]
    peak = Peak(flops_per_second=100e9, bytes_per_second=20e9)
    model = {"kind": "model", "source": "user"}
    return compared(
        [
            row("net", [0.01] * 5, profile=ours, peak=peak, **model),
            row("net", [0.011] * 5, profile=theirs, runtime="onnxruntime", **model),
        ]
    )
