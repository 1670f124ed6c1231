"""The table of commands."""

from typing import Annotated, Any

import typer

from onnx_light.cli.backend import backend
from onnx_light.cli.bisect import bisect
from onnx_light.cli.compare import compare
from onnx_light.cli.console import print_text
from onnx_light.cli.corpus import corpus
from onnx_light.cli.diagnose import diagnose
from onnx_light.cli.extract import extract
from onnx_light.cli.history import history
from onnx_light.cli.kernel import kernel
from onnx_light.cli.plugin import plugin
from onnx_light.cli.repeats import refuse_repeats
from onnx_light.cli.report import report
from onnx_light.cli.resume import resume
from onnx_light.cli.runs import runs
from onnx_light.cli.runtimes import runtimes
from onnx_light.cli.worker import worker
from onnx_light.cli.workers import workers

__all__ = ["app", "command_line"]

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode="rich",
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print_text(f"onnx-light {version('onnx-light-farm')}")
        raise typer.Exit


@app.callback()
def _common_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Measure, verify and tune ONNX models, runtimes and kernels, on one machine or a farm."""


def command_line() -> Any:
    """The commands as a tree, ready to call."""
    root = typer.main.get_command(app)
    _untype_switches(root, None)
    refuse_repeats(root)
    return root


def _untype_switches(command: Any, parent: typer.Context | None) -> None:
    """Or else help shows `<bool>` after each, as if it took a value."""
    context = typer.Context(command, parent, **command.context_settings)
    for parameter in command.get_params(context):
        if getattr(parameter, "is_flag", False):
            parameter.metavar = ""
    for child in getattr(command, "commands", {}).values():
        _untype_switches(child, context)


app.command(rich_help_panel="Measure")(backend)
app.command(rich_help_panel="Measure")(resume)
app.command(rich_help_panel="Measure")(diagnose)
app.command(rich_help_panel="Measure")(kernel)
app.command(rich_help_panel="Measure")(runtimes)
app.command(rich_help_panel="Results")(runs)
app.command(rich_help_panel="Results")(report)
app.command(rich_help_panel="Results")(compare)
app.command(rich_help_panel="Results")(history)
app.command(rich_help_panel="Results")(bisect)
app.command(rich_help_panel="Farm")(worker)
app.command(rich_help_panel="Farm")(workers)
app.add_typer(plugin, name="plugin", rich_help_panel="Measure")
app.command(rich_help_panel="Cases")(extract)
app.add_typer(corpus, name="corpus", rich_help_panel="Cases")
