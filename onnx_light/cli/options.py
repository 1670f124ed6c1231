"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

__all__ = ["Broker", "Json", "KnownFailures", "Outputs"]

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
