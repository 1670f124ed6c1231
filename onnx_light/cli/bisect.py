"""`onnx-light bisect`."""

from typing import Annotated

import typer

from onnx_light.cli.console import print_aside, print_error, print_json, print_sections
from onnx_light.cli.options import Json
from onnx_light.cli.percentages import percentage
from onnx_light.errors import UsageError

__all__ = ["bisect"]


def bisect(
    good: Annotated[str, typer.Argument(metavar="GOOD", help="A commit that is still fast.")],
    bad: Annotated[str, typer.Argument(metavar="BAD", help="A later commit that is slower.")],
    build: Annotated[
        str,
        typer.Option(
            metavar="COMMAND",
            help="Runs in each checkout, to install it for the interpreter $PYTHON.",
        ),
    ],
    flags: Annotated[
        list[str] | None,
        typer.Argument(metavar="-- BACKEND_FLAGS", help="The cases and the runtime to measure."),
    ] = None,
    threshold: Annotated[
        float,
        typer.Option(
            metavar="PCT",
            callback=percentage,
            help="A commit is slow if it is more than PCT% slower than GOOD. "
            "Half of the slowdown is the quickest to judge.",
        ),
    ] = 5,
    build_timeout: Annotated[
        float, typer.Option(metavar="SECONDS", help="Skip a commit whose build takes longer.")
    ] = 3600,
    as_json: Json = False,
) -> None:
    """Find the first commit that is slower, in the repository around this folder.

    \b
    Example:
      onnx-light bisect v1.2 main --build '$PYTHON -m pip install .' --threshold 5 \\
          -- --mode benchmark --regex '^test_cc_gemm_benchmark$'
    """
    from onnx_light.bisection.building import Recipe
    from onnx_light.bisection.measuring import read_flags
    from onnx_light.bisection.search import bisect as search
    from onnx_light.bisection.search import describe_probe, short
    from onnx_light.reports.blocks import Bad, Item, Listing, Section

    if not build.strip():
        raise UsageError("--build is empty. Give a command, such as '$PYTHON -m pip install .'.")
    if not 0 < build_timeout <= 1e6:
        raise UsageError("--build-timeout is out of range. Give up to 1,000,000 seconds.")
    benchmark = read_flags(flags or [], threshold)
    result = search(good, bad, Recipe(build, build_timeout), benchmark, print_aside)
    if as_json:
        print_json(result)
    else:
        found = f"The first slow commit is {result.commit}: {result.subject}"
        answer = Bad(found) if result.commit else "No single commit was found."
        items = [
            Item(f"{short(probe.commit)} {probe.subject}", describe_probe(probe).split("\n")[0])
            for probe in result.probes
        ]
        print_sections(
            Section("", [answer]), Section(f"Against {short(result.good)}", [Listing(items)])
        )
    for problem in result.problems:
        print_error(problem)
    raise typer.Exit(result.exit_code)
