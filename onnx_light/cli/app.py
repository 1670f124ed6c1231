"""The table of commands."""

import typer

from onnx_light.cli.backend import backend
from onnx_light.cli.compare import compare
from onnx_light.cli.corpus import corpus
from onnx_light.cli.kernel import kernel
from onnx_light.cli.report import report
from onnx_light.cli.resume import resume
from onnx_light.cli.runs import runs
from onnx_light.cli.worker import worker
from onnx_light.cli.workers import workers

__all__ = ["app"]

app = typer.Typer(
    help="Measure, verify and tune ONNX CPU kernels, on one machine or on a farm.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode="rich",
    context_settings={"help_option_names": ["-h", "--help"]},
)

app.command(rich_help_panel="Measure")(backend)
app.command(rich_help_panel="Measure")(resume)
app.command(rich_help_panel="Measure")(kernel)
app.command(rich_help_panel="Results")(runs)
app.command(rich_help_panel="Results")(report)
app.command(rich_help_panel="Results")(compare)
app.command(rich_help_panel="Farm")(worker)
app.command(rich_help_panel="Farm")(workers)
app.add_typer(corpus, name="corpus", rich_help_panel="Cases")
