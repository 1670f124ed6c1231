"""Results go to stdout; warnings and errors go to stderr."""

import os
import sys
from collections.abc import Iterable

from onnx_light.errors import FarmError

__all__ = [
    "print_aside",
    "print_bytes",
    "print_error",
    "print_json",
    "print_text",
    "print_warnings",
]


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
    """Messages quote users' names, which must not steer the terminal."""
    from onnx_light.records.wording import printable

    print(printable(text, keep="\n"), file=sys.stderr, flush=True)
