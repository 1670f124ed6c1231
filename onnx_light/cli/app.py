"""The table of commands."""

import typer

__all__ = ["app"]

app = typer.Typer(
    help="Measure, verify and tune ONNX CPU kernels, on one machine or on a farm.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode="rich",
    context_settings={"help_option_names": ["-h", "--help"]},
)
