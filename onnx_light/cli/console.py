"""Results go to stdout; warnings and errors go to stderr."""

import os
import shutil
import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from onnx_light.errors import FarmError

if TYPE_CHECKING:
    from rich.console import RenderableType

    from onnx_light.reports.blocks import Block, Section

__all__ = [
    "print_aside",
    "print_blocks",
    "print_bytes",
    "print_error",
    "print_json",
    "print_rich",
    "print_sections",
    "print_text",
    "print_warnings",
    "terminal_look",
]


def terminal_look() -> dict[str, Any]:
    terminal = sys.stdout.isatty()
    width = shutil.get_terminal_size().columns if terminal else None
    return {"width": width, "color": terminal and not os.environ.get("NO_COLOR")}


def print_sections(*sections: "Section") -> None:
    from onnx_light.reports.terminal import render_sections

    print_text(render_sections(*sections, **terminal_look()))


def print_blocks(*blocks: "Block") -> None:
    from onnx_light.reports.blocks import Section

    print_sections(Section("", list(blocks)))


def print_rich(*parts: "RenderableType") -> None:
    """For tables whose cells are prose, and wrap."""
    from rich.console import Console

    from onnx_light.reports.terminal import WIDTH

    width = terminal_look()["width"] or WIDTH
    console = Console(width=width, markup=False, highlight=False, emoji=False)
    with console.capture() as capture:
        for part in parts:
            console.print(part)
    print_text("\n".join(line.rstrip() for line in capture.get().splitlines()))


def print_text(text: str, encoding: str | None = None) -> None:
    print_bytes([f"{text.rstrip()}\n".encode(encoding or sys.stdout.encoding, "replace")])


def print_bytes(chunks: Iterable[bytes]) -> None:
    """Print a result. A reader that has left, such as `head`, does not fail the command."""
    try:
        sys.stdout.buffer.writelines(chunks)
        sys.stdout.buffer.flush()
    except OSError as error:
        # Or else Python fails on what is left in the buffer when it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise FarmError(f"Cannot write to standard output: {error.strerror}.") from None


def print_json(value: object) -> None:
    """Print records or plain data as strict JSON, which is UTF-8 whatever the locale."""
    import msgspec

    print_text(msgspec.json.format(msgspec.json.encode(value), indent=2).decode(), "utf-8")


def print_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print_aside(f"warning: {warning}")


def print_error(message: str) -> None:
    print_aside(f"error: {message}")


def print_aside(text: str) -> None:
    """Wrapped on a terminal. In a log a message stays one line, so that a search finds it."""
    from onnx_light.records.wording import printable

    # Messages quote users' names, which must not steer the terminal. Later lines are a compiler's.
    first, *rest = printable(text, keep="\n").split("\n")
    if sys.stderr.isatty():
        from onnx_light.reports.terminal import wrapped

        first = "\n".join(wrapped(first, shutil.get_terminal_size().columns, rest="  "))
    print(first, *rest, sep="\n", file=sys.stderr, flush=True)
