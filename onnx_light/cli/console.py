"""Results go to stdout; warnings and errors go to stderr."""

import os
import sys
from collections.abc import Iterable

__all__ = ["print_error", "print_json", "print_text", "print_warnings"]


def print_text(text: str) -> None:
    """Print a result. A reader that has left, such as `head`, does not fail the command."""
    encoding = sys.stdout.encoding or "utf-8"
    try:
        print(text.rstrip("\n").encode(encoding, "replace").decode(encoding), flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def print_json(value: object) -> None:
    """Print records or plain data as strict JSON, which is UTF-8 whatever the locale."""
    import msgspec

    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8")
    print_text(msgspec.json.format(msgspec.json.encode(value), indent=2).decode())


def print_warnings(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr, flush=True)


def print_error(message: str) -> None:
    print(f"error: {message}", file=sys.stderr, flush=True)
