"""`onnx-light diagnose`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from onnx_light.cli.console import print_blocks, print_json
from onnx_light.cli.options import Json, Plugins, option
from onnx_light.errors import ExitCode, UsageError

if TYPE_CHECKING:
    from onnx_light.records.diagnosis import DiagnosisReport

__all__ = ["diagnose"]

_NODES_SHOWN = 12
_LONGEST_SECONDS = 1e6


def diagnose(
    case: Annotated[
        str,
        typer.Argument(metavar="CASE", help="A model, a case folder, hf://…, or a case's name."),
    ],
    runtime: Annotated[
        str, option("Runtimes", "--runtime", "RUNTIME", "The runtime under suspicion.")
    ] = "native",
    against: Annotated[
        str, option("Runtimes", "--against", "RUNTIME", "The runtime to trust.")
    ] = "onnxruntime",
    plugin: Plugins = None,
    threads: Annotated[int, option("Runtimes", "--threads", "N", "Threads of the suspect.")] = 1,
    isa: Annotated[
        str | None, option("Runtimes", "--isa", "NAME", "Cap our kernels' instruction set.")
    ] = None,
    dim: Annotated[
        list[str] | None, option("Case", "--dim", "NAME=N", "A dimension's size. Repeatable.")
    ] = None,
    timeout: Annotated[
        float, option("Case", "--timeout", "SECONDS", "Give up after this long.")
    ] = 1800,
    save: Annotated[
        Path | None, option("Output", "--save", "DIR", "Write the wrong node as a case folder.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Find the first node that two runtimes compute differently from the same inputs.

    \b
    Examples:
      onnx-light diagnose model.onnx --dim sequence_length=128 --save bug
      onnx-light diagnose model.onnx --runtime openvino
    """
    from onnx_light.cases.axes import parse_dims
    from onnx_light.machine.topology import allowed_cores
    from onnx_light.runtime.registry import resolve_isa
    from onnx_light.sweep.diagnosing import run_diagnosis
    from onnx_light.sweep.plugin_options import with_plugins
    from onnx_light.sweep.runtime_syntax import parse_runtimes

    if not 1 <= threads <= len(allowed_cores()):
        raise UsageError(f"--threads cannot be {threads}. Give 1 to {len(allowed_cores())}.")
    if not 0 < timeout <= _LONGEST_SECONDS:
        raise UsageError(f"--timeout cannot be {timeout:g}. Give a positive number of seconds.")
    subject, peer = parse_runtimes([runtime, against])
    found = run_diagnosis(
        case,
        parse_dims(dim or []),
        with_plugins(subject, plugin or [])[0],
        peer,
        threads=threads,
        isa=isa and resolve_isa(isa),
        timeout=timeout,
        save=save and save.expanduser(),
    )
    if as_json:
        print_json(found)
    else:
        print_blocks(*_worded(found))
    raise typer.Exit(ExitCode.FAILED if found.first_wrong_node else ExitCode.OK)


def _worded(found: "DiagnosisReport") -> list[str]:
    from onnx_light.records.wording import counted
    from onnx_light.reports.blocks import Command

    if node := found.first_wrong_node:
        lines = [
            f"First wrong node: {node.op_type} {node.name!r}.",
            f"{found.runtime} against {found.against}, on the same inputs: "
            f"{node.error.rstrip('.')}.",
        ]
        if len(node.nodes) > 1:
            shown = [f"{op} {name!r}" for op, name in zip(node.op_types, node.nodes, strict=True)]
            earlier = "…, " * (len(shown) > _NODES_SHOWN)
            lines.append(
                f"It is right alone, and wrong when these {len(shown)} nodes run together, as in "
                f"a fusion: {earlier}{', '.join(shown[-_NODES_SHOWN:])}."
            )
    else:
        lines = [
            f"No wrong node: {found.runtime} and {found.against} agree on {found.case}, "
            f"node by node ({counted(found.nodes, 'node')})."
        ]
        if found.output_error:
            lines.append(
                f"Their outputs differ by {found.output_error:.2g} of their RMS, which the "
                "model's own rounding explains."
            )
        if found.contradicts_expected:
            lines.append(
                "The case's expected outputs differ from these. Check that they belong to this "
                "model and these inputs, and any tolerance in data.json."
            )
    if found.saved:
        lines += [
            "Saved. Run it:",
            Command(f"onnx-light backend --cases {shlex.quote(found.saved)}"),
        ]
    return lines
