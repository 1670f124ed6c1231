"""`corpus materialize` and `corpus compare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from onnx_light.cases.corpus import DEFAULT_MAX_ULP, FULL_CORPUS_FLOOR, NUMPY_PIN
from onnx_light.cli.console import print_blocks, print_json, print_sections, print_warnings
from onnx_light.cli.options import Json, KnownFailures

if TYPE_CHECKING:
    from onnx_light.cases.corpus.equivalence import CorpusComparison
    from onnx_light.cases.corpus.materialize import Materialized

__all__ = ["corpus"]

corpus = typer.Typer(
    help="Write ONNX's node tests to disk, and prove two copies equal.", no_args_is_help=True
)

_GATES = "Pass or fail"
_REQUIRE_NUMPY = "--require-numpy"


class _MaterializeCommand(TyperCommand):
    """Lets --require-numpy go without a value, which typer's options cannot."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        completed = []
        for word, following in zip(args, [*args[1:], ""], strict=False):
            completed.append(word)
            if word == _REQUIRE_NUMPY and not following[:1].isdigit():
                completed.append(NUMPY_PIN)
        return super().parse_args(ctx, completed)


@corpus.command(
    cls=_MaterializeCommand,
    epilog="[bold]Examples[/]\n\nonnx-light corpus materialize node\n\n"
    "onnx-light corpus materialize node-1.22 --python old/bin/python --require-onnx 1.22.0",
)
def materialize(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="New, empty, or written by this command before.")
    ],
    python: Annotated[
        str | None,
        typer.Option(metavar="EXE", help="Generate with this interpreter; it needs only onnx."),
    ] = None,
    min_cases: Annotated[
        int,
        typer.Option(metavar="N", help="Exit 3 if fewer are written.", rich_help_panel=_GATES),
    ] = FULL_CORPUS_FLOOR,
    require_onnx: Annotated[
        str | None,
        typer.Option(
            metavar="X.Y.Z",
            help="Refuse any other onnx. The release's rc and dev builds count.",
            rich_help_panel=_GATES,
        ),
    ] = None,
    require_numpy: Annotated[
        str | None,
        typer.Option(
            _REQUIRE_NUMPY,
            metavar="[X.Y.Z]",
            help=f"Refuse any numpy but this one, or without a value the pinned {NUMPY_PIN}.",
            rich_help_panel=_GATES,
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Write ONNX's node tests as DIR/<name>/model.onnx with their data sets."""
    from onnx_light.cases.corpus import materialize as writer
    from onnx_light.cases.corpus.generation import Requirements

    result = writer.materialize(
        folder, Requirements(min_cases, require_onnx, require_numpy), python
    )
    print_warnings(result.warnings)
    if as_json:
        print_json(result)
    else:
        _print_corpus(result)


def _print_corpus(result: "Materialized") -> None:
    from onnx_light.reports.blocks import Item, Listing

    zeroed = [Item(f"{case}/{f}") for case, files in result.uninitialized.items() for f in files]
    note = "onnx's generator leaves these tensors uninitialised; here they hold zeros:"
    print_blocks(
        f"Wrote {result.cases} node cases to {result.path}",
        f"onnx {result.onnx_version}, numpy {result.numpy_version}, "
        f"opsets up to {result.max_opset}, hash {result.hash[:16]}",
        *((note, Listing(zeroed)) if zeroed else ()),
    )


@corpus.command(
    epilog="[bold]Examples[/]\n\nonnx-light corpus compare node\n\n"
    "onnx-light corpus compare node their-node --max-ulp 2 --known-failures known.txt"
)
def compare(
    a: Annotated[Path, typer.Argument(metavar="A", help="The corpus to judge.")],
    b: Annotated[
        Path | None,
        typer.Argument(metavar="[B]", help="The reference; by default what onnx has on disk."),
    ] = None,
    max_ulp: Annotated[
        int,
        typer.Option(
            metavar="N",
            help="Units in the last place that floats may differ by.",
            rich_help_panel=_GATES,
        ),
    ] = DEFAULT_MAX_ULP,
    known_failures: KnownFailures = None,
    as_json: Json = False,
) -> None:
    """Class each case as identical, within the ULP band, different, missing or extra."""
    from onnx_light.cases.corpus.equivalence import compare_corpora

    result = compare_corpora(a, b, max_ulp, known_failures)
    print_warnings(result.warnings)
    if as_json:
        print_json(result)
    else:
        _print_comparison(result)
    raise typer.Exit(result.exit_code)


def _print_comparison(result: "CorpusComparison") -> None:
    from onnx_light.reports.blocks import Bad, Faint, Good, Item, Listing, Section

    if result.retired:
        return print_blocks(
            "The proof has retired: the installed onnx ships no node tests on disk (1.22 was the "
            "last that did), so nothing was compared.",
            f"To compare {result.a} with another copy, name that copy as B.",
        )

    def item(name: str) -> Item:
        known = result.known_failures.get(name)
        return Item(f"{name}: {result.reasons[name]}", "" if known is None else f"known: {known}")

    classes = {
        "identical": result.identical,
        f"within {result.max_ulp} ULP": result.ulp,
        "different": result.different,
        "missing": result.missing,
        "extra": result.extra,
    }
    excused = f", known failures aside ({len(result.failing)})" if result.failing else ""
    verdict: str = Good(f"The corpora are equivalent{excused}.")
    if unexcused := len(result.failing) - len(result.known_failures):
        total = sum(map(len, classes.values()))
        verdict = Bad(f"The corpora differ in {unexcused} of {total} cases.")
    counts = ", ".join(f"{len(names)} {label}" for label, names in classes.items())
    print_sections(
        Section("", [verdict, counts, Faint(f"A: {result.a}"), Faint(f"B: {result.b}")]),
        *(
            Section(f"{label}:", [Listing([*map(item, names)])])
            for label, names in classes.items()
            if names and names is not result.identical
        ),
    )
