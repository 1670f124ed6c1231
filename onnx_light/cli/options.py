"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from onnx_light.errors import UsageError

__all__ = ["Broker", "Json", "KnownFailures", "Outputs", "Plugins", "option", "require_broker"]

Json = Annotated[
    bool,
    typer.Option("--json", help="Print the complete result as JSON.", rich_help_panel="Output"),
]
Outputs = Annotated[
    list[Path] | None,
    typer.Option(
        "--output",
        "-o",
        metavar="FILE",
        help="Write .csv, .xlsx, .json, .html, .md or .xml (JUnit). Repeatable.",
        rich_help_panel="Output",
    ),
]
Plugins = Annotated[
    list[str] | None,
    typer.Option(
        "--plugin",
        metavar="FILE",
        help="Kernels of your own: a .cpp file or a .so. Repeatable.",
        rich_help_panel="Runtimes",
    ),
]
Broker = Annotated[
    str | None,
    typer.Option(
        "--broker",
        metavar="URL",
        envvar="ONNX_LIGHT_BROKER",
        help="The farm's Redis: redis://host:6379/0, or rediss:// for TLS.",
        rich_help_panel="Where to run",
    ),
]
KnownFailures = Annotated[
    Path | None,
    typer.Option(
        "--known-failures",
        metavar="FILE",
        help="Name patterns, each with its reason: shown, but no cause to fail.",
        rich_help_panel="Pass or fail",
    ),
]


def require_broker(url: str | None) -> str:
    if not url:
        raise UsageError("No broker is given. Add --broker redis://HOST, or set ONNX_LIGHT_BROKER.")
    return url


def option(panel: str, flag: str, metavar: str | None, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=text, rich_help_panel=panel)
